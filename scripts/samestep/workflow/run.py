"""A run: a plan made once, in a folder that every job reads.

Snakemake's outputs are only marks that a job has ended. Results lie under their keys, where nothing needs to be
forgotten when a setting changes, and trouble lies in the run's folder, so that the next run tries again.
"""

import shutil
import tempfile
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path

from samestep import paths
from samestep.files import digest, write_atomically
from samestep.plan.cells import Cell, Outcome, Program
from samestep.plan.selection import Machine
from samestep.plan.settings import Settings
from samestep.schema import Frozen
from samestep.store.rounds import Shelf, shelves

RUNS = Path(".snakemake", "samestep")


class Plan(Frozen):
    settings: Settings
    machine: Machine
    study: str  # empty for the matrix
    cell_count: int
    preparations: dict[str, tuple[int, str]]  # by name: a cell that needs it, and which of its parts it is
    rounds: tuple[tuple[int, int], ...]  # in the order of measuring: a cell, and the round's number

    @property
    def table(self) -> Path:
        return table_path(self.study)


def table_path(study: str) -> Path:
    return paths.RESULTS / "studies" / f"{study}.csv" if study else paths.RESULTS / "matrix.csv"


def _installation(program: Program) -> str:
    environment, build = program.environment, program.setup.build
    built = build and (program.code, build.model_dump(), program.source and program.source.model_dump(mode="json"))
    name = program.folder.name if build or not environment else environment.name
    return f"{name}-{digest(environment and environment.key, built)[:8]}"


def needs(cell: Cell) -> dict[str, str]:
    """What must be prepared for a cell: each part's name, which cells that share it agree on."""
    programs = {"program": cell.program, "pacer": cell.pacer}
    named = {part: _installation(program) for part, program in programs.items() if program}
    return {"problem": f"reference-{cell.problem.network.name}-{cell.problem.key[:8]}"} | named


def shelf_of(cell: Cell, machine: Machine) -> Shelf | None:
    """Where the cell's rounds lie. On a cluster, that is with the hardware that has measured most of them."""
    if machine.hardware is None:
        return next(iter(shelves(cell.recipe)), None)
    return Shelf(cell.recipe, machine.hardware[cell.device]) if cell.device in machine.hardware else None


def make_plan(
    settings: Settings,
    machine: Machine,
    cells: Sequence[Cell],
    study: str = "",
    at_least: Mapping[str, int] | None = None,
) -> Plan:
    """Plans the rounds that are missing, interleaved: every cell's first, then every cell's second.

    `at_least` gives, by recipe, a count of rounds that may exceed the setting.
    """
    rounds = []
    preparations: dict[str, tuple[int, str]] = {}
    for index, cell in enumerate(cells):
        if not cell.program:
            continue
        shelf = shelf_of(cell, machine)
        count = max(settings.round_count, (at_least or {}).get(cell.recipe, 0))
        if missing := shelf.missing(count) if shelf else list(range(count)):
            rounds += [(index, number) for number in missing]
            preparations |= {name: (index, part) for part, name in needs(cell).items()}
    rounds.sort(key=lambda job: job[::-1])
    return Plan(
        settings=settings,
        machine=machine,
        study=study,
        cell_count=len(cells),
        preparations=preparations,
        rounds=tuple(rounds),
    )


class Run:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    @classmethod
    def create(cls, plan: Plan, cells: Sequence[Cell]) -> "Run":
        RUNS.mkdir(parents=True, exist_ok=True)
        folder = RUNS / Path(tempfile.mkdtemp(prefix="run-", dir=RUNS)).name
        (folder / "cells").mkdir()
        for index, cell in enumerate(cells):  # one file each, so that a job reads only its own
            (folder / "cells" / f"{index}.json").write_text(cell.model_dump_json(exclude_defaults=True), "utf-8")
        write_atomically(folder / "plan.json", plan.model_dump_json(exclude_unset=True))
        return cls(folder)

    @cached_property
    def plan(self) -> Plan:
        return Plan.model_validate_json((self.folder / "plan.json").read_bytes())

    def cell(self, index: int) -> Cell:
        return Cell.model_validate_json((self.folder / "cells" / f"{index}.json").read_bytes())

    def cells(self) -> list[Cell]:
        return [self.cell(index) for index in range(self.plan.cell_count)]

    def note_trouble(self, name: str, outcome: Outcome) -> None:
        """`name` is a preparation's, or a cell's recipe."""
        write_atomically(self.folder / "trouble" / f"{name}.json", outcome.model_dump_json())

    def trouble(self, cell: Cell) -> Outcome | None:
        files = (self.folder / "trouble" / f"{name}.json" for name in (*needs(cell).values(), cell.recipe))
        return next((Outcome.model_validate_json(path.read_bytes()) for path in files if path.exists()), None)

    def remove(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)
