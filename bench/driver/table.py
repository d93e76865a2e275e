# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Rows, their targets, and Markdown."""

import math
import statistics
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from .host import Host
from .probes import Probe
from .rounds import Results

NONE = "-"
ERROR = "**error**"

Obstacle = Callable[[Host], str | None]  # says why a table must be skipped here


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
class Summary:
    """The rounds of one measurement."""

    rounds: Sequence[float]
    unit: Unit
    note: str

    @property
    def best(self) -> float:
        return self.unit.best(self.rounds)

    @property
    def median(self) -> float:
        return statistics.median(self.rounds)

    def __str__(self) -> str:
        median = f" ({_three_digits(self.median)})" if len(self.rounds) > 1 else ""
        return self.unit.format(self.best) + median


@dataclass(frozen=True)
class Figure:
    probe: Probe
    reading: str
    note: str = ""  # tells it from the others in a Fastest

    def probes(self) -> list[Probe]:
        return [self.probe]

    def summary(self, results: Results, unit: Unit) -> Summary:
        rounds = [readings[self.reading] for readings in results.readings[self.probe]]
        return Summary(rounds, unit, self.note)


@dataclass(frozen=True)
class Fastest:
    """One measurement under several settings. The one that has the best round counts."""

    figures: Sequence[Figure]

    def probes(self) -> list[Probe]:
        return [figure.probe for figure in self.figures]

    def summary(self, results: Results, unit: Unit) -> Summary:
        summaries = [figure.summary(results, unit) for figure in self.figures]
        by_best = {summary.best: summary for summary in summaries}
        return by_best[unit.best(list(by_best))]


@dataclass(frozen=True)
class Peer:
    name: str
    figure: Figure | Fastest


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
        return [self.ours.probe, *(self.peer.figure.probes() if self.peer else [])]

    def cells(self, results: Results) -> list[str]:
        target = self.target.text if self.target else NONE
        if results.failed.intersection(self.probes()):
            name = self.peer.name if self.peer else NONE
            return [self.name, NONE, name, NONE, NONE, target, ERROR]

        ours = self.ours.summary(results, self.unit)
        if not self.peer:
            return [self.name, str(ours), *[NONE] * 3, target, self._verdict(ours.best, math.nan)]
        peer = self.peer.figure.summary(results, self.unit)
        name = f"{self.peer.name}, {peer.note}" if peer.note else self.peer.name
        beside = [name, str(peer), self._compare(ours, peer)]
        return [self.name, str(ours), *beside, target, self._verdict(ours.best, peer.best)]

    def _compare(self, ours: Summary, peer: Summary) -> str:
        parts = [f"{_three_digits(ours.best / peer.best)}x"] if peer.best else []
        if parts and peer.median and len(ours.rounds) > 1:
            parts[0] += f" ({_three_digits(ours.median / peer.median)}x)"
        if self.target and self.target.by_difference:
            parts.append(self.unit.format(ours.best - peer.best, sign="+"))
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
    obstacle: Obstacle | None = None

    def markdown(self, results: Results) -> str:
        lines = [self.HEADINGS, self.ALIGNMENT, *(row.cells(results) for row in self.rows)]
        return _markdown(self.title, lines)


@dataclass(frozen=True)
class GridRow:
    name: str
    unit: Unit
    figures: Sequence[Figure | Fastest | None]

    def probes(self) -> list[Probe]:
        return [probe for figure in self.figures if figure for probe in figure.probes()]


@dataclass(frozen=True)
class Grid:
    """A table with a figure in every column, and no targets."""

    DIP = 0.8

    title: str
    columns: Sequence[str]
    rows: Sequence[GridRow]
    obstacle: Obstacle | None = None
    marks_dips: bool = False  # in bold, a figure that is less than DIP of the one above it

    def markdown(self, results: Results) -> str:
        columns = [self._column(index, results) for index in range(len(self.columns))]
        lines = [["Measurement", *self.columns], ["---", *["--:"] * len(columns)]]
        lines += [[row.name, *cells] for row, *cells in zip(self.rows, *columns)]
        return _markdown(self.title, lines)

    def _column(self, index: int, results: Results) -> Iterator[str]:
        above = 0.0
        for row in self.rows:
            figure = row.figures[index]
            if not figure or results.failed.intersection(figure.probes()):
                yield ERROR if figure else NONE
                continue
            summary = figure.summary(results, row.unit)
            dips = self.marks_dips and summary.best < above * self.DIP
            yield f"**{summary}**" if dips else str(summary)
            above = summary.best


def _markdown(title: str, lines: Sequence[Sequence[str]]) -> str:
    return "\n".join([f"### {title}", "", *(f"| {' | '.join(line)} |" for line in lines)])


def _three_digits(value: float, sign: str = "") -> str:
    """At least three significant digits, and never an exponent."""
    decimals = max(0, 2 - math.floor(math.log10(abs(value)))) if value else 0
    return f"{value:{sign},.{decimals}f}"
