"""Checks a live runner against the reference, through the verbs that are timed."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from samestep.diagnose.lookalikes import lookalike
from samestep.diagnose.search import diagnose
from samestep.errors import CellError
from samestep.measure.session import Session, open_session
from samestep.plan.cells import Cell
from samestep.plan.manifests import Deviation
from samestep.prepare.expected import Expected
from samestep.reference import inputs, model, parity, training
from samestep.reference.model import Array, Weights
from samestep.reference.parity import Score, Trial
from samestep.reference.rounding import ARITHMETIC
from samestep.store.privacy import scrub
from samestep.store.rounds import Parity, Training

# Where each trial is cut into two requests. Two of the three show whether momentum survives from one to the next.
_CUTS: tuple[list[int], ...] = ([1], [], [2])
_COSTLY_FLOP = 5e10  # of scoring the test set; from here on, it is scored at the end of the training only
_HUGE = 1e30  # stands for the score of NaN, which JSON cannot hold


@dataclass(frozen=True)
class Checked:
    parity: Parity
    median: Score
    first_step_s: float
    seconds: float
    fault: str  # empty if it passed


def _deviation(cell: Cell) -> Deviation | None:
    deviation = cell.program.setup.deviation if cell.program else None
    kinds = cell.problem.network.kinds
    if deviation is None or cell.problem.network.task not in deviation.tasks:
        return None
    return deviation if not deviation.layers or kinds & set(deviation.layers) else None


def _fault(cell: Cell, median: Score, limit: float, as_fp32: float) -> str:
    if math.isinf(median.value):
        return f"{median.worst} holds NaN or infinity"
    if median.value > limit:
        error = median.tensors[median.worst][0]
        return f"{median.worst} is off by {error:.2g} (relative): parity {median.value:.3g}, limit {limit:g}"
    if cell.problem.precision in ("bf16", "fp16") and as_fp32 <= parity.LIMIT:
        return f"it computed in fp32 (parity {as_fp32:.2g} by that standard), though asked for {cell.problem.precision}"
    return ""


class Tried(NamedTuple):
    score: Score
    as_fp32: Score  # by the standard of fp32, whatever the cell's precision
    times: list[float]
    too_exact: bool
    answer: Weights


def _is_too_exact(trial: Trial, answer: Sequence[Array]) -> bool:
    """Whether nearly every number is the exact one rounded once. Arithmetic in fp32 gets about half of them so."""
    start, change, got = (np.concatenate(x, axis=None) for x in (trial.start, trial.change, answer))
    moved = np.abs(change) > 16 * np.spacing(np.abs(start))
    exact = (start.astype(np.float64) + change).astype(np.float32)
    return bool(moved.sum() >= 100 and (got == exact)[moved].mean() > 0.9)


def run_trial(session: Session, expected: Expected, number: int) -> Tried:
    trial, problem = expected.trial(number), session.cell.problem
    parts = np.split(trial.batches, _CUTS[number])
    if problem.network.task == "infer":
        session.load(expected.weights())
        replies = [session.logits(part) for part in parts]
        times, answer = [seconds for _, seconds in replies], [np.concatenate([logits for logits, _ in replies])]
    else:
        session.load(trial.start)
        times, answer = [session.work(part) for part in parts], session.save()
    score = trial.score(answer, expected.calibration().least_unit)
    as_fp32 = score if problem.precision == "fp32" else trial.score(answer)
    return Tried(score, as_fp32, times, _is_too_exact(trial, answer), answer)


def check_parity(session: Session, expected: Expected, explain: bool = True, rate_is_right: bool = False) -> Checked:
    """Runs the trials. With `explain`, a wrong answer's fault also names its cause, if that is a known one."""
    cell, calibration, deviation = session.cell, expected.calibration(), _deviation(session.cell)
    limit = max(deviation.limit, parity.LIMIT) if deviation else parity.LIMIT
    tried: list[Tried] = []
    try:
        for number in range(len(_CUTS)):
            tried.append(run_trial(session, expected, number))
    except CellError as error:
        # A switch that screening missed can fail one trial, but a runner that then breaks down has no such excuse.
        if not tried or (best := min((x.score for x in tried), key=lambda x: x.value)).value <= limit:
            raise
        raise CellError("wrong", f"{_fault(cell, best, limit, math.inf)}; then {error.reason}") from None
    scores, times = [x.score for x in tried], [seconds for x in tried for seconds in x.times]
    # One odd trial can be a switch that screening missed, but NaN is never rounding.
    median = next((score for score in scores if math.isinf(score.value)), parity.median_score(scores))
    weak = calibration.planted_score <= limit
    result = Parity(
        score=min(median.value, _HUGE),
        trials=tuple(min(score.value, _HUGE) for score in scores),
        tensor=median.worst,
        limit=limit,
        deviation=scrub(deviation.reason) if deviation and median.value > parity.LIMIT else "",
        weak=f"it would pass {calibration.planted}" if weak else "",
        too_exact=all(x.too_exact for x in tried),
    )
    fault = _fault(cell, median, limit, parity.median_score([x.as_fp32 for x in tried]).value)
    if explain and limit < median.value < math.inf and cell.problem.precision == "fp32":
        failed = {number: x.answer for number, x in enumerate(tried) if x.score.value > limit}
        fault += f"; {diagnose(expected, _CUTS, failed, rate_is_right)}"
    fault = fault or lookalike(expected, [x.answer for x in tried]) or ""
    return Checked(result, median, times[0], sum(times), fault)


