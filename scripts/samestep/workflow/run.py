"""A run: the folder in which one invocation of Snakemake leaves its plans for the jobs to read."""

import contextlib
import fcntl
import os
import shutil
from collections.abc import Iterable
from pathlib import Path

from filelock import FileLock

from samestep import paths
from samestep.errors import UserError
from samestep.files import write_atomically
from samestep.plan.cells import Outcome
from samestep.plan.settings import Settings
from samestep.store.log import new_name
from samestep.workflow.planning import Plan, Planned

VARIABLE = "SAMESTEP_RUN"  # names the folder, also to a cluster's jobs
_RUNS = paths.STATE / "runs"
_IN_USE = "in-use"


def table_name(study: str) -> str:
    return f"study-{study}" if study else "matrix"


def _remove_killed_runs() -> None:
    for folder in _RUNS.glob("*/"):
        with contextlib.suppress(OSError):
            with (folder / _IN_USE).open("a") as mark:
                fcntl.flock(mark, fcntl.LOCK_EX | fcntl.LOCK_NB)
            shutil.rmtree(folder)


class Run:
    def __init__(self, folder: Path) -> None:
        self.folder, self.name = folder, folder.name
        self._in_use: int | None = None

    @classmethod
    def start(cls) -> "Run":
        """Makes a new run, which other runs leave alone for as long as this process lives."""
        run = cls(_RUNS / new_name())
        _RUNS.mkdir(parents=True, exist_ok=True)
        with FileLock(_RUNS.with_suffix(".lock")):
            _remove_killed_runs()
            run.folder.mkdir()
            run._in_use = os.open(run.folder / _IN_USE, os.O_CREAT | os.O_WRONLY)
            fcntl.flock(run._in_use, fcntl.LOCK_EX)
        return run

    @classmethod
    def current(cls) -> "Run":
        return cls(Path(os.environ[VARIABLE]))

    def remove(self) -> None:
        if self._in_use is not None:  # a Windows drive removes no file that is open
            os.close(self._in_use)
        shutil.rmtree(self.folder, ignore_errors=True)

    def built(self, name: str) -> Path:
        """Gives the output of the job that prepares a thing. The next two do so for a first look and a race."""
        return self.folder / "built" / f"{name}.json"

    def looked(self, cell: str) -> Path:
        return self.folder / "looked" / f"{cell}.txt"

    def raced(self, study: str, race: str) -> Path:
        return self.folder / "raced" / table_name(study) / f"{race}.txt"

    def written(self, study: str) -> Path:
        return self.folder / f"{table_name(study)}.written"

    def plan_path(self, table: str) -> Path:
        return self.folder / "plans" / f"{table}.json"

    def _cell_path(self, name: str) -> Path:
        return self.folder / "cells" / f"{name.replace('/', '.')}.json"

    def cell(self, name: str) -> Planned:
        if not (path := self._cell_path(name)).exists():
            raise UserError(f"no selected cell is called {name}; name a table as the target, and not a job's output")
        return Planned.model_validate_json(path.read_bytes())

    def write_plan(self, plan: Plan, cells: Iterable[Planned]) -> None:
        """Writes a plan, and a file for each cell and each thing to prepare, so that a job reads only its own."""
        for folder in ("cells", "needs"):
            (self.folder / folder).mkdir(exist_ok=True)
        for planned in cells:
            self._cell_path(planned.name).write_text(planned.model_dump_json(), "utf-8")
            for name in planned.needs:
                (self.folder / "needs" / name).write_text(planned.name, "utf-8")
        write_atomically(self.plan_path(table_name(plan.study)), plan.model_dump_json(exclude_unset=True))

    def plan(self, table: str) -> Plan | None:
        """Reads a table's plan, unless the table was found to be up to date."""
        path = self.plan_path(table)
        return Plan.model_validate_json(path.read_bytes()) if path.exists() else None

    def plans(self) -> list[Plan]:
        return [Plan.model_validate_json(path.read_bytes()) for path in sorted(self.folder.glob("plans/*.json"))]

    @property
    def settings_path(self) -> Path:
        return self.folder / "settings.json"

    def write_settings(self, settings: Settings) -> None:
        write_atomically(self.settings_path, settings.model_dump_json(exclude_unset=True))

    def settings(self) -> Settings:
        return Settings.model_validate_json(self.settings_path.read_bytes())

    def cell_that_needs(self, name: str) -> Planned:
        return self.cell((self.folder / "needs" / name).read_text("utf-8"))

    def trouble_in_preparing(self, names: Iterable[str]) -> Outcome | None:
        files = (path for name in names if (path := self.built(name)).exists())
        outcomes = (Outcome.model_validate_json(path.read_bytes()) for path in files)
        return next((outcome for outcome in outcomes if outcome.status != "ok"), None)
