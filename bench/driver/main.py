# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""The command line."""

import argparse
import os
import re
import resource
import signal
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

from . import connect, paging, scale, speed, sync, wire
from .host import Host, choose_cpus
from .rounds import Results
from .table import Table

DESCRIPTOR_LIMIT = 1024
TABLES = [table for part in (speed, scale, paging, connect, sync, wire) for table in part.TABLES]


def _build_directory(text: str) -> Path:
    path = Path(text).resolve()
    if not all((path / name).is_file() for name in ("bin/arbel-run", "CMakeCache.txt")):
        raise argparse.ArgumentTypeError(f"{text} is not a build directory with bin/arbel-run")
    return path


def _rounds(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"'{text}' is not a positive number")
    return int(text)


def _matching_tables(text: str) -> list[Table]:
    try:
        pattern = re.compile(text, re.IGNORECASE)
    except re.error as error:
        raise argparse.ArgumentTypeError(f"'{text}' is not a regular expression: {error}") from None

    tables = []
    for table in TABLES:
        if rows := [row for row in table.rows if any(map(pattern.search, (row.name, table.title)))]:
            tables.append(replace(table, rows=rows))
    if not tables:
        raise argparse.ArgumentTypeError(f"no row or table title matches '{text}'")
    return tables


def _parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description="Print Arbel's speed and scale tables.")
    parser.add_argument("build", type=_build_directory, help="the build directory")
    parser.add_argument(
        "--rounds", type=_rounds, default=9, metavar="N", help="take the best of N (default: 9)"
    )
    parser.add_argument(
        "--only",
        type=_matching_tables,
        default="",
        dest="tables",
        metavar="PATTERN",
        help="measure the rows whose name or table title matches this regular expression",
    )
    return parser.parse_args()


def _set_conditions() -> None:
    """Gives every program the usual descriptor limit and its default settings."""
    limit = min(DESCRIPTOR_LIMIT, resource.getrlimit(resource.RLIMIT_NOFILE)[1])
    resource.setrlimit(resource.RLIMIT_NOFILE, (limit, limit))
    for name in list(os.environ):
        if name.startswith(("ARBEL_", "UCX_")):
            del os.environ[name]


def _report(host: Host, tables: list[Table], rounds: int) -> Results:
    limit = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    for line in [*host.describe(), f"Rounds: {rounds}; descriptor limit: {limit}"]:
        print(f"- {line}", flush=True)

    results = Results()
    for table in tables:
        if table.obstacle and (reason := table.obstacle()):
            print(f"\n### {table.title}\n\nSkipped: {reason}", flush=True)
            continue
        results.collect(host, (probe for row in table.rows for probe in row.probes()), rounds)
        print(f"\n{table.markdown(results)}", flush=True)
    return results


def main() -> int:
    arguments = _parse_arguments()
    cpus = choose_cpus()
    if not cpus:
        sys.exit("the benchmark needs two CPUs, and may use only one")

    _set_conditions()
    # The programs poll, and are in other process groups: unwind, so that none is left behind.
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda received, frame: sys.exit(128 + received))
    with tempfile.TemporaryDirectory(prefix="arbel-bench-") as fabric:
        host = Host(arguments.build, Path(fabric), cpus)
        results = _report(host, arguments.tables, arguments.rounds)
    return 1 if results.failed else 0
