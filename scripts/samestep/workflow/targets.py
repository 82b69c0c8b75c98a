"""What the Snakefile asks of the package. It imports what is heavy only if a table is stale."""

import atexit
import logging
import os
import shlex
import shutil
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from samestep import paths
from samestep.errors import UserError, exit_on_user_error
from samestep.plan.command_line import split_command_line
from samestep.plan.selection import Machine, cluster_machine, find_machine
from samestep.plan.settings import Settings, load_settings, parse_assignments
from samestep.plan.studies import read_studies
from samestep.workflow import publishing
from samestep.workflow.planning import Plan, Planned, budgets_of_tables, select_table, share_out, table_path
from samestep.workflow.progress import time_left
from samestep.workflow.redoing import REDO, Redo, afresh, select_to_redo
from samestep.workflow.run import VARIABLE, Run, table_name
from samestep.workflow.state import NOTHING_OK, fingerprint, read_state

MACHINE = 1000  # the size of the resource that a timed job takes whole, and every other job takes one of
_IMPORT_PATH = os.pathsep.join(filter(None, (str(paths.PACKAGE.parent), os.environ.get("PYTHONPATH"))))
# With -P, no file of the working folder is ever imported.
_PYTHON = f"PYTHONPATH={shlex.quote(_IMPORT_PATH)} {shlex.quote(sys.executable)} -P -m samestep.workflow"


def job(words: str) -> str:
    """Gives a rule's shell command."""
    return f"{_PYTHON.replace('{', '{{').replace('}', '}}')} {words} {{log:q}} -- {{input:q}}"


def _read_settings(given: Any) -> Settings:
    """Reads the settings as they were typed. Of a repeated --config or --configfile, Snakemake keeps only the last."""
    line = split_command_line(sys.argv[1:])
    typed = parse_assignments([*(given.config_args or ()), *line.assignments])
    repeated = len(line.files) > len(given.configfiles)
    return load_settings(typed, line.files if repeated else given.configfiles)


def _cell_name(wildcards: Any) -> str:
    return f"{wildcards.runner}/{wildcards.model}/{wildcards.device}/{wildcards.key}"


