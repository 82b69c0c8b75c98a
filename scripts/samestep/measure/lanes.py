"""Lanes: live processes that take timed slices in turn, so that whatever disturbs one disturbs the other too."""

import contextlib
import itertools
import secrets
import statistics
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from samestep.driver.channel import Channel
from samestep.driver.launch import launch
from samestep.driver.session import Session
from samestep.plan.cells import Program
from samestep.prepare.builds import install
from samestep.reference import inputs
from samestep.reference.model import Array
from samestep.store.rounds import Slice
from samestep.tasks.task import Sample, Task

# A slice is long beside a request's cost, and short beside the host's drift. Shorter ones than this read low.
SLICE_S = 0.02
_LEAST_STEPS = 4  # in a slice, if they take no more than twice its length
_PACER_SLICE_S = 0.01
_VISIT_S = 0.16  # of slices
_LEAD_IN, _FIRST_LEAD_IN = 1 / 8, 1  # of a slice; a process that has slept through other visits needs longer
_LEAST_WARM_UP = 6  # slices' worth
_MOST_WARM_UP_S = 3.0  # beyond what was asked for
_SETTLED = 0.05  # warm-up ends when the step time has stopped falling by more than this
_LEAST_BATCHES = 2300  # to walk through: enough for a slice of the fastest runner, even on a small data set


class Lane:
    """One process. It runs only during its turns, or its idle threads would spin on the others' time."""

    least_steps, most_steps = 1, 10**9

    def __init__(self, channel: Channel, slice_s: float = SLICE_S) -> None:
        self.channel, self._slice_s = channel, slice_s
        self.steps, self.step_s = 1, slice_s

    def work(self, steps: int) -> float:
        return self.channel.ask("train", steps=steps)[1]

    @contextlib.contextmanager
    def turn(self) -> Iterator[None]:
        self.channel.resume()
        try:
            yield
        finally:
            self.channel.suspend()

    def warm_up(self, least_s: float = 0) -> bool:
        """Works for at least so long, and sizes the slices by measurement. Says whether the step time settled."""
        spent, least_s = 0.0, max(least_s, _LEAST_WARM_UP * self._slice_s)
        most_s = least_s + _MOST_WARM_UP_S
        deadline = time.monotonic() + most_s  # a runner that puts its work off never spends the time
        step_times: list[float] = []
        while (spent < most_s and time.monotonic() < deadline) or len(step_times) < 3:
            seconds = self.work(self.steps)
            spent += seconds
            step_times.append(seconds / self.steps)
            self.step_s = statistics.median(step_times[-3:])
            wanted = self._steps_in_a_slice()
            full_size = self.steps >= wanted / 2
            self.steps = min(wanted, 8 * self.steps)
            steady = len(step_times) >= 3 and step_times[-1] > (1 - _SETTLED) * min(step_times[-3:-1])
            if steady and full_size and spent >= least_s:
                return True
        return False

    def _steps_in_a_slice(self) -> int:
        usual = round(self._slice_s / self.step_s)
        least = min(_LEAST_STEPS, round(2 * self._slice_s / self.step_s))
        return max(self.least_steps, min(max(usual, least), self.most_steps))

    def keep_up(self, slices: Sequence[Slice]) -> None:
        """Lengthens the slices of a process that has become much faster since its warm-up."""
        step_s = statistics.median([seconds / steps for steps, seconds in slices])
        if step_s < self.step_s / 2:
            self.step_s = step_s
            self.steps = self._steps_in_a_slice()

    @property
    def slices_per_visit(self) -> int:
        return max(1, round(_VISIT_S / max(SLICE_S, self.steps * self.step_s)))

    def lead_in(self, first: bool) -> None:
        """Keeps waking up, and caches that the others emptied, off the clock."""
        if first and self.step_s < _VISIT_S:
            self.work(max(1, min(self.steps, round(_FIRST_LEAD_IN * self._slice_s / self.step_s))))
        elif steps := round(self.steps * _LEAD_IN):
            self.work(steps)

    def take_slice(self, first: bool) -> Slice:
        """Times one slice. `first` says that it is the first of a visit."""
        self.lead_in(first)
        return self.steps, self.work(self.steps)


