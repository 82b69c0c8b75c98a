"""Numbers and names as people read them."""

import math
from collections.abc import Iterable

from samestep.analyse.intervals import Estimate
from samestep.store.records import Conditions

USUAL_DATA = ("mnist", "tinyshakespeare")


def number(value: float | None, digits: int = 3) -> str:
    """Rounded to significant digits, and without an exponent unless it is huge."""
    if value is None:
        return ""
    if value == 0 or abs(value) >= 1e9 or not math.isfinite(value):
        return f"{value:.{digits - 1}g}"
    rounded = float(f"{value:.{digits}g}")
    return f"{rounded:,.{max(0, digits - 1 - math.floor(math.log10(abs(rounded))))}f}"


def with_spread(estimate: Estimate | None) -> str:
    if estimate is None:
        return ""
    if estimate.low is None or estimate.high is None or estimate.half_width is None:
        return number(estimate.value)
    if estimate.half_width > 0.25:  # so wide an interval is too lopsided for a ±
        return f"{number(estimate.value)} ({number(estimate.low, 2)} to {number(estimate.high, 2)})"
    return f"{number(estimate.value)} ±{estimate.half_width:.0%}".replace("±0%", "±<1%")


def plural(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def listed(names: Iterable[str]) -> str:
    *most, last = names
    return f"{', '.join(most)} and {last}" if most else last


def title(conditions: Conditions) -> str:
    """A contest's model and settings."""
    parts = [
        conditions.model,
        conditions.hidden and f"hidden {conditions.hidden}",
        f"batch {conditions.batch}",
        conditions.precision,
        plural(conditions.threads, "thread"),
        not conditions.shuffle and "unshuffled",
        conditions.dataset not in USUAL_DATA and f"data set {conditions.dataset}",
    ]
    return ", ".join(part for part in parts if isinstance(part, str))
