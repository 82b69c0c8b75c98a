"""The figures of the full tables."""

from collections.abc import Sequence
from typing import Any

from matplotlib.ticker import FuncFormatter

from samestep.analyse import width
from samestep.analyse.rows import Row, grouped
from samestep.analyse.timeline import timelines
from samestep.reference.parity import LIMIT
from samestep.render import drawing
from samestep.render.drawing import BLUE, INK, ORANGE, RED, SERIES, height_of, list_down, log_ticks, reach, short
from samestep.render.text import runner_name, title


def speed(rows: Sequence[Row]) -> str:
    conditions = rows[0].entry.conditions

    def draw(axes: Any) -> None:
        for at, row in enumerate(rows):
            assert row.speed
            colour, marker = (ORANGE, "D") if row.entry.reference_line else (BLUE, "o")
            axes.errorbar(
                row.speed.value, at, xerr=reach(row.speed), color=colour, marker=marker, markersize=4, capsize=2
            )
        axes.set(xscale="log", xlabel=f"{rows[0].entry.unit}, with 95% intervals")
        axes.figure.suptitle(f"{title(conditions)}, on {conditions.processor}", fontsize="medium")
        log_ticks(axes.xaxis)
        list_down(axes, [runner_name(row) + (" (reference)" if row.entry.reference_line else "") for row in rows])

    return drawing.svg(0.3 + height_of(len(rows)), draw)


def time_to_accuracy(rows: Sequence[Row]) -> str:
    ordered = sorted(rows, key=lambda row: row.to_target_s or 0)

    def draw(axes: Any) -> None:
        firsts = [row.first for row in ordered if row.first]
        ends = {
            "training": [row.to_target_s for row in ordered],
            "first steps, with compilation": [(x.startup_s or 0) + (x.check_s or 0) for x in firsts],
            "start-up": [x.startup_s or 0 for x in firsts],
        }
        for (label, seconds), colour in zip(ends.items(), (BLUE, ORANGE, INK), strict=True):
            axes.barh(range(len(ordered)), seconds, height=0.65, color=colour, label=label)
        axes.set(xlabel="seconds from starting the process to the target accuracy")
        axes.figure.legend(loc="outside upper right", ncols=3, reverse=True)
        list_down(axes, [runner_name(row) for row in ordered])

    return drawing.svg(0.3 + height_of(len(rows)), draw)


def parity(rows: Sequence[Row]) -> str:
    names = sorted({runner_name(row) for row in rows})

    def draw(axes: Any) -> None:
        for at, (model, own) in enumerate(grouped(rows, lambda row: row.entry.conditions.model).items()):
            scores = [min(1e8, max(0.1, row.parity.score)) for row in own if row.parity]
            style = {"color": SERIES[at % len(SERIES)], "marker": "os^Dv"[at % 5], "markersize": 4}
            axes.plot(scores, [names.index(runner_name(row)) for row in own], linestyle="", label=model, **style)
        axes.axvline(LIMIT, color=RED, linestyle="--", linewidth=1, label="limit")
        axes.set(xscale="log", xlabel="parity score: the error in units of rounding")
        axes.figure.legend(loc="outside upper right", ncols=6)
        log_ticks(axes.xaxis)
        list_down(axes, names)

    return drawing.svg(0.3 + height_of(len(names)), draw)


def step_time_by_width(rows: Sequence[Row]) -> str:
    def draw(axes: Any) -> None:
        for at, own in enumerate(width.series(rows)):
            style = {"color": SERIES[at % len(SERIES)], "marker": "os^Dv"[at % 5], "markersize": 4}
            axes.plot(
                list(map(width.width_of, own)),
                [1000 * (x.step_s or 0) for x in own],
                label=runner_name(own[0]),
                **style,
            )
        axes.set(xscale="log", yscale="log", xlabel="hidden units", ylabel="milliseconds per step")
        widths = sorted({width.width_of(row) for row in rows})
        axes.set_xticks(widths, map(str, widths))
        axes.xaxis.minorticks_off()
        log_ticks(axes.yaxis)
        axes.legend()

    return drawing.svg(4, draw)


def speed_by_revision(rows: Sequence[Row]) -> str:
    (points,) = timelines(rows)

    def draw(axes: Any) -> None:
        for at, point in enumerate(points):
            if speed := point.row.speed:
                axes.errorbar(at, speed.value, yerr=reach(speed), color=BLUE, marker="o", markersize=4, capsize=2)
            if point.mark:
                colour = RED if point.first_wrong else ORANGE
                axes.axvline(at - 0.5, color=colour, linestyle="--", linewidth=1)
                axes.text(at - 0.4, 0.03, point.mark, color=colour, rotation=90, transform=axes.get_xaxis_transform())
        names = [x.row.entry.at[:8] + ("" if x.row.speed else f" ({x.row.entry.status})") for x in points]
        axes.set_xticks(range(len(points)), names, rotation=90)
        axes.set(ylabel=f"{rows[0].entry.unit}, with 95% intervals", xlim=(-1, len(points)))
        axes.set_ylim(bottom=0)
        axes.yaxis.set_major_formatter(FuncFormatter(short))
        axes.figure.suptitle(f"{rows[0].entry.runner}: {title(rows[0].entry.conditions)}", fontsize="medium")

    return drawing.svg(4, draw)
