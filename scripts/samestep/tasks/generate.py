"""The task `generate`: after a prompt, a step picks the likeliest next token, with a key-value cache.

The reference scores the sequence that the runner chose, so a near tie that falls the other way is no fault.
"""

import statistics
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from samestep import protocol
from samestep.diagnose.search import diagnose_inference
from samestep.driver.session import Generation, Session
from samestep.errors import CellError
from samestep.files import digest
from samestep.network.networks import Network
from samestep.prepare import cache
from samestep.reference import parity
from samestep.reference.inputs import MappedWeights
from samestep.reference.model import Array, Weights
from samestep.reference.rounding import ARITHMETIC, EPSILON
from samestep.reference.scores import Attempt, Samples, Score, Trial
from samestep.store.rounds import Training
from samestep.tasks.infer import Infer
from samestep.tasks.task import Sample

_NEAR_TIE = 10  # times the tolerance, in standard deviations of the logits


class Generate(Infer):
    @property
    def _tokens(self) -> int:
        return self.problem.network.context - self.problem.network.prompt

    @property
    def step_range(self) -> tuple[int, int]:
        """If the cache more than doubles, later steps cost much more than early ones, so a slice takes them all."""
        return self._tokens if self._tokens > self.problem.network.prompt else 1, self._tokens

    def _make_room(self, session: Session, batches: Array) -> None:
        """Starts on a new prompt, unless the generation under way has so many steps left."""
        if not session.generation or session.generation.steps + len(batches) > self._tokens:
            session.prompt(batches[0])

    def work(self, session: Session, batches: Array) -> float:
        self._make_room(session, batches)
        return session.generate(len(batches))[1]

    def requests(self, path: str, steps: int, batch: int) -> list[protocol.Request]:
        return [protocol.Prompt(path=path, batch=batch, out=None), protocol.Generate(steps=steps, out=None)]

    def _windows(self, prompts: Array, generation: Generation) -> Array:
        """Gives each prompt with the tokens that were chosen after it, filled up to the whole context."""
        network = self.problem.network
        chosen = np.pad(generation.tokens, ((0, 0), (0, self._tokens)))[:, : self._tokens]
        return np.concatenate([prompts[:, : network.prompt], chosen], axis=1).astype(np.float32)

    def _due(self, network: Network, weights: Weights, windows: Array) -> Weights:
        """Gives the reference's logits. Right runners choose the same tokens, so those of the real weights are kept."""
        if not isinstance(weights, MappedWeights):
            return parity.outputs(network, weights, windows)
        folder = cache.ensure(
            self.beside_trials(f"sequence-{digest(windows.tolist())}"),
            lambda folder: np.savez(folder / "logits.npz", *parity.outputs(network, weights, windows)),
        )
        with np.load(folder / "logits.npz") as stored:
            return list(stored.values())

    def attempt(self, session: Session, trial: Trial, cuts: list[int], unit: float) -> Attempt:
        session.load(trial.weights)
        first, prompt_s = session.prompt(trial.batches[0], with_logits=True)
        lengths = [len(part) for part in np.split(np.arange(self._tokens), cuts) if len(part)]
        logits, times = zip(*(session.generate(steps, with_logits=True) for steps in lengths), strict=True)
        answer = [first, np.concatenate(logits).swapaxes(0, 1)]
        assert session.generation
        _require_likeliest(session.generation.tokens, _joined(answer), slack=0)
        windows = self._windows(trial.samples.images, session.generation)
        due = self._due(session.cell.problem.network, trial.weights, windows)
        chosen = replace(trial, samples=Samples(windows, trial.samples.labels), change=due)
        return Attempt(chosen, cuts, answer, chosen.score(answer, unit), [prompt_s + times[0], *times[1:]])

    def locate(self, session: Session, trial: Trial) -> tuple[str, Score | None]:
        unit = self.calibration().least_unit
        one_by_one = self.attempt(session, trial, list(range(1, self._tokens)), unit).score
        if one_by_one.value <= parity.LIMIT:
            return "it is right in requests of one token, so it skips or changes tokens in longer ones", None
        (_, of_the_prompt), _ = one_by_one.tensors.values()
        return "the prompt's logits are right" if of_the_prompt <= parity.LIMIT else "", None

    def diagnose(self, network: Network, attempts: Sequence[Attempt], unit: float, rate_is_right: bool) -> str:
        first, *later = (attempt.score.value > parity.LIMIT for attempt in attempts)
        if not first and all(later):
            return "only its first prompt is right, so its cache is not cleared between requests"
        return diagnose_inference(network, attempts, unit)

    def check_in_full(self, session: Session) -> tuple[Training | None, str]:
        return None, ""

    def take_sample(self, session: Session, requests: list[Array]) -> Sample:
        self._make_room(session, requests[-1])
        logits, seconds = session.generate(len(requests[-1]), with_logits=True)
        return Sample(requests, seconds, logits, fetch_s=0, generation=session.generation)

    def verify(self, session: Session, sample: Sample) -> None:
        """Holds a timed request's logits against the reference's, and so every token since its prompt."""
        generation, network = sample.generation, self.problem.network
        assert generation
        prompts = session.data.images[generation.batch]
        due = _joined(parity.outputs(network, self.weights(), self._windows(prompts, generation), ARITHMETIC["fp32"]))
        due = due[:, : 1 + generation.steps]
        tolerance, steps = max(1e-3, 16 * EPSILON[self.problem.precision]), len(sample.answer)
        misses = np.linalg.norm(sample.answer.swapaxes(0, 1) - due[:, -steps:], axis=(0, 2))
        if off := int((~(misses <= tolerance * np.linalg.norm(due[:, -steps:], axis=(0, 2)))).sum()):
            raise CellError(
                "wrong", f"in a timed request of {steps} tokens, {off} have other logits than the reference"
            )
        _require_likeliest(generation.tokens, due, slack=_NEAR_TIE * tolerance * float(due.std(axis=-1).mean()))

    def first_token_s(self, session: Session) -> float | None:
        return statistics.median(session.prompts_s[1:] or session.prompts_s)


def _joined(answer: Sequence[Array]) -> Array:
    """Gives the logits after the prompt and after each step, as (batch, place, token)."""
    return np.concatenate([answer[0][:, None], answer[1]], axis=1)


def _require_likeliest(tokens: Array, logits: Array, slack: float) -> None:
    gaps = logits.max(axis=-1) - np.take_along_axis(logits, tokens[..., None], axis=-1)[..., 0]
    if off := int((gaps > slack).sum()):
        raise CellError("wrong", f"{off} of {gaps.size} tokens are not the likeliest, so it skips steps or samples")
