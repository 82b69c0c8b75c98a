"""Profiles by layer: each side's cuts of a model are timed in turn, and recorded as the study `layers`."""

import math
import sys
from collections.abc import Sequence
from typing import NamedTuple

from samestep import paths
from samestep.analyse.profiles import MICRO, LayerCost, LayerLine, Profile, layer_costs, operations_of
from samestep.analyse.rows import Row, make_rows
from samestep.driver.session import open_session
from samestep.errors import CellError
from samestep.hardware.lock import hold_machine
from samestep.measure import extras
from samestep.measure.bench import Bench
from samestep.measure.costs import overhead_s, visit_s
from samestep.measure.requests import FIRST_LOOK, Entrant, Order, Request, Rules
from samestep.plan.cells import Cell
from samestep.plan.manifests import find_runners
from samestep.plan.selection import with_its_cuts
from samestep.plan.settings import Settings
from samestep.questions.loop import answer, spent_s, still_running
from samestep.store.entries import Entry, make_entry
from samestep.store.history import shown_entries
from samestep.store.log import Log, new_name
from samestep.store.privacy import public_name
from samestep.store.records import log_path
from samestep.tasks import make_task
from samestep.workflow.comparison import SideError, build_side, select_side

STUDY = "layers"
_LOG = paths.LOGS / "profile.log"
_ROUNDS = 3


class _EvenRounds(NamedTuple):
    """The question: a few processes of each cell, with the budget spread evenly over them."""

    entrants: Sequence[Entrant]
    budget_s: float

    def next(self, log: Log) -> Request | None:
        running = still_running(self.entrants, log)
        done = min((len(entrant.entry.rounds) for entrant in running), default=_ROUNDS)
        if done >= _ROUNDS:
            return None
        behind = [entrant for entrant in running if len(entrant.entry.rounds) == done]
        visits = FIRST_LOOK
        if done:
            share_s = (self.budget_s - spent_s(self.entrants, log)) / (_ROUNDS - done)
            starts_s, sweep_s = (sum(cost(x.entry) for x in behind) for cost in (overhead_s, visit_s))
            visits = max(FIRST_LOOK, math.floor((share_s - starts_s) / sweep_s))
        return Request([Order(entrant, visits) for entrant in behind])


class Measured(NamedTuple):
    """One side's cuts, of which the last is the whole model."""

    cell: Cell
    entries: list[Entry]
    rows: list[Row]
    costs: list[LayerCost]


def measure_layers(names: Sequence[str], settings: Settings, budget_s: float) -> list[Measured]:
    """Times the cuts of each side, or raises what is the matter with a side's whole model."""
    run, sides = new_name(), []
    _LOG.unlink(missing_ok=True)
    for number, name in enumerate(names):
        whole, machine = select_side(name, settings)
        build_side(name, whole, _LOG)
        hardware, series = (machine.hardware or {})[whole.device], f"{run}-{number}"
        sides.append(
            [Entrant(x, make_entry(x, machine.label, hardware, series, STUDY), _LOG) for x in with_its_cuts(whole)]
        )
    entrants = [entrant for side in sides for entrant in side]
    log = Log(log_path(machine.label, whole.device, run))
    rules = Rules(f"profiling {' and '.join(map(public_name, names))}", settings.timeout, adaptive=True)

    def announce(request: Request) -> None:
        number = len(request.orders[0].entrant.entry.rounds) + 1
        print(f"Timing {len(request.orders)} cuts of the model, round {number} of {_ROUNDS}", file=sys.stderr)

    answer(_EvenRounds(entrants, budget_s), Bench(rules), log, announce)
    entries = [[log.trouble(x.entry) or log.so_far(x.entry) for x in side] for side in sides]
    for name, side, own in zip(names, sides, entries, strict=True):
        if own[-1].status != "ok":
            raise SideError(name, side[-1].cell, own[-1], built=True)
    rows = make_rows(shown_entries([entry for own in entries for entry in own], hosts=[machine.label]))
    costs, measured = layer_costs(rows), []
    for side, own in zip(sides, entries, strict=True):
        series = side[0].entry.series
        own_rows = [row for row in rows if row.entry.series == series]
        measured.append(Measured(side[-1].cell, own, own_rows, [x for x in costs if x.row.entry.series == series]))
    return measured


def _measure_peak(cell: Cell, settings: Settings) -> float | None:
    """Asks a runner that can tell the device's peak, for a machine whose records do not have it."""
    runners = find_runners(settings.runner_dirs).values()
    able = (x.name for x in runners if cell.device in x.setups and "peak" in x.setups[cell.device].abilities)
    if not (name := next(able, None)):
        return None
    own = settings.replace(models="mlp", device=cell.device, threads=cell.threads, precision=cell.problem.precision)
    try:
        probe, _ = select_side(name, own)
        build_side(name, probe, _LOG)
        opening = open_session(probe, make_task(probe.problem, _LOG), _LOG, settings.timeout)
        with hold_machine("measuring the peak", alone=True), opening as session:
            return extras.peak_gflops(session)
    except CellError as error:
        print(f"samestep: going on without the peak: {error.reason}", file=sys.stderr)
        return None


def profile_of(name: str, measured: Measured, settings: Settings) -> Profile:
    whole = next(row for row in measured.rows if row.entry.cut and row.entry.cut.last)
    assert whole.step_s
    peak = whole.peak_gflops or _measure_peak(measured.cell, settings)
    layers = [LayerLine.of(cost, peak) for cost in measured.costs]
    return Profile(
        runner=name,
        model=measured.cell.problem.network.label,
        device=measured.cell.device,
        step_us=MICRO * whole.step_s,
        peak_gflops=peak,
        operations=operations_of(whole.entry),
        layers=sorted(layers, key=lambda layer: -layer.to_win_us),
        left_out={x.cut.layer: f"{x.status}: {x.reason}" for x in measured.entries if x.cut and x.status != "ok"},
    )
