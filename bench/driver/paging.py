# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""The table of on-demand paging."""

from .probes import Program
from .table import GIB_PER_S, US, Figure, Peer, Row, Table, Target, Unit, at_least

KIB = 1 << 10
MIB = 1 << 20

REGISTRATION = Program("paging-registration", (64 << 30,))
BIG = Program("paging-transfer", (64 * MIB, 4))
# The worst round counts, where it is not the machine that makes a figure vary.
FAULTS = Unit("", max)
HANDFUL = Target("at most 8", lambda ours, peer: ours <= 8)


def _transfer(name: str, program: Program, reading: str, target: Target | None) -> Row:
    peer = Peer("process_vm_writev", Figure(program, f"bare_{reading}"))
    return Row(name, GIB_PER_S, Figure(program, reading), peer, target)


def _resident(name: str, program: Program) -> Row:
    return _transfer(f"{name} write, resident", program, "resident", at_least(0.8))


def _faults(side: str) -> Row:
    name = f"64 MiB write, cold, {side}'s faults"
    return Row(name, FAULTS, Figure(BIG, f"{side}_faults"), target=HANDFUL)


TABLES = [
    Table(
        "On-demand paging",
        [
            Row(
                "64 GiB registration, time",
                US,
                Figure(REGISTRATION, "registration"),
                target=Target("under 1 ms", lambda ours, peer: ours < 1000),
            ),
            Row(
                "64 GiB registration, memory",
                Unit("KiB", max),
                Figure(REGISTRATION, "memory"),
                target=Target("under 1 MiB", lambda ours, peer: ours < 1024),
            ),
            _resident("4 KiB", Program("paging-transfer", (4 * KIB, 50_000))),
            _resident("64 KiB", Program("paging-transfer", (64 * KIB, 10_000))),
            _resident("1 MiB", Program("paging-transfer", (MIB, 1_000))),
            _resident("64 MiB", BIG),
            _transfer("64 MiB write, cold", BIG, "cold", None),
            _faults("writer"),
            _faults("target"),
        ],
    )
]
