"""What all figures share: SVG with no background, in colours that read on white and on black."""

import io
import re
from collections.abc import Callable, Sequence
from typing import Any

import matplotlib
from matplotlib.backends.backend_svg import FigureCanvasSVG
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from samestep.analyse.intervals import Estimate

INK, BLUE, ORANGE, RED, GREEN = "#737c87", "#2f81f7", "#cc7a00", "#e5484d", "#2ea043"
SERIES = (BLUE, ORANGE, GREEN, "#a371f7", RED, "#1b9aaa", INK)
_NOT_IN_XML = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_STYLE: Any = {
    **dict.fromkeys(
        ("text.color", "axes.labelcolor", "axes.edgecolor", "xtick.color", "ytick.color", "grid.color"), INK
    ),
    **{"axes.spines.top": False, "axes.spines.right": False, "axes.grid": True, "axes.axisbelow": True},
    **{"grid.alpha": 0.25, "font.size": 9.5, "legend.frameon": False, "text.parse_math": False},
    **{"svg.fonttype": "none", "svg.hashsalt": "samestep"},  # the same rows give the same bytes
}


def svg(height: float, draw: Callable[[Any], None], width: float = 7.5, panels: tuple[int, int] = (1, 1)) -> str:
    """Draws a figure. `draw` gets the axes, or an array of them if `panels` has several rows or columns."""
    with matplotlib.rc_context(_STYLE):
        figure = Figure(figsize=(width, height), dpi=72, layout=(layout := ConstrainedLayoutEngine()))
        FigureCanvasSVG(figure)
        draw(figure.subplots(*panels))
        layout.execute(figure)
        figure.set_layout_engine(None)  # or saving would draw it all twice
        figure.savefig(text := io.StringIO(), format="svg", transparent=True, metadata={"Date": None, "Creator": None})
    return _NOT_IN_XML.sub("\ufffd", text.getvalue())


def short(value: float, _: object = None) -> str:
    return f"{value / 1e6:g}M" if value >= 1e6 else f"{value / 1e3:g}k" if value >= 1e3 else f"{value:g}"


def log_ticks(axis: Any) -> None:
    low, high = axis.get_view_interval()
    steps = (1,) if high > 3000 * low else (1, 2, 5) if high > 5 * low else (1, 1.2, 1.5, 2, 2.5, 3, 4, 5, 6, 8)
    axis.set_major_locator(LogLocator(subs=steps))
    axis.set_major_formatter(FuncFormatter(short))
    axis.set_minor_formatter(NullFormatter())


def list_down(axes: Any, names: Sequence[str]) -> None:
    axes.set_yticks(range(len(names)), names)
    axes.set_ylim(len(names) - 0.4, -0.6)


def height_of(lines: int) -> float:
    return 1 + 0.19 * lines


def reach(estimate: Estimate) -> list[list[float]]:
    """An interval as an error bar takes it."""
    value, low, high = estimate
    return [[value - (low or value)], [(high or value) - value]]
