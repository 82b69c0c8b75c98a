"""Each study's answer, in a few sentences, and the figure that shows it."""

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from samestep.analyse import width
from samestep.analyse.intervals import Estimate
from samestep.analyse.leaders import Frameworks, lead
from samestep.analyse.pairs import Pair
from samestep.analyse.profiles import MICRO, LayerCost, layer_costs, operations_of
from samestep.analyse.rows import Row, grouped
from samestep.analyse.studies import compile_cost_s, new_size_s, pairs_of, steps_to_repay
from samestep.analyse.timeline import timelines
from samestep.network.cuts import REST
from samestep.plan.studies import BARE, Analysis
from samestep.render import answer_figures, figures
from samestep.render.answer_figures import Point
from samestep.render.claims import leader_claim, ratio_in_words, ratio_of
from samestep.render.text import duration, listed, number, plural, runner_name, short_titles

_MOST_POINTS = 40
_MOST_CLAIMS = 4
_USUAL_WIDTH = 128
_NEXT_TO_NOTHING_S = 0.002  # for a new batch size
_TOPICS = {
    "shuffle": "Shuffling",
    "update": "Where the update runs",
    "fusion": "Fusing operations",
    "tuning": "Tuning",
    "precision": "The number format",
}


class Answer(NamedTuple):
    sentence: str
    draw: Callable[[], str] | None


class Case(NamedTuple):
    """A pair of rows, with the short title of its model."""

    pair: Pair
    model: str

    @property
    def ratio(self) -> Estimate:
        return self.pair.row.ratio(self.pair.base)

    @property
    def verdict(self) -> str:
        return self.pair.row.against(self.pair.base)

    @property
    def names(self) -> tuple[str, str]:
        """Its two sides, named by what tells them apart."""
        by, row, base = self.pair
        if by == "shuffle":
            return f"{runner_name(row)} without shuffling", f"{runner_name(base)} with it"
        if by == "precision":
            return f"{runner_name(row)} in {row.entry.conditions.precision}", base.entry.conditions.precision
        return runner_name(row), runner_name(base)

    @property
    def label(self) -> str:
        name, other = self.names
        against = "" if self.pair.by in ("shuffle", "precision") else f" against {other}"
        return f"{name}{against} on {self.model}"

    def __str__(self) -> str:
        return f"On {self.model}, {ratio_in_words(*self.names, self.ratio, self.pair.row.against(self.pair.base))}"


def cases_of(pairs: Sequence[Pair]) -> list[Case]:
    titles = short_titles([pair.base.entry.conditions for pair in pairs])
    in_words = (x.replace(", hidden ", " at width ").replace(", unshuffled", " without shuffling") for x in titles)
    return [Case(pair, title) for pair, title in zip(pairs, in_words, strict=True)]


def _by_ratio(cases: Sequence[Case], verdict: str) -> list[Case]:
    """Gives the cases with a verdict, and first the one that is furthest from 1."""
    return sorted(
        (case for case in cases if case.verdict == verdict), key=lambda case: -abs(math.log(case.ratio.value))
    )


def _drawing(points: Sequence[Point], axis: str) -> Callable[[], str] | None:
    return functools.partial(answer_figures.points, points, axis) if len(points) <= _MOST_POINTS else None


def _ratio_drawing(cases: Sequence[Case], frameworks: Frameworks) -> Callable[[], str] | None:
    points = [
        Point(x.label, x.ratio, ratio_of(x.pair.row, x.pair.base), frameworks.features(x.pair.row)) for x in cases
    ]
    return _drawing(points, answer_figures.RATIO)


def _repaid(pair: Pair) -> str:
    if not (steps := steps_to_repay(pair)):
        return "It is ahead from the first step."
    return f"That repays its {duration(compile_cost_s(pair))} of compiling after {number(steps, 2)} steps."


