"""From cells to jobs: where each cell's rounds lie, and which of them are still to measure."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

from samestep import paths
from samestep.errors import UserError
from samestep.files import digest
from samestep.hardware.devices import Hardware
from samestep.plan.cells import Cell, Program
from samestep.plan.selection import Machine, select_cells
from samestep.plan.settings import Settings
from samestep.plan.studies import read_study, select_study
from samestep.schema import Frozen
from samestep.store.attempts import Attempts, Series, place_of

REDO = "SAMESTEP_REDO"  # carries a `Redo` from `samestep redo` to the Snakefile

_COSTLY_FLOP = 2e9  # a step


class Redo(Frozen):
    """Which cells to measure afresh, and under which settings."""

    settings: Settings
    study: str = ""
    runner: str | None = None
    model: str | None = None
    device: str | None = None
    only_busy: bool = False


class Order(Frozen):
    """All that a job needs in order to measure a round of one cell."""

    cell: Cell
    host: str
    study: str
    hardware: Hardware | None  # None if the device is absent, and on a cluster, where jobs probe for themselves
    timeout: float
    adaptive: bool
    series: Series = Series()

    @cached_property
    def folder(self) -> Path:
        cell, machine = self.cell, self.hardware.key if self.hardware else digest(self.host)
        return paths.ROUNDS / cell.runner / cell.problem.network.name / cell.device / f"{cell.recipe}-{machine}"

    @property
    def costly(self) -> bool:
        return self.cell.problem.network.flop * self.cell.problem.batch > _COSTLY_FLOP and self.cell.device == "cpu"

    def for_rounds(self, settings: Settings) -> Settings:
        """The settings that decide the cell's number of rounds. Long steps get as few as the quick preset gives."""
        return settings.model_copy(update={"preset": "quick"}) if self.costly else settings

    @cached_property
    def needs(self) -> dict[str, str]:
        """What must be prepared: names, on which cells that share a thing agree, and which part of the cell each is."""
        problem, programs = self.cell.problem, {"program": self.cell.program, "pacer": self.cell.pacer}
        named = {_installation(program): part for part, program in programs.items() if program}
        return {f"reference-{problem.network.name}-{problem.key[:8]}": "problem"} | named


class Plan(Frozen):
    """How one table is to be brought up to date."""

    settings: Settings
    study: str  # empty for the matrix
    redo: bool
    folders: tuple[Path, ...]  # one for each cell
    jobs: tuple[Path, ...]  # their outputs, in the order of measuring
    preparations: dict[str, Path]  # by name, a cell that needs it
    settles_steps: bool = False  # whether a history's revisions get more rounds where a step is undecided

    @property
    def is_reviewed(self) -> bool:
        return self.settles_steps or self.settings.rounds is None or bool(self.settings.busy_repeats)


def _installation(program: Program) -> str:
    environment, build = program.environment, program.setup.build
    built = build and (program.code, build.model_dump(), program.source and program.source.model_dump(mode="json"))
    name = program.folder.name if build or not environment else environment.name
    return f"{name}-{digest(environment and environment.key, built)[:8]}"


def table_path(study: str) -> Path:
    return paths.RESULTS / "studies" / f"{study}.csv" if study else paths.RESULTS / "matrix.csv"


def _cells_to_redo(redo: Redo, machine: Machine) -> tuple[Settings, list[Cell]]:
    if not redo.study:
        return redo.settings, select_cells(redo.settings, machine)
    settings, cells = select_study(redo.study, redo.settings, machine)
    own = select_study(redo.study, settings.replace(runners=redo.runner), machine)[1] if redo.runner else cells
    named = {(cell.runner, cell.at) for cell in own}
    chosen = [
        cell
        for cell in cells
        if (cell.runner, cell.at) in named
        and redo.model in (None, cell.problem.network.name)
        and redo.device in (None, cell.device)
    ]
    if not chosen:
        labels = ", ".join(dict.fromkeys(cell.label for cell in cells))
        raise UserError(f"that selects no cell of the study {redo.study}, which has: {labels}")
    return settings, chosen


def make_orders(
    settings: Settings, machine: Machine, study: str = "", redo: Redo | None = None
) -> tuple[Settings, list[Order]]:
    """The settings that hold for a table, and an order for each of its cells, or for those to redo."""
    adaptive = settings.rounds is None and (not study or read_study(study).analysis == "history")
    if redo:
        settings, cells = _cells_to_redo(redo, machine)
    elif study:
        settings, cells = select_study(study, settings, machine)
    else:
        cells = select_cells(settings, machine)
    shared = {"host": machine.label, "study": study, "timeout": settings.timeout, "adaptive": adaptive}
    found = machine.hardware or {}
    return settings, [Order(cell=cell, hardware=found.get(cell.device), **shared) for cell in cells]


def interleaved(jobs: Sequence[Path]) -> tuple[Path, ...]:
    """Every cell's first round, then every cell's second, so that a slow spell of the host falls on all alike."""
    return tuple(sorted(jobs, key=lambda path: place_of(path.stem)[0]))


def make_plan(
    settings: Settings, orders: Sequence[Order], study: str = "", redo: Redo | None = None
) -> tuple[Plan, list[Order]]:
    """Plans the rounds that are missing or to be redone, and tells each order which series they join."""
    jobs: list[Path] = []
    planned: list[Order] = []
    preparations: dict[str, Path] = {}
    for order in orders:
        attempts, count = Attempts(order.folder), order.for_rounds(settings).round_count
        series = attempts.new_series(count) if redo and not redo.only_busy else attempts.standing
        numbers = attempts.missing(series, count) if order.cell.program else []
        if redo and redo.only_busy:
            numbers += [x.number for x in attempts.rounds(series) if x.disturbance.too_busy]
        jobs += map(attempts.next_path, numbers)
        preparations |= dict.fromkeys(order.needs if order.cell.program else (), order.folder)
        planned.append(order.model_copy(update={"series": series}))
    folders = tuple(order.folder for order in orders)
    plan = Plan(
        settings=settings,
        study=study,
        redo=bool(redo),
        folders=folders,
        jobs=interleaved(jobs),
        preparations=preparations,
        settles_steps=bool(study) and any(order.adaptive for order in orders),
    )
    return plan, planned
