"""The jobs that prepare and measure. A cell's trouble is their output, and never fails them."""

import statistics
import sys
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from samestep import disks
from samestep.analyse.stopping import GOALS
from samestep.diagnose import lookalikes
from samestep.errors import CellError, UserError
from samestep.files import write_atomically
from samestep.hardware import devices
from samestep.measure.machine import hold_machine
from samestep.measure.round import measure_round
from samestep.plan.cells import Cell, Outcome
from samestep.prepare.builds import install
from samestep.prepare.expected import Expected, expect
from samestep.reference.parity import under_sgd
from samestep.store.attempts import Attempt, Attempts, place_of
from samestep.store.entries import make_entry
from samestep.store.history import record_at_once
from samestep.store.privacy import scrub
from samestep.store.rounds import Round
from samestep.workflow.planning import Order
from samestep.workflow.progress import Ended, report_progress
from samestep.workflow.run import Run

T = TypeVar("T")

_UNTIMED_STEPS = 20  # of a round, in its warm-up and verification
_WARM_CHECK_S = 4  # the most that the check is taken to last once compiled code is cached


def _or_trouble(work: Callable[[], T], cell: Cell, log: Path) -> T | Outcome:
    """What `work` gives, or else the status and the reason that its row will show."""
    try:
        return work()
    except CellError as error:
        status, reason = error.status, error.reason
    except UserError as error:
        status, reason = "failed", str(error)
    except MemoryError:
        status, reason = "failed", "the harness ran out of memory; choose a smaller network or batch"
    except OSError as error:
        status, reason = "failed", disks.explain(error)
    where = f" (log: {log})" if log.exists() and status != "unavailable" else ""
    return Outcome(status=status, reason=scrub(reason, cell.program) + where)


def _worked_out(cell: Cell, log: Path) -> Expected:
    expected = expect(cell.problem, log)
    for problem in filter(None, (cell.problem, under_sgd(cell.problem))):
        (checked := replace(expected, problem=problem)).calibration()
        if lookalikes.applies(checked):
            lookalikes.faulty_answers(checked)
    expected.band()
    return expected


def prepare(run: Run, name: str, log: Path) -> None:
    order = run.order_that_needs(name)
    cell, part = order.cell, order.needs[name]
    with hold_machine(alone=False):
        start = time.monotonic()
        made = _or_trouble(
            lambda: _worked_out(cell, log) if part == "problem" else install(getattr(cell, part), log), cell, log
        )
    outcome, what = made if isinstance(made, Outcome) else Outcome(status="ok"), name.rpartition("-")[0]
    if outcome.status != "ok":
        print(f"Could not prepare {what}: {outcome.status}: {outcome.reason}", file=sys.stderr, flush=True)
    elif (seconds := time.monotonic() - start) > 1:
        print(f"Prepared {what} in {seconds:.0f} s", file=sys.stderr, flush=True)
    write_atomically(run.prepared(name), outcome.model_dump_json())


def _attempt(run: Run, order: Order, number: int, first: Round | None, log: Path) -> Attempt:
    cell, start = order.cell, time.monotonic()
    hardware = order.hardware or devices.probe(cell.device)

    def measured() -> Round:
        if not hardware:
            raise CellError("unavailable", devices.NEEDS[cell.device])
        round_ = measure_round(cell, _worked_out(cell, log), number, log, order.timeout, first)
        return round_.model_copy(update={"adaptive": order.adaptive})

    found: Round | Outcome | None = run.trouble_in_preparing(order.needs)
    if found is None:
        found = _or_trouble(measured, cell, log)
    attempt = Attempt(run=run.name, series=order.series, hardware=hardware, seconds=time.monotonic() - start)
    return attempt.model_copy(update={"round" if isinstance(found, Round) else "trouble": found})


def _record(order: Order, attempts: Attempts, attempt: Attempt) -> None:
    """Puts a round into the records before anything else can happen to it."""
    assert attempt.round
    standing, hardware = attempts.rounds(attempts.standing), attempts.kinds_of_hardware(attempts.standing)
    found: list[Round] | Outcome = standing
    if standing and not (attempt.hardware and attempt.hardware.key == hardware[0].key):
        found = standing = [attempt.round]
    elif not standing:  # so that an earlier measurement stands until this one is complete
        found = Outcome(status="failed", reason="a redo of it was not finished")
    entry = make_entry(order.cell, order.host, order.study, attempt.hardware, found)
    record_at_once(entry.model_copy(update={"superseded": () if attempt.round in standing else (attempt.round,)}))


def _repeat_s(round_: Round, seconds: float) -> float:
    """What a later round should take. It neither trains to the end nor compiles, and warms up for less time."""
    if round_.number:
        return seconds
    heat = sum(took for _, took in (*round_.slices, *round_.pacer_slices))
    untimed = _UNTIMED_STEPS * min(took / steps for steps, took in round_.slices)
    return min(seconds, (round_.startup_s or 0) + min(round_.check_s or 0, _WARM_CHECK_S) + 2 * heat + untimed)


def _further_s(run: Run, order: Order, repeat_s: float) -> float:
    """The time of the rounds that a review may yet add to a cell, if its interval stays wide."""
    if not order.adaptive:
        return 0
    settings, attempts = order.for_rounds(run.settings()), Attempts(order.folder)
    goal, count = GOALS[settings.preset], max(len(attempts.rounds(order.series)), settings.round_count)
    return repeat_s * max(0, min(goal.most_rounds, int(goal.most_s / repeat_s) + 1) - count)


def _tell(run: Run, order: Order, output: Path, attempt: Attempt) -> None:
    cell = order.cell
    found, label = attempt.round or attempt.trouble, f"{cell.label}, round {place_of(output.stem)[0] + 1}"
    if isinstance(found, Round) and found.status == "ok":
        speed = statistics.median(steps / seconds for steps, seconds in found.slices) * cell.problem.batch
        said = f"{label}: {speed:,.0f} img/s" + (", on a busy machine" if found.disturbance.too_busy else "")
        repeat_s = _repeat_s(found, attempt.seconds)
        report_progress(
            run, Ended(str(output), attempt.seconds, repeat_s, False, _further_s(run, order, repeat_s)), said
        )
    elif found:
        said = f"{label if attempt.round else cell.label}: {found.status}: {found.reason}"
        report_progress(run, Ended(str(output), attempt.seconds, attempt.seconds, True), said)


def measure(run: Run, output: Path, log: Path) -> None:
    """Makes one attempt at a round, unless the cell has had trouble in this run, or a verdict."""
    order, number = run.order(output.parent), place_of(output.stem)[0]
    with hold_machine(alone=True):
        if output.exists():  # another run has measured it
            return
        attempts = Attempts(order.folder)
        rounds = attempts.rounds(order.series)
        if attempts.trouble(run.name) or any(x.status != "ok" for x in rounds):
            attempt = Attempt(run=run.name, series=order.series)
        else:
            attempt = _attempt(run, order, number, next((x for x in rounds if x.number == 0), None), log)
        if attempt.round:
            attempts = Attempts(order.folder)  # a cluster's other jobs may have added to it
            attempts.add(output, attempt)
            _record(order, attempts, attempt)
        write_atomically(output, attempt.model_dump_json(exclude_defaults=True))
    _tell(run, order, output, attempt)
