"""The figures of the short report, which print the values that its sentences cite."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.colors import to_rgba

from samestep.analyse.intervals import Estimate
from samestep.analyse.leaders import Frameworks, best_rows
from samestep.analyse.rows import Row
from samestep.render import drawing
from samestep.render.drawing import BLUE, GREEN, INK, ORANGE, list_down, log_ticks, reach
from samestep.render.text import number

RATIO = "speed with the change, over that without; the lines are 99% intervals"
_LEADERS = 4
_MOST_ACROSS = 5


class Point(NamedTuple):
    label: str
    value: Estimate
    shown: str
    featured: bool


def _panel(axes: Any, title: str, contest: Sequence[Row], frameworks: Frameworks) -> None:
    rows = best_rows(contest, frameworks.base)[:_LEADERS]
    if not any(map(frameworks.features, rows)):
        rows += best_rows([row for row in contest if frameworks.features(row)], lambda _: "")
    rows = rows or [row for row in contest if row.speed]
    for at, row in enumerate(rows):
        assert row.speed
        colour = GREEN if frameworks.features(row) else INK if rows[0].beats(row) else BLUE
        axes.barh(at, row.speed.value, 0.26, xerr=reach(row.speed), color=colour, ecolor=ORANGE, capsize=2)
        axes.text(0, at - 0.24, f"{frameworks.name(row)[:24]} {number(row.speed.value)}", fontsize=9, clip_on=True)
    axes.set_title(f"{title[:24]}, {contest[0].entry.unit}", loc="left", fontsize="medium", fontweight="bold")
    axes.set_ylim(max(len(rows), _LEADERS + bool(frameworks.featured)) - 0.7, -0.8)
    axes.set_xlim(0, 1.25 * rows[0].speed.value if rows and rows[0].speed else 1)


def leaders(contests: Mapping[str, Sequence[Row]], frameworks: Frameworks) -> str:
    """Draws the fastest frameworks of each contest. Those that the first one beats are grey."""
    down = math.ceil(len(contests) / _MOST_ACROSS)
    across = math.ceil(len(contests) / down)

    def draw(panels: Any) -> None:
        for axes in np.ravel(panels):
            axes.set_axis_off()
        for axes, (title, contest) in zip(np.ravel(panels), contests.items(), strict=False):
            _panel(axes, title, contest, frameworks)

    return drawing.svg(down * (1.7 + 0.3 * bool(frameworks.featured)), draw, max(3, 2.4 * across), (down, across))


def points(shown: Sequence[Point], axis: str) -> str:
    ordered = sorted(shown, key=lambda point: -point.value.value)

    def draw(axes: Any) -> None:
        for at, point in enumerate(ordered):
            style = {"color": GREEN if point.featured else BLUE, "marker": "o", "markersize": 4, "capsize": 2}
            axes.errorbar(point.value.value, at, xerr=reach(point.value), **style)
            axes.text(1.02, at, point.shown, va="center", transform=axes.get_yaxis_transform())
        if axis == RATIO:
            axes.axvline(1, color=INK, linewidth=1)
            axes.set_xscale("log")
            log_ticks(axes.xaxis)
        axes.set_xlabel(axis)
        list_down(axes, [point.label[:60] for point in ordered])

    return drawing.svg(drawing.height_of(len(shown)) - 0.3, draw, 9)


def layers(shares: Mapping[tuple[str, str], float]) -> str:
    """Draws the share of a step that could be won, by layer and runner."""
    kinds, runners = (sorted({cell[at] for cell in shares}) for at in (0, 1))

    def draw(axes: Any) -> None:
        colours = np.zeros((len(runners), len(kinds), 4))
        for (kind, runner), share in shares.items():
            x, y = kinds.index(kind), runners.index(runner)
            colours[y, x] = to_rgba(ORANGE, min(1, share) / 2)
            axes.text(x, y, f"{share:.0%}", ha="center", va="center", color=INK)
        axes.pcolormesh(range(len(kinds)), range(len(runners)), colours)
        axes.set_xticks(range(len(kinds)), kinds, rotation=30, ha="right")
        axes.set_xlabel("share of a step that matching the best other framework would save")
        axes.grid(False)
        list_down(axes, runners)

    return drawing.svg(1.2 + 0.24 * len(runners), draw, 9)
