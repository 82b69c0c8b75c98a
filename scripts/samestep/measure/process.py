"""One process of a cell, from its checks, through its visits, to its verification. Every command uses this sequence."""

import contextlib
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from samestep.driver.homes import own_home
from samestep.driver.launch import conditions
from samestep.driver.memory import MemoryWatch
from samestep.driver.session import Session, open_session
from samestep.errors import CellError
from samestep.measure import extras
from samestep.measure.checks import check_parity, verify
from samestep.measure.disturbance import Watch
from samestep.measure.lanes import Lane, RunnerLane, take_visit, time_cold
from samestep.measure.requests import FIRST_LOOK, Order, Rules
from samestep.prepare.builds import install
from samestep.reference import parity
from samestep.sources.local import installed_packages
from samestep.store.privacy import recorded_variables, scrub
from samestep.store.rounds import Findings, Round, Visit
from samestep.tasks import make_task

# How many times as long as later steps a cold one takes. A false alarm in warm-up only lengthens later warm-ups, but
# one among the visits would discard some.
_COLD_IN_WARM_UP, _COLD_IN_VISITS = 1.25, 1.6
_WARM_UP_MARGIN = 1.2  # later processes work this many times as long as any was seen to stay cold


def _rounded(slices: list[tuple[int, float]]) -> tuple[tuple[int, float], ...]:
    return tuple((steps, float(f"{seconds:.5g}")) for steps, seconds in slices)


