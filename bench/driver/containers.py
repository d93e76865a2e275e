# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""The tables of threaded programs on memory from malloc(), confined as in a container."""

from dataclasses import replace

from .host import DOCKER, POD, Confinement
from .probes import Perftest, Program, Timed, UcxOnDevice
from .speed import KIB, MIB, UNITS, fastest_ucx, size_name
from .table import GIB_PER_S, US, Figure, Grid, GridRow, Peer, Row, Table, Target
from .table import at_least, at_most

# A pod is refused the call, so both tables have Docker's figure.
BARE_WRITE = Program("cma-pingpong", (100_000,), confinement=DOCKER, time_limit_s=20)

SWEEP_SIZES = [8 << shift for shift in range(21)]
SWEEP_MS = 40  # at least, for each size
# The QPs, and the bytes through which the messages walk.
SWEEP_CASES = {"1 QP": (1, 4 * KIB), "64 QPs": (64, 4 * KIB), "256 MiB": (1, 256 * MIB)}


def perftest(place: Confinement, test: str, size: int, reading: str) -> Figure:
    tool = Perftest(test, size, 0, reading, threaded=True, confinement=place)
    return Figure(Timed(tool, reading), reading)


def _table(place: Confinement) -> Table:
    def row(test: str, size: int, reading: str, target: Target) -> Row:
        ucx = fastest_ucx("tag_lat" if reading == "latency" else "tag_bw", size, reading, place)
        name = f"{place.name}: {test}, {size_name(size)}"
        return Row(name, UNITS[reading], perftest(place, test, size, reading), ucx, target)

    def ucx_row(test: str, size: int, reading: str, target: Target) -> Row:
        ours = Figure(Timed(UcxOnDevice(test, size, 0, confinement=place), reading), reading)
        name = f"{place.name}: UCX over rc_v, {test}, {size_name(size)}"
        return Row(name, UNITS[reading], ours, fastest_ucx(test, size, reading, place), target)

    write_latency = Row(
        f"{place.name}: ib_write_lat, 8 B",
        US,
        perftest(place, "ib_write_lat", 8, "latency"),
        Peer("process_vm_writev", Figure(BARE_WRITE, "latency")),
        at_most(1.1),
    )
    rows = [
        row("ib_send_lat", 8, "latency", at_most(1.25)),
        row("ib_read_lat", 8, "latency", at_most(3)),
        row("ib_atomic_lat", 8, "latency", at_most(3)),
        write_latency if place == DOCKER else replace(write_latency, target=None),
        row("ib_send_bw", 8, "message_rate", at_least(0.9)),
        row("ib_write_bw", 8, "message_rate", at_least(1)),
        *(
            row(f"ib_{verb}_bw", size, "bandwidth", at_least(1))
            for size in (64 * KIB, MIB)
            for verb in ("send", "write", "read")
        ),
        ucx_row("tag_lat", 8, "latency", at_most(1.5)),
        ucx_row("tag_bw", 64 * KIB, "bandwidth", at_least(1)),
        ucx_row("tag_bw", MIB, "bandwidth", at_least(1)),
    ]
    return Table(place.title, rows, place.obstacle)


def _sweep(place: Confinement) -> Grid:
    columns = {
        f"{verb}, {case}": Program(
            "sweep", (verb, *arguments, SWEEP_MS), confinement=place, max_rounds=5, time_limit_s=60
        )
        for verb in ("write", "read", "send")
        for case, arguments in SWEEP_CASES.items()
    }
    rows = [
        GridRow(size_name(size), GIB_PER_S, [Figure(each, str(size)) for each in columns.values()])
        for size in SWEEP_SIZES
    ]
    return Grid(f"Sweep: {place.name}", list(columns), rows, place.obstacle, marks_dips=True)


TABLES = [_table(DOCKER), _table(POD)]
SWEEPS = [_sweep(DOCKER), _sweep(POD)]
