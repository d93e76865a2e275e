# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""The tables of sync events."""

import json
from dataclasses import dataclass, replace

from .host import Host, pinned
from .probes import Perftest, Probe, Program, Readings, parsing, positive
from .process import free_port, run_pair
from .speed import SEND_LAT, UNITS
from .table import NS, US, Figure, Peer, Row, Table, Unit, at_least, at_most


@dataclass(frozen=True)
class SyncPerf(Probe):
    """Reads one of the client's columns, by its key in the JSON."""

    tool: str
    iterations: int
    key: str
    sleeping: bool = False

    def measure(self, host: Host) -> Readings:
        command = [*host.launcher(), host.program(self.tool), "--json", "-p", str(free_port())]
        command += ["-n", str(self.iterations), *(["-e"] if self.sleeping else [])]
        server = [*pinned(host.cpus[0]), *command]
        output = run_pair(server, [*pinned(host.cpus[1]), *command, "127.0.0.1"])
        with parsing(self.tool, output):
            return {self.key: positive(json.loads(output)[self.key])}


ADD = Program("sync-add", (100,))
SPINNING = SyncPerf("rdma_sync_lat", 200_000, "t_avg")
SLEEPING = SyncPerf("rdma_sync_lat", 10_000, "t_avg", sleeping=True)
RATE = SyncPerf("rdma_sync_bw", 2_000_000, "MsgRate")
PARKED = Program("sync-parked", (1_000, 50))
MANY_POSTED = Program("sync-posted", (100_000, 100_000))
FEW_POSTED = Program("sync-posted", (100, 100_000))

# With our iterations it is a probe of its own, and so takes turns with ours.
SEND = replace(SEND_LAT, iterations=SPINNING.iterations)
EVENTFD = Program("eventfd-wakeup", (SLEEPING.iterations,))
ATOMIC_RATE = Perftest("ib_atomic_bw", 8, RATE.iterations, "message_rate")


def _parked(name: str, reading: str, unit: Unit) -> Row:
    peer = Peer("condition variable", Figure(PARKED, f"condition_{reading}"))
    name = f"{PARKED.arguments[0]:,} parked threads, {name}"
    return Row(name, unit, Figure(PARKED, f"event_{reading}"), peer)


def _posted(meets: str) -> Row:
    name = f"{MANY_POSTED.arguments[0]:,} posted waits, an add that meets {meets}"
    peer = Peer(f"{FEW_POSTED.arguments[0]} posted waits", Figure(FEW_POSTED, f"meets_{meets}"))
    return Row(name, NS, Figure(MANY_POSTED, f"meets_{meets}"), peer, at_most(3))


TABLES = [
    Table(
        "Sync events",
        [
            Row(
                "local add, no waiter",
                NS,
                Figure(ADD, "event"),
                Peer("atomic add", Figure(ADD, "bare")),
                at_most(2),
            ),
            Row(
                "remote add to a spinning waiter",
                US,
                Figure(SPINNING, SPINNING.key),
                Peer(SEND.test, Figure(SEND, SEND.reading)),
                at_most(2),
            ),
            Row(
                "remote add to a sleeping waiter",
                US,
                Figure(SLEEPING, SLEEPING.key),
                Peer("eventfd", Figure(EVENTFD, "latency")),
                at_most(1.3),
            ),
            Row(
                "remote adds",
                UNITS["message_rate"],
                Figure(RATE, RATE.key),
                Peer(ATOMIC_RATE.test, Figure(ATOMIC_RATE, ATOMIC_RATE.reading)),
                at_least(0.8),
            ),
            _parked("wake-ups for an add", "wakes", Unit("")),
            replace(_parked("CPU time for an add", "cpu", US), target=at_most(1 / 20)),
            _posted("none"),
            _posted("one"),
        ],
    ),
]
