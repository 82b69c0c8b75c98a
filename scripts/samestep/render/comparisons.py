"""Comparisons in words, as a table for a pull request, and as github-action-benchmark reads them."""

import json
from collections.abc import Sequence

from samestep.analyse.comparison import Answer, Comparison, Side, SideResult, Untimed
from samestep.analyse.intervals import Estimate, worth_showing
from samestep.analyse.profiles import Change
from samestep.render import markdown, profiles
from samestep.store.privacy import public_name

_COLUMNS = ("model", "verdict", "B over A", "A img/s", "B img/s", "heats", "busy heats", "reason")
_MOST_MOVED = 3
_WORTH_SHOWING = 0.2  # of the largest change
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


def _speed(side: SideResult) -> str:
    return f"{side.imgs_per_s:,.{0 if side.imgs_per_s >= 100 else 1}f}"


def _moved(result: Comparison) -> list[Change]:
    """Gives the few operations that explain a difference."""
    if result.verdict not in ("faster", "slower") or not result.operations:
        return []
    least_us = _WORTH_SHOWING * abs(result.operations[0].change_us)
    return [change for change in result.operations[:_MOST_MOVED] if abs(change.change_us) >= least_us]


def _inherited(result: Comparison) -> str:
    return ", ".join(f"{name}={value}" for name, value in result.inherited.items())


def in_words(result: Answer, with_operations: bool = True) -> str:
    if isinstance(result, Untimed):
        where = f"{result.model} and {result.device}"
        if result.verdict == "fixed":
            return f"{result.b.name} passes on {where}, and so fixes this:\n  {result.reason}"
        return f"No ratio on {where}, since a side is {result.verdict}:\n  {result.reason}"
    lines = [
        _SAYS[result.verdict].format(a=result.a.name, b=result.b.name, margin=100 * result.margin) + ".",
        f"Ratio of speeds {_ratio(result)}, on {result.model} and {result.device}, "
        f"from {result.heats} heats in {result.seconds:.0f} s.",
    ]
    for side in (result.a, result.b):
        source = f" ({side.source})" if side.source and side.source != side.version else ""
        lines.append(
            f"  {side.name}: version {side.version}{source}, {_speed(side)} {result.unit}, parity {side.parity:.2g}"
        )
    if result.inherited:
        lines.append(f"Both sides also get these variables from your shell: {_inherited(result)}")
    if with_operations and (moved := _moved(result)):
        lines += ["The operations that moved most:", profiles.as_text(profiles.change_lines(moved, "operation"))]
    return "\n".join(lines)


def _table_line(result: Answer) -> dict[str, object]:
    if isinstance(result, Untimed):
        verdict = "B fixes it" if result.verdict == "fixed" else result.verdict
        return dict.fromkeys(_COLUMNS) | {"model": result.model, "verdict": verdict, "reason": result.reason}
    return {
        "model": result.model,
        "verdict": result.verdict,
        "B over A": _ratio(result),
        f"A {result.unit}": result.a.imgs_per_s,
        f"B {result.unit}": result.b.imgs_per_s,
        "heats": result.heats,
        "busy heats": result.busy_heats or None,
    }


def _side_in_markdown(side: Side) -> str:
    name = markdown.code(public_name(side.name))
    return f"{name} ({markdown.escape(side.source)})" if isinstance(side, SideResult) and side.source else name


def as_markdown(results: Sequence[Answer]) -> str:
    timed = [result for result in results if isinstance(result, Comparison)]
    first = timed[0] if timed else results[0]
    heading = f"B is {_side_in_markdown(first.b)}, against A, {_side_in_markdown(first.a)}, on {first.device}."
    if timed:
        heading += (
            f" Both passed the parity check where there is a ratio. *Same* means within {100 * timed[0].margin:g}%."
        )
    if timed and timed[0].inherited:
        heading += f" Both also ran with {markdown.code(_inherited(timed[0]))}."
    parts = [heading, markdown.table([_table_line(result) for result in results])]
    for result in timed:
        if moved := _moved(result):
            table = markdown.table(profiles.change_lines(moved, "operation"), named=True)
            parts += [f"The operations that moved most on {markdown.escape(result.model)}:", table]
    return "\n\n".join(parts)


def as_benchmark_json(results: Sequence[Answer]) -> str:
    """The format `customBiggerIsBetter`. It holds ratios, since those do not depend on which machine a job gets."""
    entries = [
        {
            "name": f"{x.model} on {x.device}",
            "unit": "times the baseline's speed",
            "value": x.ratio,
            "range": f"± {(x.ratio_high - x.ratio_low) / 2:.3f}",
            "extra": f"{x.verdict}; {_speed(x.b)} {x.unit}",
        }
        for x in results
        if isinstance(x, Comparison)
    ]
    return json.dumps(entries, indent=2) + "\n"
