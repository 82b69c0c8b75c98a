"""One round: a fresh process is set up, checked, timed in a heat with the pacer, and verified."""

import contextlib
import statistics
import tempfile
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from samestep.errors import CellError
from samestep.measure.checks import check_in_full, check_parity, check_under_sgd
from samestep.measure.extras import profile, vary_batch
from samestep.measure.heat import FIRST_WARM_UP_S, SLICE_S, Lane, RunnerLane, run_heat, time_cold
from samestep.measure.homes import own_home
from samestep.measure.launch import conditions, launch
from samestep.measure.machine import Watch, time_asleep
from samestep.measure.memory import MemoryWatch
from samestep.measure.session import Session, open_session
from samestep.measure.verification import EARLY, refuse_early_replies, verify
from samestep.plan.cells import Cell, Program
from samestep.prepare.builds import install
from samestep.prepare.expected import Expected
from samestep.sources.local import installed_packages
from samestep.store.privacy import recorded_variables, scrub
from samestep.store.rounds import Round

TURNS = 16
_FEWEST_TURNS = 6
_HEAT_S = 1.5  # of the runner's slices; steps so long that they would pass this get fewer turns
_ATTEMPTS = 3
_MOST_WARM_S = 10


@contextlib.contextmanager
def pacer_lane(pacer: Program, threads: int, log: Path) -> Iterator[Lane]:
    with tempfile.TemporaryDirectory(prefix="samestep-") as home:
        channel = launch(pacer, install(pacer, log), "cpu", threads, Path(home), log, timeout=300)
        with contextlib.closing(channel):
            channel.ask("train", steps=0)
            lane = Lane(channel, slice_s=0.4 * SLICE_S)
            lane.warm_up()
            yield lane


def _peak_gflops(session: Session) -> float:
    """The processor's arithmetic peak, by the median of a few slices of the runner's `peak` verb."""
    steps, rates = 20, []
    for _ in range(7):
        flop, seconds = session.peak(steps)
        rates.append(flop / seconds / 1e9)
        steps = max(1, round(steps * SLICE_S / seconds))
    return statistics.median(rates[2:])


def _heat(session: Session, runner: RunnerLane, warm_s: float, log: Path) -> dict[str, Any]:
    """Warms the runner until it has worked for `warm_s`, and times it. If it speeds up even so, it starts again."""
    cell = session.cell
    with contextlib.ExitStack() as stack:
        settled = runner.warm_up(warm_s - sum(seconds for _, seconds in session.worked))
        pacers = [stack.enter_context(pacer_lane(cell.pacer, cell.threads, log))] if cell.pacer else []
        for attempt in range(_ATTEMPTS):
            settled = runner.warm_up() if attempt else settled
            warmed_s = sum(seconds for _, seconds in session.worked)
            watch = Watch([process for lane in (*pacers, runner) for process in lane.channel.family()], cell.threads)
            turns = min(TURNS, max(_FEWEST_TURNS, round(_HEAT_S / session.worked[-1][1])))
            *paced, slices = run_heat([*pacers, runner], turns)
            disturbance, cold_s = watch.disturbance(), time_cold(session.worked)
            if cold_s <= warmed_s:
                break
    facts = {"slices": slices, "pacer_slices": paced[0] if paced else (), "disturbance": disturbance}
    return facts | {"settled": settled and cold_s <= warmed_s, "cold_s": cold_s}


def _time(session: Session, expected: Expected, limit: float, warm_s: float, log: Path) -> dict[str, Any]:
    cell, runner = session.cell, RunnerLane(session, expected)
    assert cell.program
    facts = _heat(session, runner, warm_s, log) | {"verified": True}
    verify(session, expected, runner.sample, limit)
    if cell.device != "cpu":
        facts["device_mb"] = session.device_mb()
    if "peak" in cell.program.setup.abilities:
        facts["peak_gflops"] = _peak_gflops(session)
    if cell.extra == "profile":
        facts["operations"] = profile(session, expected)
    if cell.extra == "varying-batch":
        facts["shapes"] = vary_batch(session, expected, log)
    return facts


def _describe(session: Session, number: int, log: Path) -> dict[str, Any]:
    cell, program = session.cell, session.cell.program
    assert program
    variables = conditions(program, cell.device, cell.threads)
    unlocked = program.environment is not None and not program.environment.locked
    packages = installed_packages(Path(install(program, log).places["python"])) if unlocked and number == 0 else ()
    return {
        "version": scrub(session.version, program),
        "device_name": scrub(session.device_name, program),
        "details": {scrub(key, program): scrub(value, program) for key, value in session.details.items()},
        "variables": recorded_variables(variables, program),
        "packages": packages,
        "startup_s": session.startup_s,
    }


def _measure(cell: Cell, expected: Expected, number: int, log: Path, timeout: float, warm_s: float) -> Round:
    facts: dict[str, Any] = {"status": "ok"}
    try:
        # Only the first round compiles with empty caches.
        with own_home(cell.recipe, number == 0) as home, open_session(cell, expected, log, timeout, home) as session:
            memory = MemoryWatch(session.channel)
            checked = check_parity(session, expected)
            facts |= {"parity": checked.parity, "first_step_s": checked.first_step_s, "check_s": checked.seconds}
            facts |= _describe(session, number, log)
            if not (fault := checked.fault):
                refuse_early_replies(session, expected)
            session.worked.clear()  # those requests held the compilation
            if number == 0 and not fault:
                facts["training"], fault = check_in_full(session, expected)
            if fault:
                raise CellError("wrong", fault)
            facts |= _time(session, expected, checked.parity.limit, warm_s, log)
            facts["peak_rss_mb"], facts["added_rss_mb"] = memory.finish()
        if number == 0 and (second := check_under_sgd(cell, expected, log, timeout)):
            facts["under_sgd"] = second.parity
            if second.fault:
                raise CellError("wrong", second.fault)
    except CellError as error:
        if error.status not in ("wrong", "unsupported"):  # other trouble may pass, so it is never stored
            raise
        facts |= {"status": error.status, "reason": scrub(error.reason, cell.program)}
    return Round(number=number, date=datetime.now(UTC), **facts)


def measure_round(
    cell: Cell, expected: Expected, number: int, log: Path, timeout: float, first: Round | None = None
) -> Round:
    """Measures a round, while the caller holds the machine. The cell's `first` round tells how long it stays cold."""
    warm_s = min(1.2 * first.cold_s, _MOST_WARM_S) if first and number else FIRST_WARM_UP_S
    for _ in range(_ATTEMPTS):
        before = time_asleep()
        measured = _measure(cell, expected, number, log, timeout, warm_s)
        if measured.reason.startswith(EARLY):  # a second process must agree
            measured = _measure(cell, expected, number, log, timeout, warm_s)
        if abs(time_asleep() - before) < 1:
            return measured
    raise CellError("failed", f"the machine slept during each of {_ATTEMPTS} attempts; keep it awake")
