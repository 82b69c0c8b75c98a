"""What every task provides."""

from abc import abstractmethod
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from samestep import limits, protocol
from samestep.driver.session import Generation, Session
from samestep.network.networks import Network
from samestep.prepare.expected import Expected
from samestep.reference import parity
from samestep.reference.model import Arithmetic, Array, Weights
from samestep.reference.scores import Attempt, Samples, Score, Trial
from samestep.store.rounds import Training
from samestep.tasks.experiments import Repeats

EARLY = "it replies before it has finished"  # the one verdict that rests on times
TRIES = 9  # a delay counts only if every try shows it
LATE = 0.1  # the share of a slice that may seem to run after the reply


class Sample(NamedTuple):
    """One timed slice, with what the runner made of it."""

    requests: list[Array]  # the batches of each request since the weights were loaded; the last was the timed one
    seconds: float
    answer: Array  # the weights right after it, or its logits
    fetch_s: float  # the time that it then took to fetch the answer
    generation: Generation | None = None  # of which it was the last part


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

    @property
    def step_range(self) -> tuple[int, int]:
        """The least and the most steps of a timed request."""
        return 1, limits.STEPS.most

    @abstractmethod
    def requests(self, path: str, steps: int, batch: int) -> list[protocol.Request]:
        """Gives the requests for so many steps of the timed work, with batches that lie in a file."""

    def first_token_s(self, session: Session) -> float | None:
        return None

    @abstractmethod
    def make_trial(self, network: Network, weights: Weights, data: Samples, batches: Array) -> Trial:
        """Works out what these batches must give."""

    @abstractmethod
    def emulate(self, network: Network, trial: Trial, arithmetic: Arithmetic) -> Weights:
        """Gives the reference's answer to a trial in a narrower number format."""

    @abstractmethod
    def _answer(self, session: Session, requests: Sequence[Array]) -> tuple[Weights, list[float]]:
        """Sends a trial's requests. Gives the runner's answer, and the seconds of each request."""

    def attempt(self, session: Session, trial: Trial, cuts: list[int], unit: float) -> Attempt:
        """Puts a trial to a runner, with its batches cut into requests at these places."""
        session.load(trial.weights)
        answer, times = self._answer(session, np.split(trial.batches, cuts))
        return Attempt(trial, cuts, answer, trial.score(answer, unit), times)

    @abstractmethod
    def experiments(self, trial: Trial, kinds: Collection[str]) -> list[Repeats]:
        """Gives the experiments that can clear a runner that fails this trial, and has these kinds of layer."""

    @abstractmethod
    def diagnose(self, network: Network, attempts: Sequence[Attempt], unit: float, rate_is_right: bool) -> str:
        """Names the known fault that gives these answers."""

    def locate(self, session: Session, trial: Trial) -> tuple[str, Score | None]:
        """Says where in the network a failed trial goes wrong. Gives the score that shows it too, if there is one."""
        return "", None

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
