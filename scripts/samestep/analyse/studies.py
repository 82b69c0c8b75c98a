"""The analyses that turn a study's rows into its table. docs/studies.md describes the columns."""

import statistics
from collections.abc import Callable, Iterator, Sequence

from samestep.analyse import width
from samestep.analyse.pairs import Pair, pairs
from samestep.analyse.profiles import LayerLine, layer_costs, operations_of
from samestep.analyse.rows import Row, grouped
from samestep.analyse.timeline import timelines
from samestep.plan.studies import Analysis

Line = dict[str, object]

_SETTINGS = ("dataset", "batch", "threads", "precision", "shuffle")
_RESPECTS: dict[Analysis, tuple[str, ...]] = {
    "wrappers": ("wrapper",),
    "compile": ("compile",),
    "pairs": ("shuffle", "update", "fusion", "tuning", "precision"),
    "precision": ("precision",),
}


def settings_of(row: Row) -> Line:
    """The settings that a study may vary, besides the model and its width."""
    return {name: getattr(row.entry.conditions, name) for name in _SETTINGS}


def unvaried(rows: Sequence[Row]) -> set[str]:
    """Those of these settings that all rows share, and that so need no column."""
    return {name for name in _SETTINGS if len({getattr(row.entry.conditions, name) for row in rows}) < 2}


def pairs_of(analysis: Analysis, rows: Sequence[Row]) -> Iterator[Pair]:
    """The pairs that an analysis sets side by side."""
    return (pair for by in _RESPECTS.get(analysis, ()) for pair in pairs(rows) if pair.by == by)


def _which(row: Row) -> Line:
    conditions = row.entry.conditions
    cell: Line = {"runner": row.runner, "model": conditions.model, "hidden": conditions.hidden}
    return cell | {"device": row.entry.device} | settings_of(row)


def _microseconds(seconds: float | None) -> float | None:
    return None if seconds is None else 1e6 * seconds


def _saved_per_step(pair: Pair) -> float:
    return (pair.base.step_s or 0) - (pair.row.step_s or 0)


