"""From cells to jobs: which cells still need a first look, and which races are still open."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path

from samestep import paths
from samestep.files import digest
from samestep.hardware.devices import Hardware
from samestep.network.networks import slug_of
from samestep.plan.cells import Cell, Program
from samestep.plan.selection import Machine, select_cells
from samestep.plan.settings import Settings
from samestep.plan.studies import select_study
from samestep.schema import Frozen
from samestep.store.entries import Entry, make_entry

# The default budget, in seconds: so much for each model and device, and so much more for each of its cells.
_FOR_A_RACE = {"full": 120, "quick": 12}
_FOR_A_CELL = {"full": 8, "quick": 7}
_FOR_A_STUDYS_RACE = 20  # at most, since it has no headline to decide


class Planned(Frozen):
    """A cell, with all that a job needs in order to measure it."""

    cell: Cell
    host: str
    hardware: Hardware | None  # None if the device is absent, and on a cluster, where jobs probe for themselves
    series: str = ""
    least_rounds: int = 1

    @cached_property
    def name(self) -> str:
        """Its wildcards, as a path."""
        cell = self.cell
        return f"{cell.runner}/{cell.problem.network.slug}/{cell.device}/{cell.recipe}"

    @property
    def race(self) -> str:
        cell = self.cell
        return f"{slug_of(cell.cut.model if cell.cut else cell.problem.network.name)}/{cell.device}"

    @property
    def log(self) -> Path:
        return paths.LOGS / f"{self.name}.log"

    @cached_property
    def needs(self) -> dict[str, str]:
        """What must be prepared: names, on which cells that share a thing agree, and which part of the cell each is."""
        problem, programs = self.cell.problem, {"program": self.cell.program, "pacer": self.cell.pacer}
        named = {_installation(program): part for part, program in programs.items() if program}
        return {f"reference-{problem.network.slug}-{problem.key[:8]}": "problem"} | named

    def entry(self, study: str, hardware: Hardware | None) -> Entry:
        return make_entry(self.cell, self.host, hardware, self.series, study, self.least_rounds)


class RacePlan(Frozen):
    """The cells of one model and device, and their share of the budget."""

    cells: tuple[str, ...]
    budget_s: float | None  # None: `rounds` is set, and takes as long as it takes
    spent_s: float = 0  # by earlier runs

    @property
    def left_s(self) -> float | None:
        return None if self.budget_s is None else self.budget_s - self.spent_s


class Plan(Frozen):
    """How one table is to be brought up to date. Cells are given by name."""

    settings: Settings
    study: str  # empty for the matrix
    redo: bool
    cells: tuple[str, ...]
    looks: tuple[str, ...]  # the cells that have had no first look
    look_s: float  # the most that one of those may spend on its visits
    races: dict[str, RacePlan]  # by model and device; only those that may still be open


def _installation(program: Program) -> str:
    environment, build = program.environment, program.setup.build
    source = program.source and program.source.model_dump(mode="json")
    built = build and (program.code, build.model_dump(), source, program.build_variables)
    name = program.folder.name if build or not environment else environment.name
    return f"{name}-{digest(environment and environment.key, built)[:8]}"


def table_path(study: str) -> Path:
    return paths.RESULTS / "studies" / f"{study}.csv" if study else paths.RESULTS / "matrix.csv"


def placed(cells: Iterable[Cell], machine: Machine) -> list[Planned]:
    found = machine.hardware or {}
    return [Planned(cell=cell, host=machine.label, hardware=found.get(cell.device)) for cell in cells]


def select_table(settings: Settings, machine: Machine, study: str) -> tuple[Settings, list[Planned]]:
    """Gives the settings that hold for a table, and its cells."""
    if not study:
        return settings, placed(select_cells(settings, machine), machine)
    settings, cells = select_study(study, settings, machine)
    return settings, placed(cells, machine)


def usual_budget_s(preset: str, cells: int, study: str = "") -> float:
    """Gives the default budget of one race."""
    for_the_race = min(_FOR_A_RACE[preset], _FOR_A_STUDYS_RACE) if study else _FOR_A_RACE[preset]
    return for_the_race + _FOR_A_CELL[preset] * cells


def _races(cells: Sequence[Planned]) -> dict[str, list[str]]:
    by_race: dict[str, list[str]] = {}
    for planned in cells:
        if planned.cell.program:
            by_race.setdefault(planned.race, []).append(planned.name)
    return by_race


def _usual_budgets_s(settings: Settings, study: str, cells: Sequence[Planned]) -> dict[str, float]:
    return {race: usual_budget_s(settings.preset, len(names), study) for race, names in _races(cells).items()}


def share_out(settings: Settings, study: str, cells: Sequence[Planned]) -> dict[str, RacePlan]:
    """Divides the cells that can run into races, and a table's budget among those."""
    usual, races = _usual_budgets_s(settings, study, cells), {}
    for race, names in _races(cells).items():
        budget_s: float | None
        if settings.budget is not None:
            budget_s = settings.budget * usual[race] / sum(usual.values())
        else:
            budget_s = None if settings.rounds else usual[race]
        races[race] = RacePlan(cells=tuple(names), budget_s=budget_s)
    return races


def budgets_of_tables(settings: Settings, machine: Machine, studies: Sequence[str]) -> dict[str, float]:
    """Divides a budget that was given among several tables, in proportion to their default ones."""
    if settings.budget is None:
        return {}
    usual = {}
    for study in studies:
        own, cells = select_table(settings, machine, study)
        usual[study] = sum(_usual_budgets_s(own, study, cells).values())
    return {study: settings.budget * seconds / (sum(usual.values()) or 1) for study, seconds in usual.items()}
