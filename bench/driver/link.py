# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Two network namespaces on a veth pair, joined to nothing else."""

import os
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from .host import Host
from .process import Command, MeasurementError, run

INTERFACE = "eth0"
ADDRESSES = ("192.0.2.1", "192.0.2.2")
MTU = 9000
ADMIN_PATH = f"{os.environ.get('PATH', os.defpath)}:/usr/sbin"
IS_ROOT = os.geteuid() == 0

LOSS_RULES = """
table netdev loss {{
    chain in {{
        type filter hook ingress device {interface} priority 0
        udp dport 4791 numgen random mod 100 < {percent} drop
    }}
}}
"""


@dataclass(frozen=True)
class End:
    holder: int  # a process in the namespace

    def enter(self) -> list[str]:
        user = [] if IS_ROOT else ["--user", "--preserve-credentials"]
        return ["nsenter", f"--target={self.holder}", "--net", *user]

    def administer(self, *command: str) -> None:
        run([*self.enter(), "env", f"PATH={ADMIN_PATH}", *command])

    def split_bursts(self) -> None:
        """A veth would pass a burst of segments as one packet, and so lose it as one."""
        self.administer("ethtool", "--offload", INTERFACE, "tx-udp-segmentation", "off")

    def lose(self, percent: int) -> None:
        self.administer("nft", LOSS_RULES.format(interface=INTERFACE, percent=percent))


@contextmanager
def _end(unshare: Command) -> Iterator[End]:
    """The holder ends with its input, and so cannot outlive us."""
    command, pipe = [*unshare, "sh", "-c", "echo; exec cat"], subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe, text=True) as holder:
        assert holder.stdout and holder.stderr
        if not holder.stdout.readline():
            raise MeasurementError(holder.stderr.read().strip())
        yield End(holder.pid)


@contextmanager
def linked() -> Iterator[tuple[End, End]]:
    with (
        _end(["unshare", "--net", *([] if IS_ROOT else ["--map-root-user"])]) as first,
        _end([*first.enter(), "unshare", "--net"]) as second,
    ):
        peer = ["peer", "name", INTERFACE, "netns", str(second.holder)]
        first.administer("ip", "link", "add", "name", INTERFACE, "type", "veth", *peer)
        for end, address in zip((first, second), ADDRESSES):
            end.administer("ip", "address", "add", f"{address}/24", "dev", INTERFACE)
            end.administer("ip", "link", "set", INTERFACE, "mtu", str(MTU), "up")
        yield first, second


def obstacle(host: Host) -> str | None:
    """Why there can be no such link here."""
    for tool in ("unshare", "nsenter", "ip", "ethtool", "nft"):
        if not shutil.which(tool, path=ADMIN_PATH):
            return f"{tool} is not installed"
    try:
        with linked() as (end, _):
            end.split_bursts()
            end.lose(1)
    except MeasurementError as error:
        return f"two namespaces with a lossy veth pair cannot be made here: {error}"
    return None
