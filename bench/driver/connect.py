# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""The table of rdma_cm."""

from dataclasses import dataclass

from .host import Host, pinned
from .probes import Perftest, Program
from .process import Command, run_pair
from .speed import SEND_LAT, UNITS, WRITE_BW, WRITE_RATE, size_name
from .table import Figure, Peer, Row, Table, Target, Unit, at_least, at_most

RATE = Program("connect-rate", (5_000,))
ENDURANCE = Program("connect-rate", (100_000,), max_rounds=1)
NONE = Target("none", lambda ours, peer: ours <= 0)


@dataclass(frozen=True)
class PerftestByCm(Perftest):
    # Its server has no TCP port to watch.
    ONCE_LISTENING = 'until "$1" "$2"; do sleep 0.01; done; shift 2; exec "$@"'

    def _run(self, host: Host, tool: Command, options: Command) -> str:
        command = [*tool, "-R", "-s", str(self.size), "-n", str(self.iterations), *options]
        wait = ["sh", "-c", self.ONCE_LISTENING, "sh"]
        wait += [host.program("arbel-listening"), str(host.fabric)]
        server = [*pinned(host.cpus[0]), *command]
        return run_pair(server, [*pinned(host.cpus[1]), *wait, *command, "127.0.0.1"])


def _growth(name: str, unit: str) -> Row:
    title = f"growth in {name} over {ENDURANCE.arguments[0]:,} cycles"
    return Row(title, Unit(unit), Figure(ENDURANCE, name), target=NONE)


def _by_cm(plain: Perftest, target: Target) -> Row:
    ours = PerftestByCm(plain.test, plain.size, plain.iterations, plain.reading)
    name = f"{plain.test} -R, {size_name(plain.size)}"
    peer = Peer("without -R", Figure(plain, plain.reading))
    return Row(name, UNITS[plain.reading], Figure(ours, plain.reading), peer, target)


TABLES = [
    Table(
        "Connections",
        [
            Row(
                "connect-and-close cycles",
                Unit("/s", max),
                Figure(RATE, "rate"),
                target=Target("at least 5,000", lambda ours, peer: ours >= 5_000),
            ),
            _growth("memory", "KiB"),
            _growth("descriptors", ""),
            _by_cm(SEND_LAT, at_most(1.1)),
            _by_cm(WRITE_RATE, at_least(0.9)),
            _by_cm(WRITE_BW, at_least(0.9)),
        ],
    ),
]
