"""Comparisons in words, as a table for a pull request, and as github-action-benchmark reads them."""

import json
from collections.abc import Sequence

from samestep.analyse.comparison import Comparison
from samestep.analyse.intervals import Estimate, worth_showing
from samestep.render import markdown

_SAYS = {
    "faster": "{b} is faster than {a}",
    "slower": "{b} is slower than {a}",
    "same": "{b} and {a} are the same within {margin:g}%",
    "undecided": "Undecided between {b} and {a}; a larger --budget or a quieter machine may decide it",
}


def _ratio(result: Comparison) -> str:
    if worth_showing(Estimate(result.ratio, result.ratio_low, result.ratio_high)).low is None:
        return f"{result.ratio:.3f}"
    return f"{result.ratio:.3f} ({result.ratio_low:.3f} to {result.ratio_high:.3f})"


def in_words(result: Comparison) -> str:
    lines = [
        _SAYS[result.verdict].format(a=result.a.name, b=result.b.name, margin=100 * result.margin) + ".",
        f"Ratio of speeds {_ratio(result)}, on {result.model} and {result.device}, "
        f"from {result.heats} heats in {result.seconds:.0f} s.",
    ]
    for side in (result.a, result.b):
        source = f" ({side.source})" if side.source and side.source != side.version else ""
        lines.append(
            f"  {side.name}: version {side.version}{source}, {side.imgs_per_s:,.0f} img/s, parity {side.parity:.2g}"
        )
    return "\n".join(lines)


def as_markdown(results: Sequence[Comparison]) -> str:
    first = results[0]
    lines = [
        {
            "model": x.model,
            "verdict": x.verdict,
            "B over A": _ratio(x),
            "A img/s": x.a.imgs_per_s,
            "B img/s": x.b.imgs_per_s,
            "heats": x.heats,
            "busy heats": x.busy_heats or None,
        }
        for x in results
    ]
    a, b = (
        f"{markdown.code(x.name)}{f' ({markdown.escape(x.source)})' if x.source else ''}" for x in (first.a, first.b)
    )
    heading = f"B is {b}, against A, {a}, on {first.device}. Both passed the parity check."
    return f"{heading} *Same* means within {100 * first.margin:g}%.\n\n{markdown.table(lines)}"


def as_benchmark_json(results: Sequence[Comparison]) -> str:
    """The format `customBiggerIsBetter`. It holds ratios, since those do not depend on which machine a job gets."""
    entries = [
        {
            "name": f"{x.model} on {x.device}",
            "unit": "times the baseline's speed",
            "value": x.ratio,
            "range": f"± {(x.ratio_high - x.ratio_low) / 2:.3f}",
            "extra": f"{x.verdict}; {x.b.imgs_per_s:,.0f} img/s",
        }
        for x in results
    ]
    return json.dumps(entries, indent=2) + "\n"
