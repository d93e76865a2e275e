# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Rows, their targets, and Markdown."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from .probes import Probe
from .rounds import Results

NONE = "-"


@dataclass(frozen=True)
class Unit:
    symbol: str
    best: Callable[[Sequence[float]], float] = min

    def format(self, value: float, sign: str = "") -> str:
        return f"{_three_digits(value, sign)} {self.symbol}".rstrip()


NS = Unit("ns")
US = Unit("µs")
MS = Unit("ms")
GIB_PER_S = Unit("GiB/s", max)


@dataclass(frozen=True)
class Figure:
    probe: Probe
    reading: str

    def best(self, results: Results, unit: Unit) -> float:
        return unit.best([readings[self.reading] for readings in results.readings[self.probe]])


@dataclass(frozen=True)
class Peer:
    name: str
    figure: Figure


@dataclass(frozen=True)
class Target:
    """`is_met` takes our figure and the peer's, which is NaN in a row without one."""

    text: str
    is_met: Callable[[float, float], bool]
    by_difference: bool = False

    def __or__(self, other: "Target") -> "Target":
        return Target(
            f"{self.text}, or {other.text}",
            lambda ours, peer: self.is_met(ours, peer) or other.is_met(ours, peer),
            self.by_difference or other.by_difference,
        )


def at_most(factor: float) -> Target:
    return Target(f"at most {factor:g}x", lambda ours, peer: ours <= peer * factor)


def at_least(factor: float) -> Target:
    return Target(f"at least {factor:g}x", lambda ours, peer: ours >= peer * factor)


def within(margin: float, unit: Unit) -> Target:
    return Target(
        f"within {margin:g} {unit.symbol}", lambda ours, peer: ours - peer <= margin, True
    )


@dataclass(frozen=True)
class Row:
    name: str
    unit: Unit
    ours: Figure
    peer: Peer | None = None
    target: Target | None = None

    def probes(self) -> list[Probe]:
        return [self.ours.probe, *([self.peer.figure.probe] if self.peer else [])]

    def cells(self, results: Results) -> list[str]:
        peer_name = self.peer.name if self.peer else NONE
        target = self.target.text if self.target else NONE
        if results.failed.intersection(self.probes()):
            return [self.name, NONE, peer_name, NONE, NONE, target, "**error**"]

        ours = self.ours.best(results, self.unit)
        peer = self.peer.figure.best(results, self.unit) if self.peer else math.nan
        beside = [self.unit.format(peer), self._compare(ours, peer)] if self.peer else [NONE, NONE]
        verdict = self._verdict(ours, peer)
        return [self.name, self.unit.format(ours), peer_name, *beside, target, verdict]

    def _compare(self, ours: float, peer: float) -> str:
        parts = [f"{_three_digits(ours / peer)}x"] if peer else []
        if self.target and self.target.by_difference:
            parts.append(self.unit.format(ours - peer, sign="+"))
        return ", ".join(parts) or NONE

    def _verdict(self, ours: float, peer: float) -> str:
        if not self.target:
            return NONE
        return "yes" if self.target.is_met(ours, peer) else "**no**"


@dataclass(frozen=True)
class Table:
    HEADINGS = ("Measurement", "Arbel", "Beside", "Its figure", "Arbel against it", "Target", "Met")
    ALIGNMENT = ("---", "--:", "---", "--:", "--:", "---", "---")

    title: str
    rows: Sequence[Row]
    obstacle: Callable[[], str | None] | None = None  # says why it must be skipped here

    def markdown(self, results: Results) -> str:
        lines = [self.HEADINGS, self.ALIGNMENT, *(row.cells(results) for row in self.rows)]
        return "\n".join([f"### {self.title}", "", *(f"| {' | '.join(line)} |" for line in lines)])


def _three_digits(value: float, sign: str = "") -> str:
    """At least three significant digits, and never an exponent."""
    decimals = max(0, 2 - math.floor(math.log10(abs(value)))) if value else 0
    return f"{value:{sign},.{decimals}f}"
