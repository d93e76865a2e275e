# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""The headline figures, as a table and as an SVG bar chart."""

from collections.abc import Iterator
from html import escape

from .containers import perftest
from .host import DOCKER, POD
from .probes import Perftest
from .rounds import Results
from .speed import SEND_BW, SEND_LAT, SEND_RATE, UNITS, WRITE_BW, WRITE_LAT, fastest_ucx, size_name
from .table import Figure, Grid, GridRow

# An image cannot know which theme its page has, so every colour suits both white and near-black.
TEXT = "#768390"
UCX = "#8c959f"
SERIES = {
    "Arbel, one thread": "#2f81f7",
    "Arbel, threads, in Docker": "#2da44e",
    "Arbel, threads, between pods": "#bf8700",
    "UCX, tagged messages": UCX,
    "UCX, put to shared memory": UCX,
}
WIDTH = 760
LINE = 20
BAR_START = 210
BAR_ROOM = 450


def _row(mapped: Perftest) -> GridRow:
    size, reading = mapped.size, mapped.reading
    kind = "lat" if reading == "latency" else "bw"
    figures = [
        Figure(mapped, reading),
        *(perftest(place, mapped.test, size, reading) for place in (DOCKER, POD)),
        fastest_ucx(f"tag_{kind}", size, reading).figure,
        fastest_ucx(f"ucp_put_{kind}", size, reading).figure if "write" in mapped.test else None,
    ]
    return GridRow(f"{mapped.test}, {size_name(size)}", UNITS[reading], figures)


HEADLINE = Grid(
    "Headline",
    list(SERIES),
    [_row(mapped) for mapped in (SEND_LAT, WRITE_LAT, SEND_RATE, WRITE_BW, SEND_BW)],
    POD.obstacle,
)


def _text(x: float, text: str, attributes: str = "") -> str:
    return f'<text x="{x:.0f}" y="14"{attributes}>{escape(text)}</text>'


def _panel(row: GridRow, results: Results) -> Iterator[str]:
    """Yields its lines. The bars start at zero, and the longest fills the room."""
    better = "shorter" if row.unit.best is min else "longer"
    yield _text(0, f"{row.name} ({better} is better)", ' font-weight="bold"')
    figures = zip(SERIES, row.figures)
    bars = {name: figure.summary(results, row.unit).best for name, figure in figures if figure}
    for name, value in bars.items():
        length = max(1, BAR_ROOM * value / max(bars.values()))
        yield (
            _text(BAR_START - 8, name, ' text-anchor="end"')
            + f'<rect x="{BAR_START}" y="2" width="{length:.1f}" height="15"'
            + f' fill="{SERIES[name]}"/>'
            + _text(BAR_START + length + 6, row.unit.format(value))
        )
    yield ""


def svg(results: Results, caption: str) -> str:
    lines = [*(line for row in HEADLINE.rows for line in _panel(row, results)), _text(0, caption)]
    height = LINE * len(lines)
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}"'
            f' viewBox="0 0 {WIDTH} {height}"'
            f' font-family="sans-serif" font-size="13" fill="{TEXT}">',
            "<title>Arbel beside UCX over shared memory</title>",
            *(
                f'<g transform="translate(0 {LINE * number})">{line}</g>'
                for number, line in enumerate(lines)
                if line
            ),
            "</svg>\n",
        ]
    )
