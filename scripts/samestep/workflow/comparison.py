"""A comparison of two runners or versions, from their names to the verdict."""

import json
import math
import os
import re
import statistics
import sys
from collections.abc import Sequence
from pathlib import Path

from samestep import paths
from samestep.analyse.comparison import Answer, Comparison, Side, SideResult, Untimed
from samestep.analyse.intervals import verdict_of
from samestep.analyse.profiles import operations_moved
from samestep.analyse.samples import clocked_speed
from samestep.errors import CellError, UserError
from samestep.files import write_atomically
from samestep.measure.bench import Bench
from samestep.measure.requests import Entrant, Request, Rules
from samestep.plan.cells import Cell, Outcome
from samestep.plan.selection import Machine, find_machine, select_cells
from samestep.plan.settings import Settings
from samestep.questions.duel import Duel
from samestep.questions.fixed import FixedRounds
from samestep.questions.loop import answer, spent_s
from samestep.store.entries import Entry, make_entry
from samestep.store.log import Log
from samestep.store.privacy import public_name, recorded_variables, scrub
from samestep.workflow.preparing import prepare_part


class SideError(CellError):
    """A side did not pass. Unless it was `built`, that says nothing about what its code can do."""

    def __init__(self, name: str, cell: Cell, outcome: Outcome | Entry, built: bool) -> None:
        super().__init__(outcome.status, f"{public_name(name)}: {scrub(outcome.reason, cell.program)}")
        self.name, self.cell, self.built = name, cell, built


def select_side(name: str, settings: Settings) -> tuple[Cell, Machine]:
    """Selects the one cell that a name stands for."""
    settings = settings.replace(runners=[name])
    machine = find_machine(settings)
    cell, *more = select_cells(settings, machine)
    if more:
        raise UserError(f"{name} matches several runners; name one")
    if cell.outcome:
        raise SideError(name, cell, cell.outcome, built=cell.outcome.status == "unsupported")
    return cell, machine


def build_side(name: str, cell: Cell, log: Path) -> None:
    for part, what in (("trials", cell.problem.network.label), ("program", public_name(name))):
        if (outcome := prepare_part(cell, part, what, log)).status != "ok":
            raise SideError(name, cell, outcome, built=False)


def enter_side(name: str, series: str, settings: Settings, log: Log) -> Entrant:
    """Selects a side's cell, and builds it."""
    cell, machine = select_side(name, settings)
    entry = make_entry(cell, machine.label, (machine.hardware or {})[cell.device], series)
    entrant = Entrant(cell, entry, paths.LOGS / f"compare-{series.rpartition('-')[2]}.log")
    if not log.so_far(entry).rounds and not log.trouble(entry):
        entrant.log.unlink(missing_ok=True)
        build_side(name, cell, entrant.log)
    return entrant


def _passed(name: str, entrant: Entrant, log: Log) -> Entry:
    """Gives a side's measurement, or raises its verdict or its trouble."""
    entry = log.trouble(entrant.entry) or log.so_far(entrant.entry)
    if entry.status != "ok":
        raise SideError(name, entrant.cell, entry, built=True)
    return entry


def check_side(name: str, series: str, settings: Settings, log: Log) -> None:
    """Builds a side, checks it in short requests and a timed one, and raises any fault that it has."""
    entrant = enter_side(name, series, settings, log)
    rules = Rules(f"checking {public_name(name)}", settings.timeout, timed=False)
    answer(FixedRounds([entrant], 1, visits=1), Bench(rules), log)
    _passed(name, entrant, log)


def keep(answers: Sequence[Answer], path: Path) -> None:
    """Writes answers to a file, in which paths keep only their last part."""
    lines = [x.model_dump() for x in answers]
    for line in lines:
        for side in "ab":
            line[side]["name"] = public_name(line[side]["name"])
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


def share_a_profiler(a: Cell, b: Cell) -> bool:
    """Whether both sides have a profiler, and call their operations by the same names."""
    if not (a.program and b.program):
        return False
    return a.has_a_profiler and b.has_a_profiler and a.program.folder.name == b.program.folder.name


def _inherited(a: Cell, b: Cell) -> dict[str, str]:
    """Gives the caller's variables that reach both sides, with as much of their values as a record would show."""
    assert a.program and b.program
    of_a, of_b = ((x.variables | x.build_variables).keys() - x.side_variables.keys() for x in (a.program, b.program))
    return recorded_variables({name: os.environ[name] for name in sorted(of_a & of_b)}, a.program)


def run_comparison(
    names: tuple[str, str],
    series: str,
    settings: Settings,
    log: Log,
    budget_s: float,
    margin: float,
    threshold: float | None,
    profile_from: float = math.inf,
) -> Comparison:
    """Times two sides against each other until the answer is clear, or raises what is the matter with one of them.

    They are also profiled while they seem to differ by the share `profile_from` or more.
    """
    a, b = (enter_side(name, f"{series}-{side}", settings, log) for name, side in zip(names, "ab", strict=True))
    duel = Duel(a, b, budget_s, margin, threshold, profile_from if share_a_profiler(a.cell, b.cell) else math.inf)

    def announce(_: Request) -> None:
        if heats := duel.heats(log):
            print(f"Heat {len(heats)}: {math.exp(statistics.median(heats[-1].logs)):.3f}", file=sys.stderr)

    rules = Rules(f"comparing {' and '.join(map(public_name, names))}", settings.timeout, settings.busy_repeats)
    answer(duel, Bench(rules), log, announce)
    of_b, of_a = _passed(names[1], b, log), _passed(names[0], a, log)  # if neither passed, B's fault matters more
    ratio = duel.ratio(log)
    assert ratio.low and ratio.high
    return Comparison(
        verdict=verdict_of(ratio, margin),
        ratio=ratio.value,
        ratio_low=ratio.low,
        ratio_high=ratio.high,
        margin=margin,
        heats=len(duel.heats(log)),
        busy_heats=_busy_heats([of_a, of_b]),
        seconds=spent_s([a, b], log),
        model=a.cell.problem.network.label,
        device=a.cell.device,
        processor=of_a.conditions.processor,
        unit=of_a.unit,
        a=_side_result(names[0], of_a),
        b=_side_result(names[1], of_b),
        inherited=_inherited(a.cell, b.cell),
        operations=operations_moved(of_a, of_b),
    )


def without_a_ratio(error: SideError, names: tuple[str, str], series: str, settings: Settings, log: Log) -> Untimed:
    """Gives the answer for a model on which a side did not pass. If that side is A, then B may have fixed it."""
    a, b = names
    fixed = False
    if error.name != b:
        try:
            check_side(b, f"{series}-alone-b", settings, log)
        except SideError as error_of_b:
            error = error_of_b
        else:
            same_runner = re.split("[@+]", a)[0] == re.split("[@+]", b)[0]
            fixed = error.status == "wrong" or (same_runner and error.built and error.status != "unavailable")
    return Untimed(
        verdict="fixed" if fixed else error.status,
        reason=error.reason,
        model=error.cell.problem.network.label,
        device=error.cell.device,
        a=Side(name=a),
        b=Side(name=b),
    )
