"""The job that fills one entry of the user cache. A cell's trouble is its output, and never fails it."""

import sys
import time
from pathlib import Path

from samestep.files import write_atomically
from samestep.hardware.lock import hold_machine
from samestep.measure.trouble import result_or_outcome
from samestep.plan.cells import Cell, Outcome
from samestep.prepare.builds import install
from samestep.tasks import make_task
from samestep.workflow.run import Run


def prepare_part(cell: Cell, part: str, what: str, log: Path) -> Outcome:
    """Prepares a cell's `problem`, only its `trials`, its `program` or its `pacer`. `what` names it in messages."""

    def work() -> Outcome:
        if part == "problem":
            make_task(cell.problem, log).work_out()
        elif part == "trials":
            make_task(cell.problem, log).calibration()
        else:
            install(getattr(cell, part), log)
        return Outcome(status="ok")

    with hold_machine(f"preparing {what}", alone=False):
        start = time.monotonic()
        outcome = result_or_outcome(work, cell, log)
    if outcome.status == "ok" and (seconds := time.monotonic() - start) > 1:
        print(f"Prepared {what} in {seconds:.0f} s", file=sys.stderr, flush=True)
    return outcome


def prepare(run: Run, name: str, log: Path) -> None:
    planned, what = run.cell_that_needs(name), name.rpartition("-")[0]
    outcome = prepare_part(planned.cell, planned.needs[name], what, log)
    if outcome.status != "ok":
        print(f"Could not prepare {what}: {outcome.status}: {outcome.reason}", file=sys.stderr, flush=True)
    write_atomically(run.built(name), outcome.model_dump_json())