class Process(contextlib.ExitStack):
    """A method raises `CellError` for a verdict or for trouble. Closing it ends the process."""

    def __init__(self, order: Order, rules: Rules, heat: str) -> None:
        super().__init__()
        self.order, self._rules = order, rules
        self.cell, self.entry, self._log = order.entrant
        self.is_first = not self.entry.rounds
        self.visits_left = order.visits
        self._repeats_left = order.visits * rules.busy_repeats
        self._facts: dict[str, Any] = {"heat": heat, "number": len(self.entry.rounds), "date": datetime.now(UTC)}
        self._facts["adaptive"] = rules.adaptive
        self._profiles: list[dict[str, float]] = []
        self.findings = Findings()

    @property
    def round(self) -> Round:
        """What its checks have shown."""
        return Round(**self._facts, **dict(self.findings))

    def find(self, **findings: object) -> None:
        self.findings = self.findings.model_copy(update=findings)

    def check(self) -> None:
        """Starts the process, checks it against the reference, and warms it up."""
        cell, rules = self.cell, self._rules
        self._task = task = make_task(cell.problem, self._log)
        in_full = self.is_first and rules.in_full
        task.calibration()
        home = self.enter_context(own_home(cell.recipe, empty=in_full))
        opening = open_session(cell, task, self._log, rules.timeout, home, rules.any_device)
        self._session = session = self.enter_context(opening)
        self._memory = MemoryWatch(session.channel)
        self._facts |= self._description(session)
        earlier = (round_.parity.rounding for round_ in self.entry.rounds if round_.parity)
        checked = check_parity(session, task, rounding=next(filter(None, earlier), ""))
        self._facts |= {"parity": checked.parity, "first_step_s": checked.first_step_s, "check_s": checked.seconds}
        _refuse(checked.fault)
        task.refuse_early_replies(session)
        if self.is_first:
            self._check_under_sgd()
        session.worked.clear()  # those requests held the compilation
        if in_full:
            self._facts["training"], fault = task.check_in_full(session)
            _refuse(fault)
        self._warm_up()

    def _description(self, session: Session) -> dict[str, Any]:
        program = self.cell.program
        assert program
        installed = install(program, self._log)
        packages: tuple[str, ...] = ()
        if self.is_first and program.environment and not program.environment.locked:
            packages = installed_packages(Path(installed.places["python"]))
        details = {scrub(key, program): scrub(value, program) for key, value in session.details.items()}
        if session.device != self.cell.device:
            details["ran on"] = scrub(session.device, program)
        return {
            "version": scrub(session.version, program),
            "device_name": scrub(session.device_name, program),
            "details": details,
            "variables": recorded_variables(conditions(program, self.cell.device, self.cell.threads), program),
            "packages": packages,
            "moved": tuple(map(scrub, installed.moved)) if self.is_first else (),
            "startup_s": session.startup_s,
        }

    def _check_under_sgd(self) -> None:
        """Checks a cell that trains with AdamW once more, in a second process that trains with SGD."""
        assert self.cell.program
        problem = parity.under_sgd(self.cell.problem)
        if not problem or "sgd" not in self.cell.program.setup.optimizers:
            return
        task = replace(self._task, problem=problem)
        task.calibration()
        with self._session.another(task) as session:
            checked = check_parity(session, task, rate_is_right=True)
        self._facts["under_sgd"] = checked.parity
        _refuse(checked.fault and f"under SGD, {checked.fault}")

    def _warm_up(self) -> None:
        """Works for long enough to be warm. The first process also shows how long that takes."""
        if self.is_first:
            least_s = self.cell.warm_up_s if self._rules.timed else 0
        else:
            least_s = _WARM_UP_MARGIN * max(earlier.cold_s for earlier in self.entry.rounds)
        self.lane = RunnerLane(self._session, self._task)
        with self.lane.turn():
            self._facts["settled"] = self.lane.warm_up(least_s - self._worked_s)
        if self.is_first:
            self.find(cold_s=time_cold(self._session.worked, _COLD_IN_WARM_UP))
        self._family = self._session.channel.family()
        self.lane.sample_among(1 if self._stays_long else self.visits_left)

    @property
    def _worked_s(self) -> float:
        return sum(seconds for _, seconds in self._session.worked)

    @property
    def _stays_long(self) -> bool:
        return self.order.visits > FIRST_LOOK

    def visit(self, pacer: Lane | None) -> Visit:
        """Takes a few timed slices. If the machine was busy in them, the process is owed another visit."""
        watch = Watch([*self._family, *(pacer.channel.family() if pacer else ())], self.cell.threads)
        date, worked_s = datetime.now(UTC), round(self._worked_s, 2)
        slices, pacer_slices = take_visit(self.lane, pacer)
        disturbance = watch.disturbance()
        self.lane.keep_up(slices)
        if disturbance.too_busy and self._repeats_left:
            self._repeats_left -= 1
        else:
            self.visits_left -= 1
        timings = {"slices": _rounded(slices), "pacer_slices": _rounded(pacer_slices)}
        return Visit(date=date, disturbance=disturbance, worked_s=worked_s, **timings)

    @property
    def wants_early_verification(self) -> bool:
        """Whether to verify it before its last visit, so that its visits count even if the run is killed."""
        return self._stays_long and not self.findings.verified

    def verify(self) -> None:
        """Checks a timed slice that was drawn from those since the last verification."""
        with self.lane.turn():
            cold_s = max(self.findings.cold_s, time_cold(self._session.worked, _COLD_IN_VISITS))
            verify(self._session, self._task, self.lane.sample(), self._facts["parity"])
            self.find(verified=True, cold_s=cold_s)
            if self.visits_left:
                self.lane.restart()
                self.lane.sample_among(self.visits_left)

    def finish(self) -> None:
        """Verifies the process, and takes the figures that would have disturbed its timing."""
        session, program = self._session, self.cell.program
        assert program
        self.visits_left = 0
        self.verify()
        with self.lane.turn():
            if self.cell.device != "cpu":
                self.find(device_mb=session.device_mb())
            if "peak" in program.setup.abilities and self._rules.in_full:
                self.find(peak_gflops=extras.peak_gflops(session))
            if "bandwidth" in program.setup.abilities and self.cell.problem.network.prompt and self._rules.in_full:
                self.find(bandwidth_gb_s=extras.device_bandwidth_gb_s(session))
            if self.cell.extra == "varying-batch":
                self.find(shapes=extras.vary_batch(session, self._task, self._log))
        peak_mb, added_mb = self._memory.read(may_end_it=not self.wants_profile)
        self.find(peak_rss_mb=peak_mb, added_rss_mb=added_mb, first_token_s=self._task.first_token_s(session))
        if self.cell.device == "cpu" and self.cell.problem.network.prompt and self._rules.in_full and self.is_first:
            self.find(bandwidth_gb_s=extras.host_bandwidth_gb_s(self.cell.threads))

    @property
    def wants_profile(self) -> bool:
        return self.cell.extra == "profile" or (self.order.profiled and self._session.channel.is_alive)

    def profile(self) -> None:
        """Takes one more profile. A profiler's failure costs only a cell that exists for its profile."""
        try:
            with self.lane.turn():
                self._profiles.append(extras.profile(self._session, self._task, self.lane.step_s))
        except CellError:
            if self.cell.extra == "profile":
                raise
        self.find(operations=extras.typical_profile(self._profiles))


def _refuse(fault: str) -> None:
    if fault:
        raise CellError("wrong", fault)
