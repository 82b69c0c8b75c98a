"""A comparison of two runners or versions, from their names to the verdict."""

import json
import math
import statistics
import sys
from collections.abc import Sequence
from pathlib import Path

from samestep import paths
from samestep.analyse.comparison import Comparison, SideResult
from samestep.analyse.intervals import verdict_of
from samestep.analyse.samples import clocked_speed
from samestep.errors import CellError, UserError
from samestep.files import write_atomically
from samestep.measure.bench import Bench
from samestep.measure.requests import Entrant, Request, Rules
from samestep.plan.selection import find_machine, select_cells
from samestep.plan.settings import Settings
from samestep.questions.duel import Duel
from samestep.questions.fixed import FixedRounds
from samestep.questions.loop import answer, spent_s
from samestep.store.entries import Entry, make_entry
from samestep.store.log import Log
from samestep.store.privacy import scrub
from samestep.workflow.preparing import prepare_part


def enter_side(name: str, series: str, settings: Settings, log: Log) -> Entrant:
    """Selects the one cell that a name stands for, and builds it. If that fails, the log has the trouble."""
    settings = settings.replace(runners=[name])
    machine = find_machine(settings)
    cell, *more = select_cells(settings, machine)
    if more:
        raise UserError(f"{name} matches several runners; name one")
    if cell.outcome:
        raise CellError(cell.outcome.status, f"{name} is {cell.outcome.status} here: {cell.outcome.reason}")
    entry = make_entry(cell, machine.label, (machine.hardware or {})[cell.device], series)
    entrant = Entrant(cell, entry, paths.LOGS / f"compare-{series.rpartition('-')[2]}.log")
    if not log.so_far(entry).rounds and not log.trouble(entry):
        entrant.log.unlink(missing_ok=True)
        for part, what in (("problem", cell.problem.network.label), ("program", name)):
            if (outcome := prepare_part(cell, part, what, entrant.log)).status != "ok":
                log.append(entry.with_outcome(outcome))
                break
    return entrant


def result_of(entrant: Entrant, log: Log) -> Entry:
    """Gives a side's trouble if it had any, and else its measurement."""
    return log.trouble(entrant.entry) or log.so_far(entrant.entry)


def check_side(name: str, series: str, settings: Settings, log: Log) -> Entry:
    """Builds a side, and checks it in short requests and a timed one."""
    entrant = enter_side(name, series, settings, log)
    rules = Rules(f"checking {scrub(name)}", settings.timeout, timed=False)
    answer(FixedRounds([entrant], 1, visits=1), Bench(rules), log)
    return result_of(entrant, log)


def keep(results: Sequence[Comparison], path: Path) -> None:
    """Writes comparisons to a new file, in which paths keep only their last part."""
    lines = [result.model_dump() for result in results]
    for line in lines:
        for side in "ab":
            line[side]["name"] = scrub(line[side]["name"])
    write_atomically(path, json.dumps(lines, indent=2) + "\n")


def _side_result(name: str, entry: Entry) -> SideResult:
    checks = [check for round_ in entry.rounds for check in (round_.parity, round_.under_sgd) if check]
    return SideResult(
        name=name,
        version=entry.rounds[0].version,
        source=entry.source,
        parity=max(check.score for check in checks),
        imgs_per_s=clocked_speed(entry),
    )


def _busy_heats(entries: Sequence[Entry]) -> int:
    by_heat: dict[str, list[bool]] = {}
    for round_ in (round_ for entry in entries for round_ in entry.rounds):
        by_heat.setdefault(round_.heat, []).extend(visit.disturbance.too_busy for visit in round_.visits)
    return sum(2 * sum(busy) > len(busy) for busy in by_heat.values())


def run_comparison(
    names: tuple[str, str],
    series: str,
    settings: Settings,
    log: Log,
    budget_s: float,
    margin: float,
    threshold: float | None,
) -> Comparison:
    """Times two sides against each other until the answer is clear, or raises what is the matter with one of them."""
    a, b = (enter_side(name, f"{series}-{side}", settings, log) for name, side in zip(names, "ab", strict=True))
    duel = Duel(a, b, budget_s, margin, threshold)

    def announce(_: Request) -> None:
        if heats := duel.heats(log):
            print(f"Heat {len(heats)}: {math.exp(statistics.median(heats[-1].logs)):.3f}", file=sys.stderr)

    rules = Rules(f"comparing {' and '.join(map(scrub, names))}", settings.timeout, settings.busy_repeats)
    answer(duel, Bench(rules), log, announce)
    entries = [result_of(side, log) for side in (a, b)]
    for name, entry in zip(names, entries, strict=True):
        if entry.status != "ok":
            raise CellError(entry.status, f"{name}: {entry.reason}")
    ratio = duel.ratio(log)
    assert ratio.low and ratio.high
    return Comparison(
        verdict=verdict_of(ratio, margin),
        ratio=ratio.value,
        ratio_low=ratio.low,
        ratio_high=ratio.high,
        margin=margin,
        heats=len(duel.heats(log)),
        busy_heats=_busy_heats(entries),
        seconds=spent_s([a, b], log),
        model=a.cell.problem.network.label,
        device=a.cell.device,
        a=_side_result(names[0], entries[0]),
        b=_side_result(names[1], entries[1]),
    )
