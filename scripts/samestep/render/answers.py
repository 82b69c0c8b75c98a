"""Each study's answer, as a sentence and the figure from which it follows."""

import functools
from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple, cast

from samestep.analyse.intervals import Estimate
from samestep.analyse.leaders import Frameworks
from samestep.analyse.pairs import Pair
from samestep.analyse.profiles import MICRO, LayerCost, layer_costs, operations_of
from samestep.analyse.rows import Row, grouped
from samestep.analyse.studies import Line, analyse_study, pairs_of
from samestep.analyse.timeline import timelines
from samestep.plan.studies import Analysis
from samestep.render import answer_figures, figures
from samestep.render.answer_figures import Point
from samestep.render.claims import leader_claim, ratio_of
from samestep.render.text import listed, number, plural, runner_name, short_titles

_MOST_POINTS = 40
_MOST_CLAIMS = 4


class Answer(NamedTuple):
    sentence: str
    draw: Callable[[], str] | None


def _span(points: Sequence[Point]) -> str:
    low, high = (pick(points, key=lambda point: point.value.value) for pick in (min, max))
    if low is high:
        return f"{low.shown} for {low.label}"
    return f"from {low.shown} for {low.label} to {high.shown} for {high.label}"


def _from_points(opening: str, points: Sequence[Point], axis: str, frameworks: Frameworks) -> Answer | None:
    """`opening` leads up to the range of the points' values."""
    if not points:
        return None
    own = [point for point in points if point.featured]
    featured = f" In {frameworks.featured}: {_span(own)}." if 0 < len(own) < len(points) else ""
    draw = functools.partial(answer_figures.points, points, axis) if len(points) <= _MOST_POINTS else None
    return Answer(f"{opening} {_span(points)}.{featured}", draw)


def _pair_label(pair: Pair, model: str) -> str:
    conditions = pair.row.entry.conditions
    differs = {"shuffle": "unshuffled", "precision": f"in {conditions.precision}"}.get(pair.by)
    if differs:
        model = model.replace(f", {differs.removeprefix('in ')}", "")
    return f"{runner_name(pair.row)} {differs or f'over {pair.base.runner}'} on {model}"


def _ratios(analysis: Analysis, rows: Sequence[Row], frameworks: Frameworks) -> Answer | None:
    found = list(pairs_of(analysis, rows))
    models = short_titles([pair.row.entry.conditions for pair in found])
    points = [
        Point(_pair_label(x, model), x.row.ratio(x.base), ratio_of(x.row, x.base), frameworks.features(x.row))
        for x, model in zip(found, models, strict=True)
    ]
    counts = Counter(pair.row.against(pair.base) for pair in found)
    if not counts:
        return None
    verdicts = listed(f"{verdict} in {count}" for verdict, count in counts.most_common())
    what = {"wrappers": "the wrapper", "compile": "the compiled row", "precision": "the narrow format"}
    opening = f"Of {plural(len(found), 'pair')}, {what.get(analysis, 'the variant')} is {verdicts}:"
    answer = _from_points(opening, points, answer_figures.RATIO, frameworks)
    lines = analyse_study(analysis, rows)
    if answer and (steps := sorted(x for line in lines if isinstance(x := line.get("steps_to_repay"), int))):
        after = " to ".join(dict.fromkeys(number(x, 2) for x in (steps[0], steps[-1])))
        return answer._replace(sentence=f"{answer.sentence} Where it wins, it has paid after {after} steps.")
    scored = [(x.row.training, x.base.training) for x in found if analysis == "precision"]
    if answer and (moves := [abs(own.accuracy - base.accuracy) for own, base in scored if own and base]):
        return answer._replace(sentence=f"{answer.sentence} Accuracy moves by {100 * max(moves):.2f} points at most.")
    return answer


def _points(lines: Sequence[Line], column: str, unit: str, featured: set[str]) -> list[Point]:
    def label(line: Line) -> str:
        return f"{line['runner']} on {line['model']}" if "model" in line else str(line["runner"])

    values = ((line, cast(float, line[column])) for line in lines if line.get(column) is not None)
    return [Point(label(x), Estimate(value), number(value, 2) + unit, x["runner"] in featured) for x, value in values]


def _column(analysis: Analysis, rows: Sequence[Row], frameworks: Frameworks) -> Answer | None:
    """For the studies whose answer is the range of one column."""
    lines, featured = analyse_study(analysis, rows), {row.runner for row in rows if frameworks.features(row)}
    if analysis == "shapes":
        points = _points(lines, "new_size_ms", " ms", featured)
        return _from_points("A batch size not seen before costs", points, "milliseconds for a new size", frameworks)
    points = _points(lines, "compute_bound_from", "", featured)
    axis = "the width at which arithmetic takes as long as the overhead"
    flips = plural(sum(str(line["flips"]).count("overtakes") for line in lines), "change")
    opening = f"The order shows {flips} beyond noise, and arithmetic catches up with overhead at widths"
    return _from_points(opening, points, axis, frameworks)


