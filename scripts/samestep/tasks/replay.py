"""Checks that a timed request to train did the work that it was credited with. See docs/parity.md.

The parity check ties requests of a few steps to the reference. This ties a timed slice to such requests.
"""

import statistics
import time
from collections.abc import Sequence

import numpy as np

from samestep.driver.session import Session
from samestep.errors import CellError
from samestep.prepare.expected import Expected
from samestep.reference import inputs
from samestep.reference.model import Array, Trainer, Weights
from samestep.reference.rounding import ARITHMETIC, EPSILON
from samestep.tasks.task import EARLY, TRIES, in_short_requests

_SAME = 1e-3  # of the distance travelled: far less than any skipped step leaves
_SHORTEST = 10  # steps, of which one can be dropped
_BEYOND_DOUBT_S = 0.2


def _trained(session: Session, start: Weights, requests: Sequence[Array]) -> Array:
    session.load(start)
    for batches in requests:
        session.train(batches)
    return session.save_flat()[0]


def _nudged(weights: Weights, expected: Expected, number: int) -> Weights:
    """The weights, off by many roundings of the cell's precision."""
    random, size = inputs.generator(expected.problem.seed, 5, number), max(1e-5, EPSILON[expected.problem.precision])
    return [(x * (1 + size * random.standard_normal(x.shape))).astype(np.float32) for x in weights]


def check_moving(session: Session, expected: Expected) -> None:
    """Requires one more step to change the weights.

    A runner with a budget of steps stops at the same one in long requests and in short ones, so no gap shows it.
    """
    problem, data = expected.problem, expected.train
    before, batches = session.save(), np.arange(problem.batch)[None]
    session.train(batches)
    if np.array_equal(session.save_flat()[0], flat := inputs.pack(before)):
        affordable = batches // problem.copies
        due = Trainer(problem.network, before, ARITHMETIC["fp32"]).run(data.images, data.labels, affordable)
        if (inputs.pack(due) != flat).mean() > 0.01:
            raise CellError("wrong", "it stops training: some time after a `load`, steps no longer change its weights")


def check_steps(session: Session, expected: Expected, requests: Sequence[Array], answer: Array) -> None:
    """Requires the same batches to lead to the same weights, in long requests and in short ones.

    A runner may round the two differently, and training magnifies that. So a gap counts only if it is well above
    what nudged weights leave, and near what dropping one step in ten does. If those two are close, fewer steps decide.
    """
    start, batches = expected.weights(), np.concatenate(requests)
    short = _trained(session, start, in_short_requests(batches))
    check_moving(session, expected)
    travel = np.linalg.norm(short - inputs.pack(start))

    def gap(weights: Array) -> float:
        return float(np.nan_to_num(np.linalg.norm(weights - short) / travel, nan=np.inf))

    if not (np.isfinite(travel) and travel) or gap(answer) <= _SAME:  # the parity check judges a standstill
        return
    thinned = np.delete(batches, np.s_[min(_SHORTEST, len(batches)) - 1 :: _SHORTEST], axis=0)
    if gap(answer) < gap(_trained(session, start, in_short_requests(thinned))) / 3:
        return
    nudged = (_nudged(start, expected, number) for number in range(3))
    ends = (_trained(session, x, in_short_requests(batches)) - (inputs.pack(x) - inputs.pack(start)) for x in nudged)
    chaos = max(map(gap, ends))
    if gap(answer) > 3 * chaos:
        raise CellError(
            "wrong",
            f"a timed request of {len(requests[-1])} steps does not give the weights that the same steps give in short "
            f"requests (off by {gap(answer):.0%} of the way that they moved), so it skips or changes steps",
        )
    if len(batches) >= 2 * _SHORTEST:
        fewer = [batches[: len(batches) // 2]]
        check_steps(session, expected, fewer, _trained(session, start, fewer))


def check_finished(session: Session, batches: Array, save_s: float, allowed_s: float) -> None:
    """Requires a `save` right after a request to be as quick as one at rest, which work left in a queue prevents."""
    after, at_rest = [save_s], [session.save_flat()[1]]
    while (late := min(after) - statistics.median(at_rest[1:] or at_rest)) > allowed_s:
        if len(after) > (2 if late > _BEYOND_DOUBT_S + allowed_s + 2 * max(at_rest) else TRIES):
            raise CellError("wrong", f"{EARLY}: {1000 * late:.0f} ms of a request ran later")
        session.train(batches)
        after.append(session.save_flat()[1])
        session.train(batches[:1])  # so that this save, too, has new weights to fetch
        time.sleep(min(1, 2 * after[-1]))
        at_rest.append(session.save_flat()[1])
