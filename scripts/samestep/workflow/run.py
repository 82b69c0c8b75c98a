"""A run: the folder in which one invocation of Snakemake leaves its plans for the jobs to read."""

import contextlib
import fcntl
import os
import shutil
import tempfile
import time
from collections.abc import Iterable
from pathlib import Path

from samestep import paths
from samestep.errors import UserError
from samestep.files import write_atomically
from samestep.plan.cells import Outcome
from samestep.plan.settings import Settings
from samestep.workflow.planning import Order, Plan

VARIABLE = "SAMESTEP_RUN"  # names the folder, also to a cluster's jobs
_IN_USE = "in-use"


def table_name(study: str) -> str:
    return f"study-{study}" if study else "matrix"


def tidy_runs() -> None:
    """Removes the folders of runs that were killed."""
    for folder in paths.STATE.glob("run-*/"):
        with contextlib.suppress(OSError), (folder / _IN_USE).open("a") as mark:
            fcntl.flock(mark, fcntl.LOCK_EX | fcntl.LOCK_NB)
            shutil.rmtree(folder)


def backdate(files: Iterable[str]) -> None:
    """Moves file times out of the future, where a clock that stepped back leaves them, or Snakemake would abort."""
    for file in files:
        with contextlib.suppress(OSError):
            if os.stat(file).st_mtime > time.time():
                os.utime(file, (0, 0))


class Run:
    def __init__(self, folder: Path) -> None:
        self.folder, self.name = folder, folder.name

    @classmethod
    def start(cls) -> "Run":
        """A new run, which other runs leave alone for as long as this process lives."""
        paths.STATE.mkdir(parents=True, exist_ok=True)
        hidden = Path(tempfile.mkdtemp(prefix=".run-", dir=paths.STATE))
        fcntl.flock(os.open(hidden / _IN_USE, os.O_CREAT | os.O_WRONLY), fcntl.LOCK_EX)
        return cls(hidden.rename(paths.STATE / hidden.name[1:]))

    @classmethod
    def current(cls) -> "Run":
        return cls(Path(os.environ[VARIABLE]))

    def remove(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)

    def due(self, name: str) -> Path:
        """An input that is newer than any file, so that its job runs whatever the clock has done."""
        if not (path := self.folder / f"{name}.due").exists():
            path.touch()
            os.utime(path, (far := time.time() + 10**9, far))
        return path

    def _order_path(self, folder: Path) -> Path:
        return self.folder / "orders" / f"{'.'.join(folder.parts[-4:])}.json"

    def order(self, folder: Path) -> Order:
        """What to measure under this folder of results/rounds."""
        if not (path := self._order_path(folder)).exists():
            raise UserError(f"no selected cell has the key {folder}; name a table as the target, and not a round")
        return Order.model_validate_json(path.read_bytes())

    def orders(self, plan: Plan) -> list[Order]:
        return [self.order(folder).model_copy(update={"study": plan.study}) for folder in plan.folders]

    def write_plan(self, plan: Plan, orders: Iterable[Order]) -> None:
        (self.folder / "orders").mkdir(exist_ok=True)
        for order in orders:  # one file each, so that a job reads only its own
            # Tables may share a cell, whose rounds are adaptive if they are so for any.
            if not (path := self._order_path(order.folder)).exists() or order.adaptive:
                path.write_text(order.model_dump_json(), "utf-8")
        for name, folder in plan.preparations.items():
            write_atomically(self.folder / "preparations" / name, str(folder))
        write_atomically(self.folder / f"{table_name(plan.study)}.json", plan.model_dump_json(exclude_unset=True))

    def plan(self, table: str) -> Plan | None:
        """The table's plan, unless the table was found to be up to date."""
        path = self.folder / f"{table}.json"
        return Plan.model_validate_json(path.read_bytes()) if path.exists() else None

    def write_settings(self, settings: Settings) -> None:
        write_atomically(self.folder / "settings.json", settings.model_dump_json(exclude_unset=True))

    def settings(self) -> Settings:
        return Settings.model_validate_json((self.folder / "settings.json").read_bytes())

    def order_that_needs(self, preparation: str) -> Order:
        return self.order(Path((self.folder / "preparations" / preparation).read_text("utf-8")))

    def prepared(self, name: str) -> Path:
        return self.folder / "prepared" / f"{name}.json"

    def trouble_in_preparing(self, names: Iterable[str]) -> Outcome | None:
        files = (path for name in names if (path := self.prepared(name)).exists())
        outcomes = (Outcome.model_validate_json(path.read_bytes()) for path in files)
        return next((outcome for outcome in outcomes if outcome.status != "ok"), None)