def _layer_name(cost: LayerCost) -> str:
    return f"{cost.layer} of {cost.model}" if cost.model else cost.layer


def _share_to_win(cost: LayerCost, rows: Sequence[Row]) -> float:
    """Gives what a layer could save, as a share of its model's whole step."""
    own = (row for row in rows if row.runner == cost.row.runner and row.entry.cut and row.entry.cut.last)
    whole = next((row for row in own if row.entry.cut and row.entry.cut.model == cost.model), cost.row)
    return cost.to_win_s() / (whole.step_s or cost.row.step_s or 1)


def _next_kernel(rows: Sequence[Row], frameworks: Frameworks) -> Answer | None:
    """Says in which layer the featured framework has most to win, or else the framework that has most to win."""
    costs = [cost for cost in layer_costs(rows) if cost.rival]
    if not costs:
        return _costliest_operation(rows, frameworks)
    own = [cost for cost in costs if frameworks.features(cost.row)]
    cost = max(own or costs, key=lambda x: _share_to_win(x, rows))
    assert cost.rival
    sentence = (
        f"{cost.row.runner} has most to win in {_layer_name(cost)}, which takes it "
        f"{number(MICRO * cost.time.seconds)} µs a step, and {cost.rival.row.runner} "
        f"{number(MICRO * max(0, cost.rival.time.seconds))} µs."
    )
    if wrong := sorted({row.runner for row in rows if row.entry.status == "wrong"}):
        sentence += f" Some layers are wrong, and so not timed, in {listed(wrong)}."
    shares = {(_layer_name(x), x.row.runner): _share_to_win(x, rows) for x in costs}
    return Answer(sentence, functools.partial(answer_figures.layers, shares))


def _costliest_operation(rows: Sequence[Row], frameworks: Frameworks) -> Answer | None:
    """Answers from the profilers alone, where no other framework has the same layers to compare with."""
    costliest = [(row, operations[0]) for row in rows if (operations := operations_of(row.entry))]
    if not costliest:
        return None
    row, operation = max(costliest, key=lambda pair: (frameworks.features(pair[0]), pair[1].percent))
    share = f"{operation.percent:.0f}% of its step on {row.entry.conditions.model}"
    return Answer(f"{row.runner} spends {share} in {operation.operation}.", None)


def _history(rows: Sequence[Row]) -> Answer | None:
    found = sorted((x for x in timelines(rows) if len(x) > 1), key=lambda x: max(p.row.entry.date for p in x))
    said = []
    for points in found[-_MOST_CLAIMS:]:
        entry, marks = points[0].row.entry, [f"{x.mark} at {x.row.entry.at}" for x in points if x.mark]
        over = f"{entry.runner} on {entry.conditions.model}, from {entry.at} to {points[-1].row.entry.at}"
        said.append(f"{over}: {listed(marks) if marks else 'no step beyond noise'}.")
    draw = functools.partial(figures.speed_by_revision, [point.row for point in found[-1]]) if found else None
    return Answer(" ".join(said), draw) if found else None


def _leaders(rows: Sequence[Row], frameworks: Frameworks) -> Answer:
    """For a study with no analysis, or nothing to analyse."""
    contests = list(grouped(rows, lambda row: row.contest).values())
    titles = short_titles([own[0].entry.conditions for own in contests])
    claims = [leader_claim(own, frameworks) for own in contests[:_MOST_CLAIMS]]
    said = [f"On {title}: {x.verdict}: {x.figures}." for title, x in zip(titles, claims, strict=False)]
    columns = dict(zip(titles, contests[:_MOST_CLAIMS], strict=False))
    draw = functools.partial(answer_figures.leaders, columns, frameworks)
    return Answer(" ".join(said), draw if any(row.speed for row in rows) else None)


def answer(analysis: Analysis | None, rows: Sequence[Row], frameworks: Frameworks) -> Answer:
    """The answer from a study's rows of one host and processor."""
    found = None
    match analysis:
        case "wrappers" | "compile" | "pairs" | "precision":
            found = _ratios(analysis, rows, frameworks)
        case "width" | "shapes":
            found = _column(analysis, rows, frameworks)
        case "layers" | "profile":
            found = _next_kernel(rows, frameworks)
        case "history":
            found = _history(rows)
    return found or _leaders(rows, frameworks)
