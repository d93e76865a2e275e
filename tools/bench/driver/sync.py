# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""The tables of sync events."""

from .table import Table

TABLES: list[Table] = []
