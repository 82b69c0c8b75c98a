"""Finds what the records already hold of a table's cells, and so what is left to measure."""

import math
from collections.abc import Iterable, Sequence
from pathlib import Path

from samestep import limits, paths
from samestep.measure.requests import Entrant
from samestep.plan.settings import Settings
from samestep.plan.studies import read_study
from samestep.questions.fixed import FixedRounds
from samestep.questions.loop import Question
from samestep.questions.priorities import priorities_for
from samestep.questions.race import Race
from samestep.store.entries import Entry
from samestep.store.history import History
from samestep.store.latest import Heading
from samestep.store.log import Log
from samestep.store.moving import published_from_here
from samestep.workflow.planning import Plan, Planned, RacePlan, share_out
from samestep.workflow.state import chosen_contents


def question_of(settings: Settings, study: str, race: RacePlan, entrants: Sequence[Entrant]) -> Question:
    """Gives the question that a race's job asks."""
    budget_s = math.inf if race.budget_s is None else race.budget_s
    if settings.rounds:
        return FixedRounds(entrants, settings.rounds, budget_s)
    return Race(entrants, budget_s, priorities_for(read_study(study) if study else None, settings.preset))


def _by_recipe(headings: Iterable[Heading]) -> dict[tuple[str, str], list[Heading]]:
    found: dict[tuple[str, str], list[Heading]] = {}
    for heading in sorted(headings):
        if heading.series:
            found.setdefault((heading.host, heading.key.partition("-")[0]), []).append(heading)
    return found


def measurements_of(cells: Sequence[Planned], history: History) -> dict[str, list[Entry]]:
    """Reads each cell's series. It has one measurement for each kind of hardware that it ran on, the fullest first."""
    by_recipe, wanted = _by_recipe(history.everything), {}
    for planned in cells:
        headings = by_recipe.get((planned.host, planned.cell.recipe), ())
        wanted[planned.name] = {x.measurement: x for x in headings if x.series == planned.series}
    everything = [heading for headings in wanted.values() for heading in headings.values()]
    entries = {entry.measurement: entry for entry in history.entries(everything)}
    found = {}
    for name, measurements in wanted.items():
        begun = [entries[measurement] for measurement in measurements if entries[measurement].rounds]
        found[name] = sorted(begun, key=lambda entry: -len(entry.rounds))
    return found


def _with_latest_series(cells: Sequence[Planned], history: History) -> list[Planned]:
    """Gives each cell the last series that this folder measured under its key. Imported ones are never added to."""
    chosen, published = chosen_contents(), published_from_here()

    def is_own(heading: Heading) -> bool:
        file = Path(heading.file)
        return heading.content in chosen or file in published or file.is_relative_to(paths.RECORDS)

    by_recipe, resumed = _by_recipe(filter(is_own, history.headings)), []
    for planned in cells:
        headings = by_recipe.get((planned.host, planned.cell.recipe), [])
        if planned.hardware:
            headings = [heading for heading in headings if heading.key.endswith(planned.hardware.key)]
        if headings:
            planned = planned.model_copy(
                update={"series": headings[-1].series, "least_rounds": headings[-1].least_rounds}
            )
        resumed.append(planned)
    return resumed


def _can_go_on(planned: Planned, entry: Entry) -> bool:
    """Whether a measurement serves a cell. One whose training was cut does not, once `epochs` is given."""
    training = entry.rounds[0].training
    return planned.cell.may_cut_training or not (training and training.cut)


def resume(cells: Sequence[Planned], run: str) -> tuple[list[Planned], dict[str, Entry]]:
    """Gives each cell the series that it goes on with, or else a new one. Also gives the measurements so far."""
    history = History.read()
    cells = _with_latest_series(cells, history)
    found, resumed, so_far = measurements_of(cells, history), [], {}
    for planned in cells:
        entries = found[planned.name]
        if entries and _can_go_on(planned, entries[0]):
            so_far[planned.name] = entries[0]
            resumed.append(planned)
        else:
            resumed.append(planned.model_copy(update={"series": run, "least_rounds": 1}))
    return resumed, so_far


def make_plan(
    settings: Settings, study: str, cells: Sequence[Planned], so_far: dict[str, Entry], redo: bool = False
) -> Plan:
    """Plans a first look at each cell that has had none, and each race whose question is not answered."""
    by_name, log = {planned.name: planned for planned in cells}, Log()
    for entry in so_far.values():
        log.include(entry)

    def is_open(race: RacePlan) -> bool:
        new = [name for name in race.cells if name not in so_far]
        if new:
            return settings.rounds != 1
        entrants = []
        for planned in map(by_name.__getitem__, race.cells):
            entrants.append(Entrant(planned.cell, planned.entry(study, so_far[planned.name].hardware), planned.log))
        return question_of(settings, study, race, entrants).next(log) is not None

    def with_spending(race: RacePlan) -> RacePlan:
        rounds = (round_ for name in race.cells if name in so_far for round_ in so_far[name].rounds)
        return race.model_copy(update={"spent_s": sum(round_.spent_s for round_ in rounds)})

    return Plan(
        settings=settings,
        study=study,
        redo=redo,
        cells=tuple(by_name),
        looks=tuple(x.name for x in cells if x.cell.program and x.name not in so_far),
        look_s=limits.TIMEOUT.most if settings.budget is None else settings.budget / len(cells),
        races={name: with_spending(race) for name, race in share_out(settings, study, cells).items() if is_open(race)},
    )
