# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""The benchmark driver. speed and scale list the rows; the other modules measure and print them."""