def check_under_sgd(
    cell: Cell, expected: Expected, log: Path, timeout: float, any_device: bool = False
) -> Checked | None:
    """Checks a cell that trains with AdamW once more, in a process of its own that trains with SGD."""
    assert cell.program
    if not (problem := parity.under_sgd(cell.problem)) or "sgd" not in cell.program.setup.optimizers:
        return None
    cell, expected = cell.model_copy(update={"problem": problem}), replace(expected, problem=problem)
    expected.calibration()
    with open_session(cell, expected, log, timeout, any_device=any_device) as session:
        checked = check_parity(session, expected, rate_is_right=True)
    return replace(checked, fault=checked.fault and f"under SGD, {checked.fault}")


def _checkpoints(steps: int) -> list[int]:
    """A dozen step counts, closer together where accuracy still climbs fast."""
    return sorted({max(1, round(steps * (part / 12) ** 1.5)) for part in range(1, 13)})


def _train_to_the_end(session: Session, expected: Expected) -> tuple[Training, str]:
    band, problem, test = expected.band(), expected.problem, expected.test
    assert band
    start, batches = expected.weights(), inputs.training_batches(problem, expected.train.count)
    session.load(start)
    curve: list[tuple[int, float, float]] = []
    done, seconds = 0, 0.0
    costly = problem.network.forward_flop * test.count > _COSTLY_FLOP
    for stop in _checkpoints(len(batches)):
        seconds += session.work(batches[done:stop])
        done = stop
        if stop == len(batches) or not (costly or any(accuracy >= band.target for _, _, accuracy in curve)):
            weights = session.save()
            if not all(np.isfinite(weight).all() for weight in weights):
                raise CellError("wrong", f"its weights hold NaN or infinity after {stop} steps")
            ending = training.ending(problem.network, start, weights, test.images, test.labels)
            curve.append((stop, seconds, ending.accuracy))
    verdict, why = band.judge(ending)
    drift = why if verdict == "drifted" else ""
    result = Training(
        accuracy=ending.accuracy, loss=ending.loss, seconds=seconds, curve=tuple(curve), target=band.target, drift=drift
    )
    return result, why if verdict == "wrong" else ""


def _infer_everything(session: Session, expected: Expected) -> tuple[Training, str]:
    test, batch, weights = expected.test, expected.problem.batch, expected.weights()
    starts = np.minimum(np.arange(0, test.count, batch), test.count - batch)  # the last batch overlaps the one before
    batches = starts[:, None] + np.arange(batch)
    session.load(weights)
    answer: Array = np.empty((test.count, *expected.problem.network.layers[-1].output))
    answer[batches.ravel()], _ = session.logits(batches)
    exact = model.logits(expected.problem.network, weights, test.images, ARITHMETIC["fp32"])
    agreement = training.accuracy(answer, exact.argmax(axis=-1))
    fault = f"over the whole test set, only {agreement:.1%} of its predictions are the reference's"
    least = 0.98
    if agreement < least and (precision := expected.problem.precision) != "fp32":  # the format alone flips near ties
        emulated = model.logits(expected.problem.network, weights, test.images, ARITHMETIC[precision])
        least = min(least, 1 - 2 * (1 - training.accuracy(emulated, exact.argmax(axis=-1))))
    result = Training(accuracy=training.accuracy(answer, test.labels), loss=training.loss(answer, test.labels))
    return result, fault if agreement < least else ""


def check_in_full(session: Session, expected: Expected) -> tuple[Training | None, str]:
    """The whole training or test set, scored by the harness; and the fault, if it shows one."""
    if expected.problem.network.task == "infer":
        return _infer_everything(session, expected)
    return _train_to_the_end(session, expected) if expected.problem.epochs else (None, "")
