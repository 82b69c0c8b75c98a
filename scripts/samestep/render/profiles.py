"""Profiles as tables for the terminal."""

from collections.abc import Mapping, Sequence

from samestep.analyse.profiles import Change, LayerLine, Operation, Profile
from samestep.render.text import number

Line = Mapping[str, str]

MOST_ON_A_PAGE = 8
_MOST_OPERATIONS = 15
_LONGEST_NAME = 48


def as_text(lines: Sequence[Line]) -> str:
    """Sets lines as a table, with the first column to the left. Columns that are empty throughout are left out."""
    names = [name for name in lines[0] if any(line[name] for line in lines)]
    cells = [names, *([line[name] for name in names] for line in lines)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    aligns = ["<", *">" * (len(names) - 1)]
    rows = ([f"{cell:{align}{width}}" for cell, align, width in zip(x, aligns, widths, strict=True)] for x in cells)
    return "\n".join(f"  {'  '.join(row)}".rstrip() for row in rows)


def _us(value: float | None, sign: str = "") -> str:
    if value is None:
        return ""
    return f"{value:{sign},.{1 if abs(value) < 100 else 0}f}"


def _interval(low: float | None, high: float | None, sign: str = "") -> str:
    return "" if low is None else f"{_us(low, sign)} to {_us(high, sign)}"


def change_lines(changes: Sequence[Change], kind: str) -> list[Line]:
    return [
        {
            kind: change.name[:_LONGEST_NAME],
            "A µs": _us(change.a_us),
            "B µs": _us(change.b_us),
            "change": _us(change.change_us, "+"),
            "95% interval": _interval(change.change_low, change.change_high, "+"),
        }
        for change in changes
    ]


def changes_as_text(changes: Sequence[Change], kind: str) -> str:
    table = as_text(change_lines(changes[:_MOST_OPERATIONS], kind)) if changes else "  nothing could be joined"
    return f"By {kind}, the largest change first:\n{table}{_more(len(changes))}"


def _more(count: int) -> str:
    return f"\n  and {count - _MOST_OPERATIONS} more, which --json gives" if count > _MOST_OPERATIONS else ""


def layer_line(layer: LayerLine) -> Line:
    return {
        "layer": layer.layer,
        "µs": _us(layer.us),
        "95% interval": _interval(layer.us_low, layer.us_high),
        "GFLOP/s": number(layer.gflops),
        "of peak": "" if layer.peak_percent is None else f"{layer.peak_percent:.0f}%",
        "best other": f"{layer.best_other} {_us(layer.best_other_us)}" if layer.best_other else "",
        "µs to win": _us(layer.to_win_us),
    }


def operation_lines(operations: Sequence[Operation]) -> list[Line]:
    return [
        {"operation": x.operation[:_LONGEST_NAME], "µs": _us(x.us_per_step), "share": f"{x.percent:.0f}%"}
        for x in operations
    ]


def before_and_after(changes: Sequence[Change], kind: str = "operation") -> list[Line]:
    """Gives the few largest changes, for a page on which the sides have no letters."""
    renamed = {"A µs": "before, µs", "B µs": "after, µs"}
    lines = change_lines(changes[:MOST_ON_A_PAGE], kind)
    return [{renamed.get(name, name): cell for name, cell in line.items()} for line in lines]


def in_words(profile: Profile) -> str:
    parts = [f"{profile.runner} takes {_us(profile.step_us)} µs a step on {profile.model} and {profile.device}."]
    if profile.operations:
        lines = operation_lines(profile.operations[:_MOST_OPERATIONS])
        parts.append(f"By operation, from its own profiler:\n{as_text(lines)}{_more(len(profile.operations))}")
    else:
        parts.append("It has no profiler here, so there is no time by operation.")
    if profile.layers:
        parts.append(f"By layer, with the most to win first:\n{as_text(list(map(layer_line, profile.layers)))}")
    notes = [f"No time for {layer}: {why}" for layer, why in profile.left_out.items()]
    if not any(layer.best_other for layer in profile.layers):
        notes.append("The records have no other framework's layers on this machine; profile one, and they will.")
    return "\n\n".join([*parts, *(["\n".join(notes)] if notes else [])])
