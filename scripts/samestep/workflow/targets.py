"""What the Snakefile asks of the package. It imports nothing heavy, since every run of Snakemake pays for it."""

import atexit
import os
import shlex
import sys
from pathlib import Path
from typing import Any

from snakemake.logging import logger

from samestep import paths
from samestep.errors import UserError, exit_on_user_error
from samestep.files import digest, tree_digest, write_atomically
from samestep.plan.host import read_or_empty
from samestep.plan.selection import cluster_machine, find_machine, select_cells
from samestep.plan.settings import Settings, load_settings, parse_assignments
from samestep.plan.studies import select_study
from samestep.store.records import read_record, record_path
from samestep.workflow.run import RUNS, Run, make_plan, table_path
from samestep.workflow.state import fingerprint, read_state

MACHINE = 1000  # the size of the resource that a timed job takes whole, and every other job takes one of
_IMPORT_PATH = os.pathsep.join(filter(None, (str(paths.PACKAGE.parent), os.environ.get("PYTHONPATH"))))
JOB = (
    (f"PYTHONPATH={shlex.quote(_IMPORT_PATH)} {shlex.quote(sys.executable)} -m samestep.workflow")
    .replace("{", "{{")
    .replace("}", "}}")
)


_CHATTER = ("Touching output file", "Select jobs to execute", "Execute ", "Using shell", "Assuming unrestricted")


class Targets:
    """Plans each table once, when Snakemake first asks what it needs. A cluster's jobs never plan."""

    def __init__(self, workflow: Any) -> None:
        self._workflow = workflow
        self._runs: dict[str, Run | None] = {}
        # Snakemake's `--quiet` leaves these in, and they would bury the progress lines.
        logger.addFilter(lambda record: not str(record.msg).startswith(_CHATTER))
        if workflow.is_main_process:
            with exit_on_user_error():
                self._settings = self._read_settings()

    def _read_settings(self) -> Settings:
        given = self._workflow.config_settings
        # The words as they were typed, since Snakemake would read `host=3.10` as the number 3.1.
        return load_settings(parse_assignments(given.config_args or ()), given.configfiles)

    def _stop_polling(self) -> None:
        """Under its job rate limit, Snakemake goes through all waiting jobs each second, once for each finished one.

        In a full matrix that takes half a CPU from the timed job. The limit is for clusters, and no flag removes it.
        """
        if self._workflow.scheduling_settings and not self._workflow.non_local_exec:
            self._workflow.scheduling_settings.max_jobs_per_timespan = None

    def _plan(self, study: str) -> Run | None:
        self._stop_polling()
        settings = self._settings
        machine = cluster_machine(settings) if self._workflow.non_local_exec else find_machine(settings)
        if study:
            settings, cells = select_study(study, settings, machine)
        else:
            cells = select_cells(settings, machine)
        plan, state = make_plan(settings, machine, cells, study), read_state(study)
        forced = self._workflow.dag_settings.forceall or self._workflow.dag_settings.forcetargets
        if (
            not (plan.rounds or forced)
            and state
            and not state.complaint
            and state.fingerprint == fingerprint(plan, cells)
        ):
            print(f"Every cell is measured, and {plan.table} is up to date.", file=sys.stderr)
            return None
        for path in (record_path(machine.label, device) for device in machine.devices):
            if path.exists():
                read_record(path)  # if it is damaged, say so now and not after an hour of measuring
        run = Run.create(plan, cells)
        atexit.register(run.remove)
        if plan.rounds:
            count = len({cell for cell, _ in plan.rounds})
            print(
                f"{plan.table}: rounds to measure: {len(plan.rounds)}, in {count} of {len(cells)} cells.",
                file=sys.stderr,
            )
        return run

    def _run(self, study: str) -> Run | None:
        if study not in self._runs:
            with exit_on_user_error():
                self._runs[study] = self._plan(study) if self._workflow.is_main_process else None
        return self._runs[study]

    def measured(self, study: str = "") -> list[Path]:
        """A table's inputs: a new plan and its rounds, or nothing if the table is up to date."""
        if not (run := self._run(study)):
            return []
        return [run.folder / "plan.json", *(run.folder / "measured" / str(job) for job in range(len(run.plan.rounds)))]

    def _opened(self, name: str) -> Run:
        return next((run for run in self._runs.values() if run and run.folder.name == name), None) or Run(RUNS / name)

    def prepared(self, name: str) -> list[Path]:
        run = self._opened(name)
        return [run.folder / "prepared" / preparation for preparation in run.plan.preparations]

    def threads(self, name: str) -> int:
        """What a cluster must give a timed job."""
        return self._opened(name).plan.settings.threads or 1

    def ready(self) -> list[Path]:
        run = self._run("")
        return [run.folder / "ready"] if run else []

    def report_sources(self) -> list[Path]:
        """The records' folder, whose time changes with them, and a stamp that is rewritten when anything else does."""
        folders = (
            paths.PUBLISHED_RECORDS,
            paths.REPORTS / "templates",
            paths.TEMPLATES,
            paths.RUNNERS,
            paths.ENVIRONMENTS,
        )
        stamp, content = RUNS / "report-sources", digest([tree_digest(folder) for folder in folders])
        if read_or_empty(stamp) != content:
            write_atomically(stamp, content)
        return [stamp, paths.RECORDS] if paths.RECORDS.is_dir() else [stamp]

    def finish(self) -> None:
        """Sets the exit status. No job can, since Snakemake removes the outputs of one that fails."""
        with exit_on_user_error():
            for study, run in self._runs.items():
                state = read_state(study) if run and (run.folder / "tabulated").exists() else None
                if state and state.complaint:
                    raise UserError(f"{state.complaint}; {table_path(study)} gives the reasons")
