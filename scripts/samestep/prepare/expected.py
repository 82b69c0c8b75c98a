"""The reference's answers to a problem, worked out once and kept in the user cache."""

import functools
import math
import shutil
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from samestep import paths
from samestep.errors import CellError
from samestep.files import digest, tree_digest
from samestep.plan.cells import Problem
from samestep.prepare import cache
from samestep.prepare.data import Split, ensure_data, split_in, write_raw
from samestep.reference import inputs, model, parity, training
from samestep.reference.model import Array, Weights
from samestep.reference.parity import Calibration, Trial
from samestep.reference.training import Band, Ending


@functools.cache
def _code() -> list[str]:
    return [tree_digest(paths.PACKAGE / name) for name in ("reference", "network")]


def _entry(kind: str, problem: Problem) -> Path:
    return cache.entry("reference", f"{kind}-{digest(problem.key, _code())}")


def _diverged(sign: str) -> CellError:
    return CellError("failed", f"training diverged in the reference itself ({sign}); lower the network's learning_rate")


def _finite(weights: Weights) -> Weights:
    if not all(np.isfinite(weight).all() for weight in weights):
        raise _diverged("its weights overflow")
    return weights


def _sound(problem: Problem, ending: Ending) -> Ending:
    """Refuses a training that has thrown its weights far and ends near chance. One that is only short is left be."""
    if not math.isfinite(ending.travel):
        raise _diverged("its weights overflow")
    chance = 1 / problem.dataset.classes
    if ending.accuracy < chance + min(0.15, 1.5 * chance):
        start = inputs.initial_weights(problem.network, problem.seed)
        if ending.travel > 0.5 * math.hypot(*(float(np.linalg.norm(weight)) for weight in start)):
            raise _diverged(f"its accuracy ends at {ending.accuracy:.2f}, and chance is {chance:.2f}")
    return ending


def _trained(problem: Problem, train: Split) -> Weights:
    """The reference's own training, which `cnn` and `infer` share."""

    @np.errstate(all="ignore")
    def fill(folder: Path) -> None:
        write_raw(folder / "weights.f32", inputs.pack(_finite(training.train(problem, train.images, train.labels, 0))))

    folder = cache.ensure(_entry("trained", problem), fill)
    return inputs.unpack(problem.network, np.fromfile(folder / "weights.f32", "<f4"))


@dataclass(frozen=True)
class Expected:
    problem: Problem
    train: Split
    test: Split

    @property
    def data(self) -> Split:
        """What the runner draws its batches from."""
        return self.test if self.problem.network.task == "infer" else self.train

    def weights(self) -> Weights:
        """The weights to time with. Those for inference do not depend on how it is batched or rounded."""
        problem, network = self.problem, self.problem.network
        if network.task == "train":
            return inputs.initial_weights(network, problem.seed)
        usual = {"batch": min(network.training_batch or 128, self.train.count), "shuffle": True, "precision": "fp32"}
        trainable = network.model_copy(update={"task": "train", "training_batch": None})
        return _trained(problem.model_copy(update={"network": trainable, **usual}), self.train)

    def _ending(self, weights: Weights) -> Ending:
        network, start = self.problem.network, inputs.initial_weights(self.problem.network, self.problem.seed)
        return training.ending(network, start, weights, self.test.images, self.test.labels)

    def _trials(self) -> Path:
        @np.errstate(all="ignore")
        def fill(folder: Path) -> None:
            if self.problem.network.task == "infer":
                _sound(self.problem, self._ending(self.weights()))
                trials, calibration = parity.inference_trials(self.problem, self.weights(), self.test.images)
            else:
                trials, calibration = parity.training_trials(self.problem, self.train.images, self.train.labels)
            np.save(folder / "batches.npy", [trial.batches for trial in trials])
            for number, trial in enumerate(trials):
                np.savez(folder / f"{number}.npz", *_finite(trial.change), *trial.counted or ())
            (folder / "calibration.json").write_text(calibration.model_dump_json())

        return cache.ensure(self.beside_trials("trials"), fill)

    def beside_trials(self, kind: str) -> Path:
        """A cache entry for what depends on the trials alone, and not on the full training's length or order."""
        shared = {"epochs": 0} if self.problem.network.task == "train" else {}
        return _entry(kind, self.shuffled.problem.model_copy(update=shared))

    @property
    def shuffled(self) -> "Expected":
        """The same with shuffling, under which the trials' batches are indices into the data set itself."""
        return replace(self, problem=self.problem.model_copy(update={"shuffle": True}))

    def calibration(self) -> Calibration:
        return Calibration.model_validate_json((self._trials() / "calibration.json").read_bytes())

    def _batches(self) -> Array:
        return np.load(self._trials() / "batches.npy")

    def trial(self, number: int) -> Trial:
        """A trial, with its batches as indices into `handed_over()`."""
        network, batches = self.problem.network, self._batches()
        if not self.problem.shuffle:
            batches = self.data.count + np.arange(batches.size, dtype="<i4").reshape(batches.shape)
        with np.load(self._trials() / f"{number}.npz") as stored:
            change = list(stored.values())
        if network.task == "infer":
            return Trial(["logits"], batches[number], [np.zeros_like(change[0])], change)
        start = inputs.initial_weights(network, self.problem.seed, number)
        return parity.training_trial(network, batches[number], start, change[: len(start)], change[len(start) :])

    def handed_over(self, scratch: Path) -> Split:
        """The runner's data. If batches are contiguous, the trials' samples follow the data set in their order."""
        if self.problem.shuffle:
            return self.data
        rows, extended = self._batches().ravel(), split_in(scratch, "data", self.data.shape)
        with shutil.copyfile(self.data.images_path, extended.images_path).open("ab") as file:
            file.write(self.data.images[rows].tobytes())
        write_raw(extended.labels_path, np.concatenate([self.data.labels, self.data.labels[rows]]))
        return extended

    def band(self) -> Band | None:
        """Where the full training should end, if there is one."""
        problem, network = self.problem, self.problem.network
        if network.task == "infer" or not problem.epochs:
            return None

        def end_of(run: int) -> Ending:
            train = self.train
            weights = training.train(problem, train.images, train.labels, run) if run else _trained(problem, train)
            return _sound(problem, self._ending(_finite(weights)))

        def fill(folder: Path) -> None:
            endings = tuple(model.in_parallel(end_of, range(training.RUNS)))
            band = Band(endings=endings, test_count=self.test.count, least_width=training.least_width(network))
            (folder / "band.json").write_text(band.model_dump_json())

        band = Band.model_validate_json((cache.ensure(_entry("band", problem), fill) / "band.json").read_bytes())
        for ending in band.endings:  # an earlier release may have stored it
            _sound(problem, ending)
        return band


def expect(problem: Problem, log: Path) -> Expected:
    return Expected(problem, *ensure_data(problem.dataset, log))
