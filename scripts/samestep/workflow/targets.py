"""What the Snakefile asks of the package. It imports nothing heavy, since every run of Snakemake pays for it."""

import atexit
import itertools
import logging
import os
import shlex
import shutil
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from samestep import paths
from samestep.errors import UserError, exit_on_user_error
from samestep.plan.command_line import split_command_line
from samestep.plan.selection import cluster_machine, find_machine
from samestep.plan.settings import Settings, load_settings, parse_assignments
from samestep.plan.studies import read_studies
from samestep.store.attempts import Attempts
from samestep.workflow import publishing
from samestep.workflow.planning import REDO, Order, Plan, Redo, make_orders, make_plan, table_path
from samestep.workflow.progress import expect_costly, expect_jobs
from samestep.workflow.run import VARIABLE, Run, table_name, tidy_runs
from samestep.workflow.state import NOTHING_OK, fingerprint, read_state

MACHINE = 1000  # the size of the resource that a timed job takes whole, and every other job takes one of
_IMPORT_PATH = os.pathsep.join(filter(None, (str(paths.PACKAGE.parent), os.environ.get("PYTHONPATH"))))
# With -P, no file of the working folder is ever imported.
_PYTHON = f"PYTHONPATH={shlex.quote(_IMPORT_PATH)} {shlex.quote(sys.executable)} -P -m samestep.workflow"


def job(words: str) -> str:
    """A rule's shell command."""
    return f"{_PYTHON.replace('{', '{{').replace('}', '}}')} {words} {{log:q}} -- {{input:q}}"


def _read_settings(given: Any) -> Settings:
    """Takes the words as they were typed: Snakemake reads `host=3.10` as 3.1, and keeps only the last --config."""
    line = split_command_line(sys.argv[1:])
    typed = parse_assignments([*(given.config_args or ()), *line.assignments])
    repeated = len(line.files) > len(given.configfiles)
    return load_settings(typed, line.files if repeated else given.configfiles)


def _output(wildcards: Any) -> Path:
    folder = paths.ROUNDS / wildcards.runner / wildcards.model / wildcards.device / wildcards.key
    return folder / f"{wildcards.round}.json"


