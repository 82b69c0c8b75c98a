"""The reference's answers to a problem, worked out once and kept in the user cache."""

import contextlib
import functools
import math
import shutil
from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from samestep import paths
from samestep.checkpoints.reading import read_weights
from samestep.errors import CellError
from samestep.files import digest, tree_digest
from samestep.network.networks import Network
from samestep.plan.cells import Problem
from samestep.prepare import cache
from samestep.prepare.data import Split, split_in, write_raw
from samestep.reference import inputs, model, training
from samestep.reference.model import Array, Weights
from samestep.reference.parity import Calibration
from samestep.reference.scores import Samples, Trial
from samestep.reference.training import Ending


@functools.cache
def _code() -> list[str]:
    return [tree_digest(paths.PACKAGE / name) for name in ("reference", "network")]


def reference_entry(kind: str, problem: Problem) -> Path:
    """Gives the cache entry for one kind of the reference's answers to a problem."""
    return cache.entry("reference", f"{kind}-{digest(problem.key, _code())}")


def _diverged(sign: str) -> CellError:
    return CellError("failed", f"training diverged in the reference itself ({sign}); lower the network's learning_rate")


def _finite(weights: Weights) -> Weights:
    if not all(np.isfinite(weight).all() for weight in weights):
        raise _diverged("its weights overflow")
    return weights


def trained_weights(problem: Problem, train: Split) -> Weights:
    """Gives the weights after the reference's own training, which `cnn` and `infer` share."""

    @np.errstate(all="ignore")
    def fill(folder: Path) -> None:
        write_raw(folder / "weights.f32", inputs.pack(_finite(training.train(problem, train.images, train.labels, 0))))

    folder = cache.ensure(reference_entry("trained", problem), fill)
    return inputs.MappedWeights(problem.network, folder / "weights.f32")


def checkpoint_weights(network: Network) -> Weights:
    """Gives a checkpoint's weights in fp32. They are written once, a tensor at a time."""
    checkpoint = network.checkpoint
    assert checkpoint

    def fill(folder: Path) -> None:
        with (folder / "weights.f32").open("wb") as file:
            for tensor in read_weights(checkpoint, network):
                file.write(np.ascontiguousarray(tensor, "<f4").data)

    key = digest(checkpoint.digest, list(network.parameters.values()), tree_digest(paths.PACKAGE / "checkpoints"))
    return inputs.MappedWeights(network, cache.ensure(cache.entry("weights", key), fill) / "weights.f32")


@dataclass(frozen=True)
class Expected(ABC):
    """A problem's data and parity trials. Each task fills in what they are."""

    problem: Problem
    train: Split
    test: Split

    @property
    @abstractmethod
    def data(self) -> Split:
        """What the runner draws its batches from."""

    @property
    def samples(self) -> Samples:
        return Samples(self.data.images, self.data.labels)

    @abstractmethod
    def weights(self) -> Weights:
        """Gives the weights to time with."""

    @abstractmethod
    def _problem_of_trials(self) -> Problem:
        """Gives the problem without the settings that its trials do not depend on, so that more cells share them."""

    @abstractmethod
    def _work_out_trials(self) -> tuple[list[Trial], Calibration]:
        """Runs the trials in the reference."""

    @abstractmethod
    def _trial_from(self, number: int, batches: Array, samples: Samples, stored: Weights) -> Trial:
        """Rebuilds a trial from the arrays that the cache holds of it."""

    def sound_ending(self, weights: Weights) -> Ending:
        """Scores weights that the reference trained, and refuses them if they were thrown far and end near chance."""
        start = inputs.initial_weights(self.problem.network, self.problem.seed)
        ending = training.ending(self.problem.network, start, _finite(weights), self.test.images, self.test.labels)
        if not math.isfinite(ending.travel):
            raise _diverged("its weights overflow")
        chance = 1 / self.problem.dataset.classes
        near_chance = ending.accuracy < chance + min(0.15, 1.5 * chance)
        if near_chance and ending.travel > 0.5 * math.hypot(*(float(np.linalg.norm(weight)) for weight in start)):
            raise _diverged(f"its accuracy ends at {ending.accuracy:.2f}, and chance is {chance:.2f}")
        return ending

    def _trials(self) -> Path:
        @np.errstate(all="ignore")
        def fill(folder: Path) -> None:
            with model.all_threads() if self.problem.is_large else contextlib.nullcontext():
                trials, calibration = self._work_out_trials()
            np.save(folder / "batches.npy", [trial.batches for trial in trials])
            for number, trial in enumerate(trials):
                np.savez(folder / f"{number}.npz", *_finite(trial.change), *trial.counted or ())
            (folder / "calibration.json").write_text(calibration.model_dump_json())

        return cache.ensure(self.beside_trials("trials"), fill)

    def beside_trials(self, kind: str) -> Path:
        """Gives a cache entry for what depends on the trials alone, and not on the full training's length or order."""
        return reference_entry(kind, self._problem_of_trials())

    def calibration(self) -> Calibration:
        return Calibration.model_validate_json((self._trials() / "calibration.json").read_bytes())

    def _batches(self) -> Array:
        return np.load(self._trials() / "batches.npy")

    def trial(self, number: int) -> Trial:
        """Gives a trial, with its batches as indices into `handed_over()`."""
        batches = self._batches()
        samples = self.samples.take(batches[number])
        if not self.problem.shuffle:
            batches = self.data.count + np.arange(batches.size, dtype="<i4").reshape(batches.shape)
        with np.load(self._trials() / f"{number}.npz") as stored:
            return self._trial_from(number, batches[number], samples, list(stored.values()))

    def handed_over(self, scratch: Path) -> Split:
        """Gives the runner's data. If batches are contiguous, the trials' samples follow the data set in order."""
        if self.problem.shuffle:
            return self.data
        rows, extended = self._batches().ravel(), split_in(scratch, "data", self.data.shape)
        with shutil.copyfile(self.data.images_path, extended.images_path).open("ab") as file:
            file.write(self.data.images[rows].tobytes())
        write_raw(extended.labels_path, np.concatenate([self.data.labels, self.data.labels[rows]]))
        return extended