def _compile(cases: Sequence[Case], frameworks: Frameworks) -> Answer:
    by_framework = grouped(cases, lambda case: case.pair.row.entry.framework)
    best = {name: faster[0] for name, own in by_framework.items() if (faster := _by_ratio(own, "faster"))}
    others = [name for name in by_framework if name not in best]
    clauses = [f"pays in {listed(best)}"] if best else []
    clauses += [f"brings no clear gain in {listed(others, 'or')}"] if others else []
    said = [f"Compiling {', but '.join(clauses)}."]
    said += [f"{case}. {_repaid(case.pair)}" for case in best.values()]
    said += [f"It can also cost speed. {case}." for case in _by_ratio(cases, "slower")[:1]]
    return Answer(" ".join(said), _ratio_drawing(cases, frameworks))


def _pairs(cases: Sequence[Case], frameworks: Frameworks) -> Answer:
    said, unclear = [], []
    for respect, own in grouped(cases, lambda case: case.pair.by).items():
        decided = [*_by_ratio(own, "faster")[:1], *_by_ratio(own, "slower")[:1]]
        if largest := max(decided, key=lambda case: abs(math.log(case.ratio.value)), default=None):
            said.append(f"{_TOPICS[respect]} matters most in {largest.pair.row.entry.framework}. {largest}.")
        else:
            unclear.append(_TOPICS[respect].lower())
    if unclear:
        said.append(f"No clear difference comes from {listed(unclear, 'or')}.")
    return Answer(" ".join(said), _ratio_drawing(cases, frameworks))


def _precision(cases: Sequence[Case], frameworks: Frameworks) -> Answer:
    said = []
    for name, own in grouped(cases, lambda case: case.pair.row.entry.conditions.precision).items():
        faster, slower = _by_ratio(own, "faster"), _by_ratio(own, "slower")
        pays = f"pays in {len(faster)}" if faster else "clearly pays in none"
        costs = f" and costs speed in {len(slower)}" if slower else ""
        said.append(f"Of {plural(len(own), 'case')}, {name} {pays}{costs}.")
        said += [f"{case}." for case in (*faster[:1], *slower[:1])]
    trainings = [(case.pair.row.training, case.pair.base.training) for case in cases]
    if moves := [abs(own.accuracy - base.accuracy) for own, base in trainings if own and base]:
        said.append(f"Accuracy moves by {100 * max(moves):.2f} percentage points at most.")
    return Answer(" ".join(said), _ratio_drawing(cases, frameworks))


def _added_s(case: Case) -> Estimate:
    """Gives the time that a wrapper adds to a step."""
    base_s, (ratio, low, high) = case.pair.base.step_s or 0, case.ratio
    return Estimate(base_s / ratio - base_s, high and base_s / high - base_s, low and base_s / low - base_s)


def _adds(case: Case) -> str:
    amount = duration(_added_s(case).value) if case.verdict == "slower" else "no measurable time"
    return f"{amount} with {case.names[0]}"


def _wrappers(cases: Sequence[Case], frameworks: Frameworks) -> Answer:
    """Answers for the network with the longest step, where a wrapper has the most tensors to look after."""
    base = max(cases, key=lambda case: case.pair.base.step_s or 0).pair.base
    deepest = sorted((case for case in cases if case.pair.base is base), key=lambda case: case.ratio.value)
    said = [f"On {deepest[0].model}, a step of {runner_name(base)} takes {duration(base.step_s or 0)}."]
    for name, (worst, *others) in grouped(deepest, lambda case: case.pair.row.entry.framework).items():
        said.append(f"{name} adds {_adds(worst)}" + (f", and {_adds(others[-1])}." if others else "."))
    points = [
        Point(
            f"{x.names[0]} on {x.model}",
            _added_s(x).times(MICRO),
            duration(_added_s(x).value),
            frameworks.features(x.pair.row),
        )
        for x in cases
    ]
    return Answer(" ".join(said), _drawing(points, "microseconds added to a step; the lines are 99% intervals"))


