"""A heat: live processes that take timed slices in turn, so that whatever disturbs one disturbs the others too."""

import contextlib
import statistics
from collections.abc import Iterator, Sequence

import numpy as np

from samestep.measure.channel import Channel
from samestep.measure.session import Session
from samestep.prepare.expected import Expected
from samestep.reference import inputs
from samestep.store.rounds import Slice

SLICE_S = 0.075  # long beside a request's cost, short beside the host's drift
_LEAST_WARM_UP_S = 0.25
_MOST_WARM_UP_S = 3.0
_SETTLED = 0.05  # warm-up ends when the step time has stopped falling by more than this


class Lane:
    """One process in a heat. It runs only during its turns, unless it must never be suspended."""

    most_steps = 10**9

    def __init__(self, channel: Channel, suspend: bool = True, slice_s: float = SLICE_S) -> None:
        self.channel, self._suspend, self._slice_s = channel, suspend, slice_s
        self.steps = 1

    def work(self, steps: int) -> float:
        return self.channel.ask("train", steps=steps)[1]

    @contextlib.contextmanager
    def turn(self) -> Iterator[None]:
        self.channel.resume()
        yield
        self.rest()

    def rest(self) -> None:
        if self._suspend:  # or its idle threads would spin on the others' time
            self.channel.suspend()

    def warm_up(self) -> bool:
        """Sizes the slices by measurement, and says whether the step time settled."""
        spent = 0.0
        step_times: list[float] = []
        with self.turn():
            while spent < _MOST_WARM_UP_S or len(step_times) < 3:
                seconds = self.work(self.steps)
                spent += seconds
                step_times.append(seconds / self.steps)
                recent = statistics.median(step_times[-3:])
                wanted = max(1, min(round(self._slice_s / recent), self.most_steps))
                full_size = self.steps >= wanted / 2
                self.steps = min(wanted, 8 * self.steps)
                steady = len(step_times) >= 3 and step_times[-1] > (1 - _SETTLED) * min(step_times[-3:-1])
                if steady and full_size and spent >= _LEAST_WARM_UP_S * self._slice_s / SLICE_S:
                    return True
        return False

    def take_slice(self) -> Slice:
        with self.turn():
            if lead_in := round(self.steps / 8):  # waking up, and caches that the others emptied, stay off the clock
                self.work(lead_in)
            return self.steps, self.work(self.steps)


class RunnerLane(Lane):
    """Walks through the training and starts it again at its end, so that fast and slow runners time like steps."""

    def __init__(self, session: Session, expected: Expected) -> None:
        super().__init__(session.channel, suspend=session.cell.device == "cpu")
        problem, count = expected.problem, expected.data.count
        self._session, self._weights = session, expected.weights()
        # Long enough for a slice of the fastest runner, even on a small data set.
        epochs = max(problem.epochs, -(-2000 // (count // problem.batch)))
        self._batches = inputs.batches(problem, count, epochs)
        self.most_steps = len(self._batches) - 1
        self.restart()

    def restart(self) -> None:
        self._session.load(self._weights)
        self._session.work(self._batches[:1])  # what a framework sets up after new weights stays off the clock
        self._at = 1

    def work(self, steps: int) -> float:
        if self._at + steps > len(self._batches):
            self.restart()
        self._at += steps
        return self._session.work(np.asarray(self._batches[self._at - steps : self._at]))


def run_heat(lanes: Sequence[Lane], turns: int) -> list[list[Slice]]:
    """Each lane's slices. The first lane also takes a last turn, so that its slices enclose all others."""
    slices: list[list[Slice]] = [[] for _ in lanes]
    for _ in range(turns):
        for lane, taken in zip(lanes, slices, strict=True):
            taken.append(lane.take_slice())
    if len(lanes) > 1:
        slices[0].append(lanes[0].take_slice())
    return slices