class RunnerLane(Lane):
    """Walks through the training and starts it again at its end, so that fast and slow runners time like steps.

    A slice that the runner cannot foresee is kept as a sample, to be verified afterwards.
    """

    def __init__(self, session: Session, task: Task) -> None:
        super().__init__(session.channel)
        problem, count = task.problem, task.data.count
        self._session, self._task, self._weights = session, task, task.weights()
        wanted = max(_LEAST_BATCHES, 3 * task.step_range[0])
        epochs = max(problem.epochs, -(-wanted // (count // problem.batch)))
        self._batches = inputs.batches(problem, count, epochs)
        room = (len(self._batches) - 2) // 2  # so that a slice and its lead-in fit
        self.least_steps, self.most_steps = (min(steps, room) for steps in task.step_range)
        self.steps = self.least_steps
        self._sample: Sample | None = None
        self._slices_until_sample = 0
        self.restart()

    def restart(self) -> None:
        self._session.load(self._weights)
        self._at, self._requests = 0, list[Array]()
        self.work(1)  # what a framework sets up after new weights stays off the clock

    def _next(self, steps: int) -> Array:
        if self._at + steps > len(self._batches):
            self.restart()
        self._at += steps
        self._requests.append(self._batches[self._at - steps : self._at])
        return self._requests[-1]

    def work(self, steps: int) -> float:
        return self._task.work(self._session, self._next(steps))

    def sample_among(self, visits: int) -> None:
        """Draws which slice of the next so many visits is to be kept."""
        self._sample = None
        self._slices_until_sample = 1 + secrets.randbelow(visits * self.slices_per_visit)

    def _take_sample(self, first: bool) -> Sample:
        self.restart()
        self.lead_in(first)
        self._next(self.steps)
        return self._task.take_sample(self._session, list(self._requests))

    def sample(self) -> Sample:
        """Gives the slice that was kept, or takes one now if the visits ended before its turn."""
        return self._sample or self._take_sample(first=True)

    def take_slice(self, first: bool) -> Slice:
        self._slices_until_sample -= 1
        if self._slices_until_sample:
            return super().take_slice(first)
        self._sample = self._take_sample(first)
        return self.steps, self._sample.seconds


@contextlib.contextmanager
def pacer_lane(pacer: Program, threads: int, log: Path) -> Iterator[Lane]:
    with tempfile.TemporaryDirectory(prefix="samestep-") as home:
        channel = launch(pacer, install(pacer, log), "cpu", threads, Path(home), log, timeout=3600)
        with contextlib.closing(channel):
            channel.ask("train", steps=0)
            lane = Lane(channel, _PACER_SLICE_S)
            with lane.turn():
                lane.warm_up()
            yield lane


def take_visit(lane: Lane, pacer: Lane | None) -> tuple[list[Slice], list[Slice]]:
    """Times a few slices of a lane, each between two of the pacer's. Gives the lane's slices and the pacer's."""
    if pacer is None:
        with lane.turn():
            return [lane.take_slice(first=at == 0) for at in range(lane.slices_per_visit)], []
    slices, pacer_slices = [], []
    with pacer.turn():
        pacer_slices.append(pacer.take_slice(first=True))
    for at in range(lane.slices_per_visit):
        with lane.turn():
            slices.append(lane.take_slice(first=at == 0))
        with pacer.turn():
            pacer_slices.append(pacer.take_slice(first=False))
    return slices, pacer_slices


def time_cold(worked: Sequence[Slice], factor: float) -> float:
    """Gives the first seconds of a process's work in which its steps took `factor` times as long as at the end."""
    ends = itertools.accumulate(seconds for _, seconds in worked)
    long = [(end, seconds / steps) for end, (steps, seconds) in zip(ends, worked, strict=True) if seconds > SLICE_S / 4]
    step_times = [step_s for _, step_s in long]
    slow_s = factor * statistics.median(step_times[-16:] or [0])
    cold_s, slow_so_far = 0.0, 0
    for at, (end, step_s) in enumerate(long):
        slow_so_far += step_s > slow_s
        # A slow spell of the host's is short, or comes after steps that were fast already.
        if at >= 3 and min(step_times[at - 3 : at + 1]) > slow_s and slow_so_far > 0.9 * at:
            cold_s = end
    return cold_s