def _shapes(rows: Sequence[Row], frameworks: Frameworks) -> Answer | None:
    costs = sorted(((row, cost) for row in rows if (cost := new_size_s(row)) is not None), key=lambda pair: -pair[1])
    if not costs:
        return None
    model = costs[0][0].entry.conditions.model
    own = [(runner_name(row), cost) for row, cost in costs if row.entry.conditions.model == model]
    paying = [f"{name} {duration(cost)}" for name, cost in own if cost > _NEXT_TO_NOTHING_S]
    free = [name for name, cost in own if cost <= _NEXT_TO_NOTHING_S]
    parts = [listed(paying)] if paying else []
    parts += [f"{listed(free)} next to nothing"] if free else []
    points = [
        Point(
            f"{runner_name(row)} on {row.entry.conditions.model}",
            Estimate(cost),
            duration(cost),
            frameworks.features(row),
        )
        for row, cost in costs
    ]
    sentence = f"On {model}, each new batch size costs {', but '.join(parts)}."
    return Answer(sentence, _drawing(points, "seconds for a batch size not seen before"))


def _leaders_by_width(rows: Sequence[Row], frameworks: Frameworks) -> str:
    """Says who is fastest at each width. Widths at which that is not decided are left out."""
    contests = grouped(sorted(rows, key=width.width_of), lambda row: row.contest).values()
    leads = [found for contest in contests if (found := lead(contest, frameworks)) and found.next_best]
    decided = [found.row for found in leads if not (found.undecided or found.same)]
    said: list[str] = []
    for name, run in itertools.groupby(decided, frameworks.base):
        widths = [f"{width.width_of(row):,}" for row in run]
        where = f"at {'widths' if widths[1:] else 'a width'} of {listed(widths)}"
        said.append(f"{name} {where}" if said else f"{name} is fastest {where}")
    return f"{', and '.join(said)}." if said else ""


def _width(rows: Sequence[Row], frameworks: Frameworks) -> Answer | None:
    series = [own for own in width.series(rows) if len(own) >= width.LEAST_WIDTHS]
    series = [own for own in series if not own[0].entry.reference_line] or series
    fits = [(runner_name(own[0]), fit) for own in series if (fit := width.fit(own)).per_unit_s]
    if not fits:
        return None
    fits.sort(key=lambda pair: pair[1].break_even)
    shares = sorted(fit.overhead_s / fit.step_s(_USUAL_WIDTH) for _, fit in fits)
    share = " to ".join(dict.fromkeys(f"{share:.0%}" for share in (shares[0], shares[-1])))
    measured, break_evens = [row for row in rows if row.speed], (f"{fit.break_even:,} in {x}" for x, fit in fits)
    said = [
        f"Arithmetic outweighs overhead from a width of {listed(break_evens)}.",
        f"At the usual width of {_USUAL_WIDTH}, overhead is {share} of a step.",
        _leaders_by_width(measured, frameworks),
    ]
    return Answer(" ".join(filter(None, said)), functools.partial(figures.step_time_by_width, measured))


def _layer_name(cost: LayerCost) -> str:
    return f"{cost.layer} of {cost.model}" if cost.model else cost.layer


def _share_to_win(cost: LayerCost, rows: Sequence[Row]) -> float:
    """Gives what a layer could save, as a share of its model's whole step."""
    own = (row for row in rows if row.runner == cost.row.runner and row.entry.cut and row.entry.cut.last)
    whole = next((row for row in own if row.entry.cut and row.entry.cut.model == cost.model), cost.row)
    return cost.to_win_s() / (whole.step_s or cost.row.step_s or 1)


