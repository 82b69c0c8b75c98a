"""The task `train`: a step is a forward pass, a backward pass and an update."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from samestep import protocol
from samestep.diagnose import lookalikes
from samestep.diagnose.layers import first_layer_off
from samestep.diagnose.search import diagnose_training
from samestep.driver.session import Session
from samestep.errors import CellError
from samestep.network.networks import Network
from samestep.plan.cells import Problem
from samestep.prepare import cache
from samestep.prepare.data import Split, write_split
from samestep.prepare.expected import checkpoint_weights, reference_entry, trained_weights
from samestep.reference import inputs, model, parity, training
from samestep.reference.model import Arithmetic, Array, Weights
from samestep.reference.parity import Calibration
from samestep.reference.rounding import ARITHMETIC
from samestep.reference.scores import Attempt, Samples, Score, Trial
from samestep.reference.training import Band, Ending
from samestep.store.rounds import Training
from samestep.tasks import experiments, replay
from samestep.tasks.task import LATE, Sample, Task

_COSTLY_FLOP = 5e10  # of scoring the test set; from here on, it is scored at the end of the training only
_CHECKPOINTS = 12
LONG_TRAINING_S = 60  # a full training that would take longer is cut to half of this, or less


def _checkpoints(steps: int) -> list[int]:
    """Gives the step counts at which to score a training, closer together where accuracy still climbs fast."""
    return sorted({max(1, round(steps * (part / _CHECKPOINTS) ** 1.5)) for part in range(1, _CHECKPOINTS + 1)})


@dataclass(frozen=True)
class _OnSamples:
    """A problem whose data is just a few samples."""

    problem: Problem
    samples: Samples

    def handed_over(self, scratch: Path) -> Split:
        return write_split(scratch, *self.samples)


class Train(Task):
    @property
    def data(self) -> Split:
        return self.train

    def weights(self) -> Weights:
        return self._start(None)

    def _start(self, trial: int | None) -> Weights:
        network = self.problem.network
        return (
            checkpoint_weights(network)
            if network.checkpoint
            else inputs.initial_weights(network, self.problem.seed, trial)
        )

    def _problem_of_trials(self) -> Problem:
        return self.problem.model_copy(update={"shuffle": True, "epochs": 0})

    def _work_out_trials(self) -> tuple[list[Trial], Calibration]:
        return parity.training_trials(self.problem, self.samples, self._start)

    def _trial_from(self, number: int, batches: Array, samples: Samples, stored: Weights) -> Trial:
        network = self.problem.network
        start = self._start(number)
        change, counted = stored[: len(start)], stored[len(start) :]
        return Trial(start, batches, samples, list(network.parameters), start, change, counted or None)

    def band(self) -> Band:
        """Gives the range in which the full training should end."""
        problem = self.problem

        def end_of(run: int) -> Ending:
            if run:
                return self.sound_ending(training.train(problem, self.train.images, self.train.labels, run))
            return self.sound_ending(trained_weights(problem, self.train))

        def fill(folder: Path) -> None:
            endings = tuple(model.in_parallel(end_of, range(training.RUNS)))
            band = Band(endings=endings, test_count=self.test.count, least_width=training.least_width(problem.network))
            (folder / "band.json").write_text(band.model_dump_json())

        folder = cache.ensure(reference_entry("band", problem), fill)
        return Band.model_validate_json((folder / "band.json").read_bytes())

    def work_out(self) -> None:
        super().work_out()
        if lookalikes.applies(self):
            lookalikes.faulty_answers(self)
        if self.problem.epochs:
            self.band()
        if under_sgd := parity.under_sgd(self.problem):
            replace(self, problem=under_sgd).work_out()

    def work(self, session: Session, batches: Array) -> float:
        return session.train(batches)

    def requests(self, path: str, steps: int, batch: int) -> list[protocol.Request]:
        return [protocol.Batches(verb="train", path=path, steps=steps, batch=batch)]

    def make_trial(self, network: Network, weights: Weights, data: Samples, batches: Array) -> Trial:
        return parity.training_trial(network, weights, data, batches)

    def emulate(self, network: Network, trial: Trial, arithmetic: Arithmetic) -> Weights:
        return parity.emulated_training(network, trial, arithmetic)

    def _answer(self, session: Session, requests: Sequence[Array]) -> tuple[Weights, list[float]]:
        times = [session.train(batches) for batches in requests]
        return session.save(), times

    def experiments(self, trial: Trial, kinds: Collection[str]) -> list[experiments.Repeats]:
        return [
            experiments.small_probe(self.problem, self.samples),
            experiments.smooth_twin(self.problem, trial, kinds),
        ]

    def diagnose(self, network: Network, attempts: Sequence[Attempt], unit: float, rate_is_right: bool) -> str:
        return diagnose_training(network, attempts, unit, rate_is_right)

    def locate(self, session: Session, trial: Trial) -> tuple[str, Score | None]:
        problem, program = session.cell.problem, session.cell.program
        assert program
        # Adam's first step shows only a gradient's signs.
        if (under_sgd := parity.under_sgd(problem)) and "sgd" in program.setup.optimizers:
            with session.another(_OnSamples(under_sgd, trial.samples)) as second:
                return self.locate(second, replace(trial, batches=trial.own_batches))
        one_step = self.make_trial(problem.network, trial.weights, trial.samples, trial.own_batches[:1])
        one_step = replace(one_step, batches=trial.batches[:1], fine=trial.fine)
        unit = parity.least_unit(one_step, self.emulate(problem.network, one_step, ARITHMETIC[problem.precision]))
        score = self.attempt(session, one_step, [], unit).score
        if layer := first_layer_off(problem.network, score):
            return layer, score
        return "" if under_sgd else "every layer's gradient is right in the first step", None

    def hidden_fault(self, answers: Sequence[Weights]) -> str:
        return lookalikes.lookalike(self, answers)

    def refuse_early_replies(self, session: Session) -> None:
        batches = self.trial(0).batches
        seconds = session.train(batches)
        _, save_s = session.save_flat()
        replay.check_finished(session, batches, save_s, allowed_s=max(0.005, seconds))

    def _affordable_steps(self, session: Session, steps: int) -> int:
        """Halves a training that would take this runner too long, so that slow runners share a few cuts."""
        batches = self.trial(0).batches
        step_s = min(session.train(batches) for _ in range(2)) / len(batches)
        if steps * step_s <= LONG_TRAINING_S:
            return steps
        halvings = math.ceil(math.log2(2 * steps * step_s / LONG_TRAINING_S))
        return max(1, steps >> halvings)

    def check_in_full(self, session: Session) -> tuple[Training | None, str]:
        if not self.problem.epochs:
            return None, ""
        all_steps = len(inputs.training_batches(self.problem, self.train.count))
        steps = self._affordable_steps(session, all_steps) if session.cell.may_cut_training else all_steps
        if steps == all_steps:
            return self._train_to_the_end(session)
        network = self.problem.network.model_copy(update={"steps": steps})
        shorter = replace(self, problem=self.problem.model_copy(update={"network": network}))
        result, fault = shorter._train_to_the_end(session)
        return result.model_copy(update={"cut": (steps, all_steps), "target": None}), fault

    def _train_to_the_end(self, session: Session) -> tuple[Training, str]:
        network, band, start = self.problem.network, self.band(), self.weights()
        batches = inputs.training_batches(self.problem, self.train.count)
        score_checkpoints = network.forward_flop * self.test.count <= _COSTLY_FLOP
        curve: list[tuple[int, float, float]] = []
        done, seconds = 0, 0.0
        session.load(start)
        for stop in _checkpoints(len(batches)):
            seconds += session.train(batches[done:stop])
            done = stop
            if not score_checkpoints and stop < len(batches):
                continue
            weights = session.save()
            if not all(np.isfinite(weight).all() for weight in weights):
                raise CellError("wrong", f"its weights hold NaN or infinity after {stop} steps")
            ending = training.ending(network, start, weights, self.test.images, self.test.labels)
            curve.append((stop, seconds, ending.accuracy))
            if ending.accuracy >= band.target:
                score_checkpoints = False
        verdict, why = band.judge(ending)
        result = Training(
            accuracy=ending.accuracy,
            loss=ending.loss,
            seconds=seconds,
            curve=tuple(curve),
            target=band.target,
            drift=why if verdict == "drifted" else "",
        )
        return result, why if verdict == "wrong" else ""

    def take_sample(self, session: Session, requests: list[Array]) -> Sample:
        seconds = session.train(requests[-1])
        weights, save_s = session.save_flat()
        return Sample(requests, seconds, weights, save_s)

    def verify(self, session: Session, sample: Sample) -> None:
        replay.check_moving(session, self)
        replay.check_steps(session, self, sample.requests, sample.answer)
        replay.check_finished(session, sample.requests[-1], sample.fetch_s, max(0.001, LATE * sample.seconds))
