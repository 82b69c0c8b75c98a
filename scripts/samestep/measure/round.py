"""One round: a fresh process is set up, checked, and timed in a heat with the pacer."""

import contextlib
import shutil
import statistics
import tempfile
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from samestep.errors import CellError
from samestep.measure.checks import check_in_full, check_parity
from samestep.measure.extras import profile, vary_batch
from samestep.measure.heat import SLICE_S, Lane, RunnerLane, run_heat
from samestep.measure.launch import conditions, launch
from samestep.measure.machine import Watch, time_asleep
from samestep.measure.session import Session, open_session
from samestep.plan.cells import Cell, Program
from samestep.plan.sources import installed_packages
from samestep.prepare import cache
from samestep.prepare.builds import install
from samestep.prepare.expected import Expected
from samestep.store.privacy import scrub
from samestep.store.rounds import Round

TURNS = 16
_ATTEMPTS = 3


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
        flop, seconds = session.number("peak", "flop", steps=steps)
        rates.append((flop or 0) / seconds / 1e9)
        steps = max(1, round(steps * SLICE_S / seconds))
    return statistics.median(rates[2:])


def _time(session: Session, expected: Expected, log: Path) -> dict[str, Any]:
    cell, runner = session.cell, RunnerLane(session, expected)
    assert cell.program
    facts: dict[str, Any] = {"settled": runner.warm_up()}
    with contextlib.ExitStack() as stack:
        pacers = [stack.enter_context(pacer_lane(cell.pacer, cell.threads, log))] if cell.pacer else []
        lanes = [*pacers, runner]
        watch = Watch([process for lane in lanes for process in lane.channel.family()])
        *paced, facts["slices"] = run_heat(lanes, TURNS)
        facts |= {"pacer_slices": paced[0] if paced else (), "disturbance": watch.disturbance()}
    session.channel.resume()
    if cell.device != "cpu":
        facts["device_mb"], _ = session.number("memory", "device_mb")
    if "peak" in cell.program.setup.abilities:
        facts["peak_gflops"] = _peak_gflops(session)
    if cell.extra == "profile":
        facts["operations"] = profile(session, expected)
    if cell.extra == "varying-batch":
        facts["shapes"] = vary_batch(session, expected, log)
    return facts | {"peak_rss_mb": session.channel.finish()}


def _describe(session: Session, number: int, log: Path) -> dict[str, Any]:
    cell, program = session.cell, session.cell.program
    assert program
    variables = conditions(program, cell.device, cell.threads)
    unlocked = program.environment is not None and not program.environment.locked
    packages = installed_packages(Path(install(program, log).places["python"])) if unlocked and number == 0 else ()
    return {
        "version": scrub(session.version),
        "device_name": scrub(session.device_name),
        "details": {scrub(key): scrub(value) for key, value in session.details.items()},
        "variables": {name: scrub(value) for name, value in variables.items()},
        "packages": packages,
        "startup_s": session.startup_s,
    }


def _measure(cell: Cell, expected: Expected, number: int, log: Path, timeout: float) -> Round:
    home = cache.entry("homes", cell.recipe)
    if number == 0:  # only the first round compiles with empty caches
        shutil.rmtree(home, ignore_errors=True)
    facts: dict[str, Any] = {"status": "ok"}
    try:
        with open_session(cell, expected, log, timeout, home) as session:
            checked = check_parity(session, expected)
            facts |= {"parity": checked.parity, "first_step_s": checked.first_step_s, "check_s": checked.seconds}
            facts |= _describe(session, number, log)
            fault = checked.fault
            if number == 0 and not fault:
                facts["training"], fault = check_in_full(session, expected)
            if fault:
                raise CellError("wrong", fault)
            facts |= _time(session, expected, log)
    except CellError as error:
        if error.status not in ("wrong", "unsupported"):  # other trouble may pass, so it is never stored
            raise
        facts |= {"status": error.status, "reason": scrub(error.reason)}
    return Round(number=number, date=datetime.now(UTC), **facts)


def measure_round(cell: Cell, expected: Expected, number: int, log: Path, timeout: float) -> Round:
    """The caller holds the machine."""
    for _ in range(_ATTEMPTS):
        before = time_asleep()
        measured = _measure(cell, expected, number, log, timeout)
        if abs(time_asleep() - before) < 1:
            return measured
    raise CellError("failed", f"the machine slept during each of {_ATTEMPTS} attempts; keep it awake")