def _next_kernel(rows: Sequence[Row], frameworks: Frameworks) -> Answer | None:
    """Names each runner's layer with the most to win, and gives the times for the featured one, or else the worst."""
    costs = [cost for cost in layer_costs(rows) if cost.rival and not cost.layer.startswith((REST, BARE))]
    costs.sort(key=lambda cost: (not frameworks.features(cost.row), -_share_to_win(cost, rows)))
    worst = [own[0] for own in grouped(costs, lambda cost: cost.row.runner).values() if own[0].to_win_s()]
    if not worst:
        return _costliest_operation(rows, frameworks)
    first, *others = worst
    assert first.rival
    rival_s = first.rival.time.seconds
    needs = f"needs {duration(rival_s)}" if rival_s > 0 else "needs no time that shows"
    said = [
        f"In {first.row.runner}, start with {_layer_name(first)}. It takes {duration(first.time.seconds)} a step, "
        f"where {first.rival.row.runner} {needs}."
    ]
    by_layer = grouped(others, _layer_name)
    if alike := by_layer.pop(_layer_name(first), None):
        said.append(f"The same layer comes first in {listed(cost.row.runner for cost in alike)}.")
    for layer, own in by_layer.items():
        said.append(f"In {listed(cost.row.runner for cost in own)}, it is {layer}.")
    if wrong := sorted({row.runner for row in rows if row.entry.status == "wrong"}):
        said.append(f"Some layers are wrong in {listed(wrong)}, and so were not timed.")
    shares = {(_layer_name(cost), cost.row.runner): _share_to_win(cost, rows) for cost in costs}
    return Answer(" ".join(said), functools.partial(answer_figures.layers, shares))


def _costliest_operation(rows: Sequence[Row], frameworks: Frameworks) -> Answer | None:
    """Answers from the profilers alone, where no other framework has the same layers to compare with."""
    costliest = [(row, operations[0]) for row in rows if (operations := operations_of(row.entry))]
    if not costliest:
        return None
    row, operation = max(costliest, key=lambda pair: (frameworks.features(pair[0]), pair[1].percent))
    share = f"{operation.percent:.0f}% of its step on {row.entry.conditions.model}"
    return Answer(f"In {row.runner}, start with {operation.operation}, which takes {share}.", None)


def _history(rows: Sequence[Row]) -> Answer | None:
    found = sorted((x for x in timelines(rows) if len(x) > 1), key=lambda x: max(p.row.entry.date for p in x))
    said = []
    for points in found[-_MOST_CLAIMS:]:
        entry = points[0].row.entry
        marks = [f"{'became ' + x.mark if x.step else 'went wrong'} at {x.row.entry.at}" for x in points if x.mark]
        over = f"From {entry.at} to {points[-1].row.entry.at}, {entry.runner} on {entry.conditions.model}"
        said.append(f"{over} {listed(marks) if marks else 'shows no change beyond noise'}.")
    draw = functools.partial(figures.speed_by_revision, [point.row for point in found[-1]]) if found else None
    return Answer(" ".join(said), draw) if found else None


def _leaders(rows: Sequence[Row], frameworks: Frameworks) -> Answer:
    """Answers a study that has no analysis."""
    contests = list(grouped(rows, lambda row: row.contest).values())
    titles = short_titles([own[0].entry.conditions for own in contests])
    claims = [leader_claim(own, frameworks) for own in contests[:_MOST_CLAIMS]]
    said = [f"On {title}: {x.verdict}. {x.figures}" for title, x in zip(titles, claims, strict=False)]
    columns = dict(zip(titles, contests[:_MOST_CLAIMS], strict=False))
    draw = functools.partial(answer_figures.leaders, columns, frameworks)
    return Answer(" ".join(said), draw if any(row.speed for row in rows) else None)


_FROM_PAIRS = {"wrappers": _wrappers, "compile": _compile, "pairs": _pairs, "precision": _precision}


def answer(analysis: Analysis | None, rows: Sequence[Row], frameworks: Frameworks) -> Answer:
    """Answers a study from its rows of one host and processor."""
    if not analysis:
        return _leaders(rows, frameworks)
    found = None
    if cases := cases_of(list(pairs_of(analysis, rows))):
        found = _FROM_PAIRS[analysis](cases, frameworks)
    elif analysis == "width":
        found = _width(rows, frameworks)
    elif analysis == "shapes":
        found = _shapes(rows, frameworks)
    elif analysis in ("layers", "profile"):
        found = _next_kernel(rows, frameworks)
    elif analysis == "history":
        found = _history(rows)
    return found or Answer("The rows that were measured are too few to say.", None)
