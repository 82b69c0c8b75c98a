"""Numbers and names as people read them."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence

from samestep.analyse.intervals import SAME_WITHIN, Estimate
from samestep.analyse.row import Row
from samestep.network.built_in import DESCRIPTIONS
from samestep.store.entries import Conditions, Entry

USUAL_DATA = ("mnist", "tinyshakespeare", "made-up")
UNITS_IN_WORDS = {"img/s": "images", "sequences/s": "sequences", "tokens/s": "tokens"}


def number(value: float | None, digits: int = 3) -> str:
    """Rounded to significant digits, and without an exponent unless it is huge or tiny."""
    if value is None:
        return ""
    if not 1e-6 <= abs(value) < 1e9:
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


def _ratio_digits(ratio: float) -> int:
    return 2 if ratio < 0.995 else 3


def _bound(value: float) -> str:
    """Writes an end of a ratio's interval, with the digits that show on which side it lies of a verdict's borders."""
    borders = (1 / (1 + SAME_WITHIN), 1, 1 + SAME_WITHIN)
    for digits in range(_ratio_digits(value), 9):
        text = number(value, digits)
        shown = float(text.replace(",", ""))
        if all(shown != border and (shown < border) == (value < border) for border in borders):
            break
    return text


def times(ratio: float) -> str:
    return f"{number(ratio, _ratio_digits(ratio))}\N{MULTIPLICATION SIGN}"


def interval(ratio: Estimate) -> str:
    """A ratio's interval in brackets, after a space; nothing if it has none."""
    return f" ({_bound(ratio.low)} to {_bound(ratio.high)})" if ratio.low and ratio.high else ""


def duration(seconds: float) -> str:
    """Writes a time to two digits, in the unit that suits it."""
    rounded = float(f"{seconds:.2g}")
    if abs(rounded) >= 1:
        return f"{number(rounded, 2)} s"
    return f"{number(1e3 * rounded, 2)} ms" if abs(rounded) >= 0.001 else f"{number(1e6 * rounded, 2)} µs"


def plural(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def listed(names: Iterable[str], conjunction: str = "and") -> str:
    *most, last = names
    return f"{', '.join(most)} {conjunction} {last}" if most else last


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


def short_titles(contests: Sequence[Conditions]) -> list[str]:
    """Names each contest by its model, with only what tells it from the others. A checkpoint's owner rarely does."""
    models = {conditions.model for conditions in contests}
    stems = Counter(model.rpartition("/")[2] for model in models)
    parts, titles = [title(conditions).split(", ") for conditions in contests], []
    for model, *settings in parts:
        stem, fellows = model.rpartition("/")[2], [other for other in parts if other[0] == model]
        telling = [setting for setting in settings if any(setting not in other for other in fellows)]
        titles.append(", ".join([stem if stems[stem] == 1 else model, *telling]))
    return titles


def description(entry: Entry) -> str:
    """Says what an entry's model does."""
    conditions = entry.conditions
    if not entry.own_network and conditions.hidden in (None, 128) and conditions.model in DESCRIPTIONS:
        kind = DESCRIPTIONS[conditions.model]
        return f"training {kind}" if entry.task == "train" else kind
    if entry.prompt:
        return f"generating {entry.context - entry.prompt} tokens after a prompt of {entry.prompt}"
    return f"{'inference' if entry.task == 'infer' else 'training'} in batches of {conditions.batch}"


def remarks(row: Row) -> list[str]:
    """Gives a row's changes and its notes."""
    return [*(f"changed: {change}" for change in row.entry.changes), *row.notes]


def runner_name(row: Row) -> str:
    marks = [row.entry.device] * (row.entry.device != "cpu") + ["changed"] * (not row.is_stock)
    return f"{row.runner} ({', '.join(marks)})" if marks else row.runner