class Targets:
    """Plans each table once, when Snakemake first asks what it needs. A cluster's jobs never plan."""

    def __init__(self, workflow: Any, logger: logging.Logger) -> None:
        self._workflow, self._logger = workflow, logger
        self._plans: dict[str, Plan | None] = {}  # by study; None for a table that is up to date
        self._cells: dict[str, Planned] = {}
        self._budgets_s: dict[str, float] = {}  # by study, where `publish` shares one budget among its tables
        self._may_be_empty: list[str] = []  # studies that were not asked for by name
        self._redo = Redo.model_validate_json(text) if (text := os.environ.pop(REDO, "")) else None
        if not workflow.is_main_process:
            self.run = Run.current()
            return
        with exit_on_user_error():
            self._settings = self._redo.settings if self._redo else _read_settings(workflow.config_settings)
            self.run = Run.start()
            self.run.write_settings(self._settings)
        atexit.register(self.run.remove)
        os.environ[VARIABLE] = str(self.run.folder)

    @property
    def _executes(self) -> bool:
        """Whether jobs are to be run or listed. --dag, --report and the like also want those that are done."""
        return self._workflow.execution_settings is not None

    def _machine(self) -> Machine:
        on_cluster = self._executes and self._workflow.non_local_exec
        return (cluster_machine if on_cluster else find_machine)(self._settings)

    def _make_plan(self, study: str) -> Plan | None:
        if self._executes and not self._workflow.non_local_exec:
            # Under a rate limit, each finished job leaves a timer that wakes Snakemake every second for the rest of
            # the run. That takes CPU time from the timed job, and no flag removes the limit.
            self._workflow.scheduling_settings.max_jobs_per_timespan = None
        machine, asked = self._machine(), self._settings
        if study in self._budgets_s:
            asked = asked.replace(budget=self._budgets_s[study])
        redo = self._redo if self._redo and self._redo.study == study else None
        settings, cells = select_to_redo(redo, machine) if redo else select_table(asked, machine, study)
        state, now = read_state(study), fingerprint(settings, study, cells)  # also names a damaged record in time
        self._cells |= {planned.name: planned for planned in cells}
        if not self._executes:
            names = tuple(planned.name for planned in cells if planned.cell.program)
            races = share_out(settings, study, cells)
            return Plan(settings=settings, study=study, redo=False, cells=names, looks=names, look_s=0, races=races)
        if state and state.fingerprint == now and not (redo or state.complaint):
            print(f"Every cell is measured, and {table_path(study)} is up to date.", file=sys.stderr)
            return None
        from samestep.workflow.resuming import make_plan, resume

        cells, so_far = resume(cells, self.run.name)
        if redo:
            cells, so_far = afresh(redo, settings, cells, so_far, self.run.name), {}
        plan = make_plan(settings, study, cells, so_far, bool(redo))
        self.run.write_plan(plan, cells)
        if plan.looks or plan.races:
            then = time_left((), 0, [race.left_s for race in plan.races.values()])
            print(
                f"{table_path(study)}: {len(plan.looks)} of {len(cells)} cells to check, and {then}.", file=sys.stderr
            )
        return plan

    def _plan(self, study: str) -> Plan | None:
        if study not in self._plans:
            with exit_on_user_error():
                self._plans[study] = self._make_plan(study) if self._workflow.is_main_process else None
        return self._plans[study]

    def _builds(self, cells: Iterable[str]) -> list[Path]:
        known = (self._cells[name] for name in cells if name in self._cells)
        return sorted({self.run.built(need) for planned in known for need in planned.needs})

    def to_look(self, wildcards: Any) -> list[Path]:
        """Lists what a first look needs: its runner, the pacer, and the reference's answers."""
        return self._builds([_cell_name(wildcards)])

    def to_race(self, wildcards: Any) -> list[Path]:
        """Lists what a race needs: its cells' first looks, and their builds."""
        plan = self._plan("" if wildcards.table == "matrix" else wildcards.table.removeprefix("study-"))
        race = plan.races.get(f"{wildcards.model}/{wildcards.device}") if plan else None
        if not (plan and race):
            return []
        looks = [self.run.looked(name) for name in race.cells if name in plan.looks]
        return looks + self._builds(name for name in race.cells if name not in plan.looks)

    def to_tabulate(self, study: str) -> list[Path]:
        """Lists a stale table's jobs, and its plan, which is new."""
        if not (plan := self._plan(study)):
            return []
        jobs = [*map(self.run.looked, plan.looks), *(self.run.raced(study, race) for race in plan.races)]
        return [*jobs, self.run.plan_path(table_name(study))] if self._executes else jobs

    def writer(self, study: str) -> str:
        """Names the run whose version of a table is current. As a parameter, it has Snakemake rerun a stale one."""
        state = read_state(study)
        return state.run if state and not (self._plan(study) and self._executes) else self.run.name

    def to_prepare(self) -> list[Path]:
        if not (plan := self._plan("")):
            return []
        return self._builds([*plan.looks, *(name for race in plan.races.values() for name in race.cells)])

    @property
    def _report_is_stale(self) -> bool:
        if not self._workflow.is_main_process:
            return False
        with exit_on_user_error():
            wishes = self._settings.runner_dirs, self._settings.feature, self._settings.prose
            publishing.check_settings(*wishes)
            self._plan(self._redo.study if self._redo else "")
            return (self._executes and any(self._plans.values())) or not publishing.is_up_to_date(*wishes)

    def to_report(self) -> list[Path]:
        """Lists the tables, and for a stale report the run's settings, which are new."""
        settings = [self.run.settings_path] if self._report_is_stale else []
        return [*map(table_path, self._plans), *settings]

    def reporter(self) -> str:
        """Does for the report what `writer` does for a table."""
        return self.run.name if self._report_is_stale else publishing.last_writer()

    def to_publish(self) -> list[Path]:
        """Lists the matrix, and every study that needs no command of its own."""
        with exit_on_user_error():
            publishing.check_settings(self._settings.runner_dirs, self._settings.feature, self._settings.prose)
            studies = [name for name, study in read_studies().usable.items() if not study.command]
            self._budgets_s = self._budgets_s or budgets_of_tables(self._settings, self._machine(), ["", *studies])
        self._may_be_empty = [] if self._settings.strict else studies
        return list(map(table_path, ("", *studies)))

    def threads(self, wildcards: Any) -> int:
        """Gives the CPUs that a cluster must give a timed job."""
        place = f"/{wildcards.model}/{wildcards.device}/"
        return max((planned.cell.threads for name, planned in self._cells.items() if place in name), default=1)

    def start(self) -> None:
        """Leaves the terminal to the jobs, which print their own progress, unless more was asked for."""
        if not (self._workflow.output_settings.verbose or self._workflow.output_settings.printshellcmds):
            self._logger.setLevel(logging.WARNING)
        # Snakemake refuses to update a folder whose backup a killed run has left behind.
        shutil.rmtree(Path(".snakemake", "backups", paths.FIGURES), ignore_errors=True)

    def finish(self) -> None:
        """Sets the exit status. No job can, since Snakemake removes the outputs of one that fails."""
        with exit_on_user_error():
            for study in self._plans:
                state = read_state(study) if self.run.written(study).exists() else None
                if state and state.complaint and not (state.complaint == NOTHING_OK and study in self._may_be_empty):
                    raise UserError(f"{state.complaint}; {table_path(study)} gives the reasons")
            unbuilt = (self.run.trouble_in_preparing([path.stem]) for path in self._builds(self._cells))
            if self._settings.strict and any(outcome and outcome.status != "unavailable" for outcome in unbuilt):
                raise UserError("strict is set, and not everything could be prepared")
