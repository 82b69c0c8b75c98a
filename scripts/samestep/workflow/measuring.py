"""The jobs that measure: a first look at one cell, and the race of one model and device. Trouble never fails them."""

import time
from collections.abc import Sequence

from samestep.analyse.samples import clocked_speed
from samestep.files import write_atomically
from samestep.hardware import devices
from samestep.measure.bench import Bench
from samestep.measure.requests import Entrant, Request, Rules
from samestep.plan.cells import Outcome
from samestep.questions.fixed import FixedRounds
from samestep.questions.loop import answer, spent_s
from samestep.render.text import number
from samestep.store.history import History
from samestep.store.log import Log, records_lock
from samestep.store.records import log_path, open_log
from samestep.workflow.planning import Plan, Planned
from samestep.workflow.progress import report_progress
from samestep.workflow.resuming import measurements_of, question_of
from samestep.workflow.run import Run

_NAMED = 6  # rows in a line of progress


def _enter(run: Run, plan: Plan, cells: Sequence[Planned]) -> tuple[list[Entrant], Log]:
    """Gives some cells of one device as entrants, and the run's log with all that is known of them."""
    device, host = cells[0].cell.device, cells[0].host
    hardware = cells[0].hardware or devices.probe(device)
    with records_lock():
        log, earlier = open_log(log_path(host, device, run.name)), measurements_of(cells, History.read())
    entrants = []
    for planned in cells:
        entry = planned.entry(plan.study, hardware)
        entrants.append(Entrant(planned.cell, entry, planned.log))
        for measurement in earlier[planned.name]:
            log.include(measurement)
        trouble = run.trouble_in_preparing(planned.needs)
        if not hardware:
            trouble = Outcome(status="unavailable", reason=devices.NEEDS[device])
        if trouble and not log.trouble(entry):
            log.append(entry.with_outcome(trouble))
    return entrants, log


def _bench(plan: Plan, job: str) -> Bench:
    settings = plan.settings
    return Bench(Rules(job, settings.timeout, settings.busy_repeats, in_full=True, adaptive=not settings.rounds))


def look(run: Run, name: str) -> None:
    """Checks a cell, and takes its first few visits."""
    start, planned = time.monotonic(), run.cell(name)
    plan = next(plan for plan in run.plans() if name in plan.looks)
    (entrant,), log = _enter(run, plan, [planned])
    question = FixedRounds([entrant], 1, plan.look_s)
    answer(question, _bench(plan, f"the first look at {planned.cell.label}"), log)
    entry = log.trouble(entrant.entry) or log.so_far(entrant.entry)
    if entry.status == "ok":
        news = f"{number(clocked_speed(entry))} {entry.unit}" + (
            ", on a busy machine" if entry.rests_on_busy_visits else ""
        )
    else:
        news = f"{entry.status}: {entry.reason}"
    # A cell that never started says nothing of how long the others will take.
    write_atomically(run.looked(name), f"{time.monotonic() - start:.1f}\n" if log.so_far(entrant.entry).rounds else "")
    report_progress(run, f"{planned.cell.label}: {news}")


def race(run: Run, table: str, name: str) -> None:
    """Spends the budget of one model and device where the answer is open."""
    plan = run.plan(table)
    assert plan
    entrants, log = _enter(run, plan, list(map(run.cell, plan.races[name].cells)))
    cell = entrants[0].cell
    label = f"{cell.cut.model if cell.cut else cell.problem.network.name} on {cell.device}"

    def announce(request: Request) -> None:
        runners = list(dict.fromkeys(order.entrant.entry.named(order.entrant.entry.runner) for order in request.orders))
        more = f" and {len(runners) - _NAMED} more" if len(runners) > _NAMED else ""
        in_this_run_s = spent_s(entrants, log) - plan.races[name].spent_s
        report_progress(run, f"{label}: timing {', '.join(runners[:_NAMED])}{more}", in_this_run_s)

    question = question_of(plan.settings, plan.study, plan.races[name], entrants)
    answer(question, _bench(plan, f"timing {label}"), log, announce)
    write_atomically(run.raced(plan.study, name), "")
