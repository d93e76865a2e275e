# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""The tables of rdma_cm, and of middleware over the device."""

from .table import Table

TABLES: list[Table] = []
