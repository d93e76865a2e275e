# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Runs probes in interleaved rounds, so that a slow spell of the machine falls on all alike."""

import sys
from collections.abc import Iterable
from dataclasses import dataclass, field

from .host import Host
from .probes import Probe, Readings
from .process import MeasurementError


@dataclass
class Results:
    """A probe that fails in any round is in `failed` and has no readings."""

    readings: dict[Probe, list[Readings]] = field(default_factory=dict)
    failed: set[Probe] = field(default_factory=set)

    def collect(self, host: Host, probes: Iterable[Probe], rounds: int) -> None:
        """Measures, in their order, those of the probes that have not been tried yet."""
        tried = self.readings.keys() | self.failed
        new = [probe for probe in dict.fromkeys(probes) if probe not in tried]
        for done in range(rounds):
            for probe in new:
                if probe not in self.failed and done < (probe.max_rounds or rounds):
                    _show_progress(f"round {done + 1}: {probe}")
                    self._measure(host, probe)

    def _measure(self, host: Host, probe: Probe) -> None:
        try:
            readings = probe.measure(host)
        except MeasurementError as error:
            _show_progress("")
            print(f"error: {error}\n", file=sys.stderr)
            self.failed.add(probe)
            self.readings.pop(probe, None)
        else:
            _show_progress("")
            self.readings.setdefault(probe, []).append(readings)


def _show_progress(text: str) -> None:
    if sys.stderr.isatty():
        print(f"\r\033[K{text[:79]}", end="", file=sys.stderr, flush=True)
