"""What every task provides."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from samestep.driver.session import Session
from samestep.prepare.expected import Expected
from samestep.reference import parity
from samestep.reference.model import Array, Weights
from samestep.reference.parity import Trial
from samestep.store.rounds import Training

EARLY = "it replies before it has finished"  # the one verdict that rests on times
TRIES = 9  # a delay counts only if every try shows it
LATE = 0.1  # the share of a slice that may seem to run after the reply


class Sample(NamedTuple):
    """One timed slice, with what the runner made of it."""

    requests: list[Array]  # the batches of each request since the weights were loaded; the last was the timed one
    seconds: float
    answer: Array  # the weights right after it, or its logits
    fetch_s: float  # the time that it then took to fetch the answer


def in_short_requests(batches: Array) -> list[Array]:
    """Splits batches into requests as short as those of the parity check."""
    return np.split(batches, range(parity.STEPS, len(batches), parity.STEPS))


class Task(Expected):
    """A problem with the reference's answers to it, and the requests that put it to a runner."""

    def work_out(self) -> None:
        """Fills the cache with all of the reference's answers that a cell will need."""
        self.calibration()

    @abstractmethod
    def work(self, session: Session, batches: Array) -> float:
        """Sends the request that is timed, and gives its seconds."""

    @abstractmethod
    def answer_trial(self, session: Session, trial: Trial, requests: Sequence[Array]) -> tuple[Weights, list[float]]:
        """Runs one trial of the parity check. Gives the runner's answer, and the seconds of each request."""

    @abstractmethod
    def diagnose(self, cuts: Sequence[list[int]], answers: Mapping[int, Weights], rate_is_right: bool) -> str:
        """Names the known fault that gives these answers to the trials that failed."""

    def hidden_fault(self, answers: Sequence[Weights]) -> str:
        """Names a fault that these answers show although they are within the parity limit."""
        return ""

    def refuse_early_replies(self, session: Session) -> None:
        """Raises `wrong` for a runner that plainly puts its work off, and would be given far too much in warm-up."""

    @abstractmethod
    def check_in_full(self, session: Session) -> tuple[Training | None, str]:
        """Runs the whole training or test set. Gives the harness's score of it, and the fault if that shows one."""

    @abstractmethod
    def take_sample(self, session: Session, requests: list[Array]) -> Sample:
        """Sends the last of these requests as a timed one, and keeps what the runner computed."""

    @abstractmethod
    def verify(self, session: Session, sample: Sample) -> None:
        """Raises `wrong` unless the sample did all the work that it was credited with, before it replied."""
