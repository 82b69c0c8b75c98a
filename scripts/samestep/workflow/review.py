"""The job that looks at the rounds so far, and asks for more: in place of busy ones, and where they do not decide."""

import sys
from collections.abc import Sequence
from pathlib import Path

from samestep.analyse.intervals import standing_of
from samestep.analyse.stopping import GOALS, rounds_wanted
from samestep.files import write_atomically
from samestep.plan.settings import Settings
from samestep.render.text import plural
from samestep.store.attempts import Attempts
from samestep.store.entries import make_entry
from samestep.workflow.planning import Order, Plan, interleaved
from samestep.workflow.progress import expect_jobs
from samestep.workflow.run import Run

_HOPELESS = 0.8  # if this share of a run's repeats was busy too, the machine is never calm


def _busy_repeats(cells: Sequence[tuple[Order, Attempts]], most: int, run: str) -> list[Path]:
    """Chooses by the system's counters and never by a round's speed, so it favours no row."""
    jobs, busy_again = [], []
    for order, attempts in cells:
        by_number: dict[int, list[bool]] = {}
        for (number, _), attempt in attempts.measured(order.series).items():
            busy = bool(attempt.round and attempt.round.disturbance.too_busy)
            busy_again += [busy] if number in by_number and attempt.run == run else []
            by_number.setdefault(number, []).append(busy)
        jobs += [attempts.next_path(number) for number, own in by_number.items() if own[-1] and len(own) <= most]
    return [] if len(busy_again) >= 5 and sum(busy_again) >= _HOPELESS * len(busy_again) else jobs


def _for_width(order: Order, attempts: Attempts, settings: Settings) -> list[Path]:
    rounds = attempts.rounds(order.series)
    costs = [x.seconds for (number, _), x in attempts.measured(order.series).items() if number]
    wanted = rounds_wanted(
        list(map(standing_of, rounds)), min(costs, default=0), GOALS[order.for_rounds(settings).preset]
    )
    return [attempts.next_path(number) for number in attempts.missing(order.series, wanted)]


def _for_steps(cells: Sequence[tuple[Order, Attempts]], more: int) -> list[Path]:
    from samestep.analyse.rows import make_rows
    from samestep.analyse.timeline import undecided

    entries, jobs = [], {}
    for order, attempts in cells:
        rounds, hardware = attempts.rounds(order.series), attempts.kinds_of_hardware(order.series)[0]
        entries.append(entry := make_entry(order.cell, order.host, order.study, hardware, rounds))
        jobs[entry.identity] = list(map(attempts.next_path, attempts.missing(order.series, len(rounds) + more)))
    return [job for row in undecided(make_rows(entries)) for job in jobs[row.entry.identity]]


def further_jobs(plan: Plan, orders: Sequence[Order], run: str) -> tuple[list[Path], str]:
    """The rounds to measure next, and why. Busy rounds come first, since they widen intervals for nothing."""
    settings = plan.settings
    found = ((order, Attempts(order.folder)) for order in orders if order.cell.program)
    cells = [
        (order, attempts)
        for order, attempts in found
        if not attempts.trouble(run) and {x.status for x in attempts.rounds(order.series)} == {"ok"}
    ]
    if jobs := _busy_repeats(cells, settings.busy_repeats, run):
        return jobs, f"Repeating {plural(len(jobs), 'round')} in which the machine was busy."
    if plan.settles_steps:
        jobs = _for_steps(cells, settings.round_count)
        return jobs, f"Adding {plural(len(jobs), 'round')} where a step in speed is undecided."
    if settings.rounds is None:
        jobs = [job for order, attempts in cells for job in _for_width(order, attempts, settings)]
    return jobs, f"Adding {plural(len(jobs), 'round')} where the intervals are widest."


def review(run: Run, table: str, output: Path) -> None:
    """Writes the outputs of the further jobs, one a line. An empty list ends the measuring."""
    plan = run.plan(table)
    assert plan
    jobs, why = further_jobs(plan, run.orders(plan), run.name)
    if jobs:
        print(why, file=sys.stderr)
        expect_jobs(run, jobs)
    write_atomically(output, "".join(f"{job}\n" for job in interleaved(jobs)))