def _width(rows: Sequence[Row]) -> Iterator[Line]:
    everyone = width.series(rows)
    unshown = {"hidden"} if len({own[0].entry.conditions.model for own in everyone}) > 1 else {"hidden", "model"}
    for own in everyone:
        line: Line = {name: value for name, value in _which(own[0]).items() if name not in unshown}
        line["widths"] = len(own)
        if len(own) >= width.LEAST_WIDTHS:
            whole, widest, left_out = width.fit(own), own[-1], own[len(own) // 2]
            flop_per_unit = widest.entry.flop * widest.entry.conditions.batch / width.width_of(widest)
            predicted = width.fit([row for row in own if row is not left_out]).step_s(width.width_of(left_out))
            line |= {
                "overhead_us": _microseconds(whole.overhead_s),
                "sustained_gflops": flop_per_unit / whole.per_unit_s / 1e9 if whole.per_unit_s else None,
                "compute_bound_from": whole.break_even if whole.per_unit_s else None,
                "left_out_width": width.width_of(left_out),
                "left_out_error_percent": 100 * (predicted / (left_out.step_s or predicted) - 1),
            }
        yield line | {"flips": "; ".join(width.flips(own, everyone))}


def _wrappers(rows: Sequence[Row]) -> Iterator[Line]:
    for pair in pairs_of("wrappers", rows):
        yield _which(pair.row) | {
            "base": pair.base.runner,
            "step_us": _microseconds(pair.row.step_s),
            "base_step_us": _microseconds(pair.base.step_s),
            "over_base_us": _microseconds(-_saved_per_step(pair)),
            "verdict": pair.row.against(pair.base),
        }


def _cold_start(row: Row) -> float:
    """Start-up counts too, since some runners compile while they are set up."""
    return (row.first.startup_s or 0) + (row.first.check_s or 0) if row.first else 0


def compile_cost_s(pair: Pair) -> float:
    return _cold_start(pair.row) - _cold_start(pair.base)


def steps_to_repay(pair: Pair) -> int:
    """Gives the steps after which a compiled row that is faster has made up for its compiling."""
    return round(max(0, compile_cost_s(pair)) / (_saved_per_step(pair) or 1))


def _compile(rows: Sequence[Row]) -> Iterator[Line]:
    for pair in pairs_of("compile", rows):
        verdict = pair.row.against(pair.base)
        repaid = {"faster": steps_to_repay(pair), "slower": "never"}
        yield _which(pair.row) | {
            "base": pair.base.runner,
            "compile_s": compile_cost_s(pair),
            "speed_ratio": pair.row.over(pair.base),
            "verdict": verdict,
            "steps_to_repay": repaid.get(verdict, "not shown"),
        }


def new_size_s(row: Row) -> float | None:
    """Gives what a batch size costs a row the first time, beyond its step."""
    cold = row.first.shapes if row.first and row.speed else None
    return max(0, cold.first_pass_s / cold.sizes - cold.varying_step_s) if cold else None


def _shapes(rows: Sequence[Row]) -> Iterator[Line]:
    for row in rows:
        measured = [x.shapes for x in row.entry.rounds if x.shapes]
        if row.speed and row.first and (cold := row.first.shapes):
            yield _which(row) | {
                "sizes": cold.sizes,
                "new_size_ms": 1000 * (new_size_s(row) or 0),
                "varying_step_us": _microseconds(statistics.median(x.varying_step_s for x in measured)),
                "fixed_step_us": _microseconds(statistics.median(x.fixed_step_s for x in measured)),
                "time_ratio": statistics.median(x.varying_step_s / x.fixed_step_s for x in measured),
            }


def side_by_side(pair: Pair) -> Line:
    def setting(row: Row) -> str:
        conditions = row.entry.conditions
        order = "shuffled" if conditions.shuffle else "sequential"
        return {"shuffle": order, "precision": conditions.precision}.get(pair.by, row.runner)

    return _which(pair.row) | {
        "differs_in": pair.by,
        "against": setting(pair.base),
        "speed": pair.row.speed and pair.row.speed.value,
        "base_speed": pair.base.speed and pair.base.speed.value,
        "imgs_per_s": pair.row.as_clocked and pair.row.as_clocked.value,
        "base_imgs_per_s": pair.base.as_clocked and pair.base.as_clocked.value,
        "speed_ratio": pair.row.over(pair.base),
        "verdict": pair.row.against(pair.base),
        "test_acc": pair.row.training and pair.row.training.accuracy,
        "base_test_acc": pair.base.training and pair.base.training.accuracy,
    }


def _profile(rows: Sequence[Row]) -> Iterator[Line]:
    for row in (row for row in rows if row.speed):
        yield from (_which(row) | operation.model_dump() for operation in operations_of(row.entry))


def _history(rows: Sequence[Row]) -> Iterator[Line]:
    for point in (point for points in timelines(rows) for point in points):
        if speed := point.row.speed:
            figures = {"speed": speed.value, "speed_low": speed.low, "speed_high": speed.high}
            yield _which(point.row) | figures | {"step": point.mark}


def _layers(rows: Sequence[Row]) -> Iterator[Line]:
    contests = grouped((row for row in rows if row.speed), lambda row: row.contest)
    for cost in layer_costs(rows):
        row, figures = cost.row, LayerLine.of(cost, cost.row.peak_gflops)
        best = min(contests[row.contest], key=lambda x: x.step_s or 0)
        line = _which(row) | ({"model": cost.model, "layer": cost.layer} if cost.model else {})
        line |= {"over_bare_us": figures.us} | figures.model_dump(exclude={"layer", "us", "us_low", "us_high"})
        yield line | {
            "parity": row.parity and row.parity.score,
            "step_us": _microseconds(row.step_s),
            "best": best.runner,
            "times_best": best.over(row),
            "verdict": "best" if row is best else row.against(best),
        }


_ANALYSES: dict[Analysis, Callable[[Sequence[Row]], Iterator[Line]]] = {
    "width": _width,
    "wrappers": _wrappers,
    "compile": _compile,
    "shapes": _shapes,
    "pairs": lambda rows: map(side_by_side, pairs_of("pairs", rows)),
    "precision": lambda rows: map(side_by_side, pairs_of("precision", rows)),
    "profile": _profile,
    "history": _history,
    "layers": _layers,
}


def analyse_study(analysis: Analysis, rows: Sequence[Row]) -> list[Line]:
    """The analysis's lines, which are none if the rows hold nothing for it to compare."""
    dropped = unvaried(rows) - ({"precision", "shuffle"} if analysis in ("pairs", "precision") else set())
    return [{name: value for name, value in line.items() if name not in dropped} for line in _ANALYSES[analysis](rows)]
