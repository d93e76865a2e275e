# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""The table of RoCEv2 between two hosts, beside plain sockets on the same link."""

from dataclasses import dataclass, replace

from . import link
from .host import Host, pinned
from .probes import Perftest, Program, Readings
from .process import Command, run_pair
from .speed import KIB
from .table import GIB_PER_S, US, Figure, Peer, Row, Table, at_least, at_most

PORT = 18515  # free, since the namespaces are new
IPV4_GID = 1
PATH_MTU = 4096
LEAST_ITERATIONS = 5  # that perftest takes, on each QP


@dataclass(frozen=True)
class PerftestOnWire(Perftest):
    splits_bursts: bool = False
    loss_percent: int = 0
    queue_pairs: int = 1

    def _launcher(self, host: Host) -> Command:
        return []  # each end has its own

    def _run(self, host: Host, tool: Command, options: Command) -> str:
        command = [*tool, "-p", str(PORT), "-x", str(IPV4_GID), "-m", str(PATH_MTU)]
        command += ["-s", str(self.size), "-n", str(self.iterations), *options]
        if self.queue_pairs > 1:
            command += ["-q", str(self.queue_pairs), "-t", str(LEAST_ITERATIONS)]
        with link.linked() as ends:
            server, client = (self._prepare(host, *side) for side in zip(ends, host.cpus))
            return run_pair([*server, *command], [*client, *command, link.ADDRESSES[0]], PORT)

    def _prepare(self, host: Host, end: link.End, cpu: int) -> Command:
        if self.splits_bursts:
            end.split_bursts()
        if self.loss_percent:
            end.lose(self.loss_percent)
        options = ["--fabric", str(host.fabric / f"host-{cpu}"), "--netdev", link.INTERFACE]
        return [*end.enter(), *pinned(cpu), host.program("arbel-run"), *options, "--"]


@dataclass(frozen=True)
class Sockets(Program):
    def measure(self, host: Host) -> Readings:
        with link.linked() as ends:
            holders = tuple(end.holder for end in ends)
            return self._read(host, ends[0].enter(), holders + self.arguments)


SEND_LAT = PerftestOnWire("ib_send_lat", 8, 20_000, "latency")
WRITE_BW = PerftestOnWire("ib_write_bw", 64 * KIB, 10_000, "bandwidth")
SPLIT_BW = replace(WRITE_BW, splits_bursts=True, iterations=4_000)
LOSSY_BW = replace(SPLIT_BW, loss_percent=1)
MANY_QPS = replace(WRITE_BW, queue_pairs=4096, iterations=LEAST_ITERATIONS, max_rounds=3)
FEWER_QPS = replace(MANY_QPS, queue_pairs=409, iterations=10 * LEAST_ITERATIONS)
UDP = Sockets("udp-pingpong", (SEND_LAT.iterations,))
TCP = Sockets("tcp-stream", (WRITE_BW.size, WRITE_BW.iterations))


def _bandwidth(probe: Perftest | Program) -> Figure:
    return Figure(probe, "bandwidth")


TABLES = [
    Table(
        "Between hosts",
        [
            Row(
                "wire: ib_send_lat, 8 B",
                US,
                Figure(SEND_LAT, "latency"),
                Peer("busy-polling UDP", Figure(UDP, "latency")),
                at_most(1.5),
            ),
            Row(
                "wire: ib_write_bw, 64 KiB",
                GIB_PER_S,
                _bandwidth(WRITE_BW),
                Peer("one TCP stream", _bandwidth(TCP)),
                at_least(1),
            ),
            Row(
                "wire: the same, as single packets",
                GIB_PER_S,
                _bandwidth(SPLIT_BW),
                Peer("in bursts", _bandwidth(WRITE_BW)),
            ),
            Row(
                "wire: single packets, 1% lost",
                GIB_PER_S,
                _bandwidth(LOSSY_BW),
                Peer("none lost", _bandwidth(SPLIT_BW)),
                at_least(0.25),
            ),
            Row(
                f"wire: {MANY_QPS.queue_pairs:,} QPs, ib_write_bw, 64 KiB",
                GIB_PER_S,
                _bandwidth(MANY_QPS),
                Peer(f"with {FEWER_QPS.queue_pairs:,}", _bandwidth(FEWER_QPS)),
                at_least(0.67),
            ),
        ],
        link.obstacle,
    )
]
