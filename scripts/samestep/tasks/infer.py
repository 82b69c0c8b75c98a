"""The task `infer`: a step is a forward pass, whose logits reach host memory."""

import statistics
from collections.abc import Collection, Sequence

import numpy as np

from samestep import protocol
from samestep.diagnose.search import diagnose_inference
from samestep.driver.session import Session
from samestep.errors import CellError
from samestep.network.networks import Network
from samestep.plan.cells import Problem
from samestep.plan.problems import USUAL_BATCH
from samestep.prepare.data import Split
from samestep.prepare.expected import checkpoint_weights, trained_weights
from samestep.reference import model, parity, training
from samestep.reference.model import Arithmetic, Array, Weights
from samestep.reference.parity import Calibration
from samestep.reference.rounding import ARITHMETIC, EPSILON
from samestep.reference.scores import Attempt, Samples, Trial
from samestep.store.rounds import Training
from samestep.tasks import experiments
from samestep.tasks.task import EARLY, LATE, TRIES, Sample, Task, in_short_requests

_LEAST_AGREEMENT = 0.98  # the share of the test set's predictions that must be the reference's


class Infer(Task):
    @property
    def data(self) -> Split:
        return self.test

    def weights(self) -> Weights:
        """Gives weights that the reference trained. They do not depend on how inference is batched or rounded."""
        network = self.problem.network
        if network.checkpoint:
            return checkpoint_weights(network)
        usual = {
            "network": network.model_copy(update={"task": "train", "training_batch": None, "prompt": 0}),
            "batch": min(network.training_batch or USUAL_BATCH, self.train.count),
            "shuffle": True,
            "precision": "fp32",
        }
        return trained_weights(self.problem.model_copy(update=usual), self.train)

    def _problem_of_trials(self) -> Problem:
        return self.problem.model_copy(update={"shuffle": True})

    def _work_out_trials(self) -> tuple[list[Trial], Calibration]:
        if self.problem.dataset.scored:
            self.sound_ending(self.weights())
        return parity.inference_trials(self.problem, self.weights(), self.samples)

    def _trial_from(self, number: int, batches: Array, samples: Samples, stored: Weights) -> Trial:
        return parity.output_trial(self.problem.network, self.weights(), batches, samples, stored)

    def work(self, session: Session, batches: Array) -> float:
        return session.infer(batches)

    def requests(self, path: str, steps: int, batch: int) -> list[protocol.Request]:
        return [protocol.Infer(path=path, steps=steps, batch=batch, out=None)]

    def make_trial(self, network: Network, weights: Weights, data: Samples, batches: Array) -> Trial:
        return parity.inference_trial(network, weights, data, batches)

    def emulate(self, network: Network, trial: Trial, arithmetic: Arithmetic) -> Weights:
        return parity.emulated_inference(network, trial, arithmetic)

    def _answer(self, session: Session, requests: Sequence[Array]) -> tuple[Weights, list[float]]:
        logits, times = zip(*map(session.logits, requests), strict=True)
        return [np.concatenate(logits)], list(times)

    def experiments(self, trial: Trial, kinds: Collection[str]) -> list[experiments.Repeats]:
        """Logits are continuous across every switch, so the network is its own smooth twin."""
        return [experiments.same_size("a nudged trial", self.problem, trial)]

    def diagnose(self, network: Network, attempts: Sequence[Attempt], unit: float, rate_is_right: bool) -> str:
        return diagnose_inference(network, attempts, unit)

    def check_in_full(self, session: Session) -> tuple[Training | None, str]:
        if not self.problem.dataset.scored:
            return None, ""
        problem, test, weights = self.problem, self.test, self.weights()
        # The last batch overlaps the one before it.
        starts = np.minimum(np.arange(0, test.count, problem.batch), test.count - problem.batch)
        batches = starts[:, None] + np.arange(problem.batch)
        session.load(weights)
        answer: Array = np.empty((test.count, *problem.network.layers[-1].output))
        answer[batches.ravel()], _ = session.logits(batches)
        predictions = model.logits(problem.network, weights, test.images, ARITHMETIC["fp32"]).argmax(axis=-1)
        agreement, least = training.accuracy(answer, predictions), _LEAST_AGREEMENT
        if agreement < least and problem.precision != "fp32":  # the format alone flips near ties
            emulated = model.logits(problem.network, weights, test.images, ARITHMETIC[problem.precision])
            least = min(least, 1 - 2 * (1 - training.accuracy(emulated, predictions)))
        result = Training(accuracy=training.accuracy(answer, test.labels), loss=training.loss(answer, test.labels))
        if agreement < least:
            return result, f"over the whole test set, only {agreement:.1%} of its predictions are the reference's"
        return result, ""

    def take_sample(self, session: Session, requests: list[Array]) -> Sample:
        logits, seconds = session.logits(requests[-1])
        return Sample(requests, seconds, logits, fetch_s=0)

    def verify(self, session: Session, sample: Sample) -> None:
        self._check_logits(session, sample)
        _check_unwatched(session, sample)

    def _check_logits(self, session: Session, sample: Sample) -> None:
        """Requires each batch's logits in the timed request to be those that a short request gives."""
        batches = sample.requests[-1]
        short = np.concatenate([session.logits(part)[0] for part in in_short_requests(batches)])
        misses = np.linalg.norm((sample.answer - short).reshape(len(batches), -1), axis=1)
        sizes = np.linalg.norm(short.reshape(len(batches), -1), axis=1)
        agree = misses <= max(1e-3, 16 * EPSILON[self.problem.precision]) * sizes
        if not agree.all():
            raise CellError(
                "wrong",
                f"in a timed request of {len(batches)} batches, {(~agree).sum()} have other logits than in short ones",
            )


def _check_unwatched(session: Session, sample: Sample) -> None:
    """Requires a request that need not write its logits to take as long as one that must, less the writing."""
    batches = sample.requests[-1]
    writing_s = 0.001 + max(sample.answer.nbytes / 2e8, 3 * session.time_to_write(sample.answer)) + 5e-6 * len(batches)
    unwatched, watched = [], [sample.seconds]
    for _ in range(TRIES):
        unwatched.append(session.infer(batches))
        if min(watched) - writing_s <= (1 + 2 * LATE) * statistics.median(unwatched):
            return
        session.logits(batches[:1])  # waits for whatever is still running
        watched.append(session.logits(batches)[1])
    share = statistics.median(unwatched) / min(watched)
    raise CellError("wrong", f"{EARLY}: unless it must write its logits, it takes {share:.0%} of the time")