class Targets:
    """Plans each table once, when Snakemake first asks what it needs. A cluster's jobs never plan."""

    def __init__(self, workflow: Any, logger: logging.Logger) -> None:
        self._workflow, self._logger = workflow, logger
        self._plans: dict[str, Plan | None] = {}
        self._orders: dict[Path, Order] = {}
        self._folders: dict[str, list[Path]] = {}
        self._positions: dict[Path, int] = {}
        self._may_be_empty: list[str] = []  # studies that were not asked for by name
        self._redo = Redo.model_validate_json(text) if (text := os.environ.pop(REDO, "")) else None
        if not workflow.is_main_process:
            self.run = Run.current()
            return
        with exit_on_user_error():
            self._settings = self._redo.settings if self._redo else _read_settings(workflow.config_settings)
            tidy_runs()
            self.run = Run.start()
            self.run.write_settings(self._settings)
        atexit.register(self.run.remove)
        os.environ[VARIABLE] = str(self.run.folder)

    @property
    def _executes(self) -> bool:
        """Whether jobs are to be run or listed. --dag, --report and the like also want those that are done."""
        return self._workflow.execution_settings is not None

    def _make_plan(self, study: str) -> Plan | None:
        workflow, redo = self._workflow, self._redo if self._redo and self._redo.study == study else None
        on_cluster = self._executes and workflow.non_local_exec
        if self._executes and not on_cluster:
            # Under a rate limit, Snakemake goes through all waiting jobs each second, once for each finished one.
            # In a full matrix that takes half a CPU from the timed job, and no flag removes the limit.
            workflow.scheduling_settings.max_jobs_per_timespan = None
        machine = (cluster_machine if on_cluster else find_machine)(self._settings)
        settings, orders = make_orders(self._settings, machine, study, redo)
        self._orders |= {order.folder: order for order in orders}
        self._folders[study] = [order.folder for order in orders]
        state, now = read_state(study), fingerprint(settings, study, orders)  # also names a damaged record in time
        if state and state.fingerprint == now and not (redo or state.complaint):
            print(f"Every cell is measured, and {table_path(study)} is up to date.", file=sys.stderr)
            return None
        plan, orders = make_plan(settings, orders, study, redo)
        self.run.write_plan(plan, orders)
        expect_jobs(self.run, plan.jobs)
        expect_costly(self.run, [order.folder for order in orders if order.costly])
        if plan.jobs:
            cells = f"{len({path.parent for path in plan.jobs})} of {len(orders)} cells"
            print(f"{table_path(study)}: rounds to measure: {len(plan.jobs)}, in {cells}.", file=sys.stderr)
        return plan

    def _plan(self, study: str) -> Plan | None:
        if study not in self._plans:
            with exit_on_user_error():
                self._plans[study] = self._make_plan(study) if self._workflow.is_main_process else None
        return self._plans[study]

    def _pass(self, study: str, number: int) -> list[Path]:
        """The measuring jobs that follow a table's plan, or its review before this number."""
        plan = self._plan(study)
        review = self.run.folder / table_name(study) / f"review-{number - 1}.txt"
        jobs = list(map(Path, review.read_text("utf-8").splitlines())) if number else list(plan.jobs if plan else ())
        for path in jobs:
            self._positions.setdefault(path, len(self._positions))
        return jobs

    def to_review(self, wildcards: Any) -> list[Path]:
        study = "" if wildcards.table == "matrix" else wildcards.table.removeprefix("study-")
        return [self.run.due(f"{wildcards.table}-{wildcards.number}"), *self._pass(study, int(wildcards.number))]

    def to_tabulate(self, study: str, reviewed: Callable[..., Any]) -> list[Path]:
        """A table's inputs: its new rounds, pass after pass, until a review asks for no more."""
        plan, table = self._plan(study), table_name(study)
        inputs = [self.run.due(table), *self._pass(study, 0)] if plan else []
        if not self._executes:
            found = map(Attempts, self._folders.get(study, ()))
            return inputs + [x.path(*place) for x in found for place in x.measured(x.standing)]
        for number in itertools.count() if plan and plan.is_reviewed else ():
            inputs.append(Path(reviewed(table=table, number=number).output[0]))
            if not self._pass(study, number + 1):
                break
        return inputs

    def to_measure(self, wildcards: Any) -> list[Path]:
        """A round's inputs: the environment and build of its runner and of the pacer, and the reference's answers."""
        output = _output(wildcards)
        order = self._orders.get(output.parent)
        return list(map(self.run.prepared, order.needs)) if order and not output.exists() else []

    def to_prepare(self) -> list[Path]:
        plan = self._plan("")
        orders = (self._orders[folder] for folder in {path.parent for path in plan.jobs}) if plan else ()
        return sorted({self.run.prepared(name) for order in orders for name in order.needs})

    def to_report(self) -> list[Path]:
        study = self._redo.study if self._redo else ""
        fresh = True
        if self._workflow.is_main_process:
            with exit_on_user_error():
                wishes = self._settings.runner_dirs, self._settings.feature, self._settings.prose
                publishing.check_wishes(*wishes)
                fresh = not any((self._plan(study), *self._plans.values())) and publishing.is_up_to_date(*wishes)
        tables = dict.fromkeys(map(table_path, (study, *self._plans)))
        return [*tables, *([] if fresh else [self.run.due("report")])]

    def to_publish(self) -> list[Path]:
        """The matrix, and every study that needs no command of its own."""
        with exit_on_user_error():
            publishing.check_wishes(self._settings.runner_dirs, self._settings.feature, self._settings.prose)
            studies = [name for name, study in read_studies().usable.items() if not study.command]
        self._may_be_empty = [] if self._settings.strict else studies
        return list(map(table_path, ("", *studies)))

    def priority(self, wildcards: Any) -> int:
        """Keeps the rounds in their interleaved order, and after every build."""
        return -1 - self._positions.get(_output(wildcards), 0)

    def threads(self, wildcards: Any) -> int:
        """What a cluster must give a timed job."""
        folder = _output(wildcards).parent
        return (self._orders.get(folder) or self.run.order(folder)).cell.threads

    def start(self) -> None:
        """Leaves the terminal to the jobs, which print their own progress, unless more was asked for."""
        if not (self._workflow.output_settings.verbose or self._workflow.output_settings.printshellcmds):
            self._logger.setLevel(logging.WARNING)
        # Snakemake refuses to update a folder whose backup a killed run has left behind.
        shutil.rmtree(Path(".snakemake", "backups", paths.FIGURES), ignore_errors=True)

    def finish(self) -> None:
        """Sets the exit status. No job can, since Snakemake removes the outputs of one that fails."""
        with exit_on_user_error():
            for study, plan in self._plans.items():
                state = read_state(study) if (self.run.folder / f"{table_name(study)}.written").exists() else None
                if state and state.complaint and not (state.complaint == NOTHING_OK and study in self._may_be_empty):
                    raise UserError(f"{state.complaint}; {table_path(study)} gives the reasons")
                unbuilt = [self.run.trouble_in_preparing([name]) for name in plan.preparations] if plan else []
                if not state and self._settings.strict and any(x and x.status != "unavailable" for x in unbuilt):
                    raise UserError("strict is set, and not everything could be prepared")
