"""What studies ask of a process after its last visit, and so never during timing."""

import statistics
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from samestep.driver.launch import only_cpus
from samestep.driver.session import Session
from samestep.errors import CellError
from samestep.measure.checks import check_parity
from samestep.measure.lanes import SLICE_S
from samestep.reference import inputs
from samestep.store.privacy import scrub
from samestep.store.rounds import Shapes
from samestep.tasks import make_task
from samestep.tasks.task import Task

_BANDWIDTH_BYTES = 2**29  # more than a processor's caches hold
_PROFILE_S = 0.08
_MOST_PROFILED_STEPS = 96
_MOST_OPERATIONS = 200
_PASSES = 9


def _billions_a_second(work: Callable[[int], tuple[float, float]], steps: int) -> float:
    """Gives the median rate of a few slices. `work` takes so many steps, and gives their amount and their seconds."""
    rates = []
    for _ in range(7):
        amount, seconds = work(steps)
        rates.append(amount / seconds / 1e9)
        steps = max(1, round(steps * SLICE_S / seconds))
    return statistics.median(rates[2:])


def peak_gflops(session: Session) -> float:
    return _billions_a_second(session.peak, steps=20)


def device_bandwidth_gb_s(session: Session) -> float:
    return _billions_a_second(session.bandwidth, steps=1)


def host_bandwidth_gb_s(threads: int) -> float:
    """Measures how fast so many threads can read the host's memory, in the product of a matrix and a vector."""
    parts = np.array_split(np.ones((_BANDWIDTH_BYTES // 4096, 1024), np.float32), threads)

    def read(steps: int) -> tuple[float, float]:
        start = time.perf_counter()
        for _ in range(steps):
            list(pool.map(lambda part: part @ part[0], parts))
        return steps * _BANDWIDTH_BYTES, time.perf_counter() - start

    with only_cpus(threads), ThreadPoolExecutor(threads) as pool:
        return _billions_a_second(read, steps=1)


def profile(session: Session, task: Task, step_s: float) -> dict[str, float]:
    """Takes one short profile. Gives the seconds a step of each operation."""
    steps = max(1, min(_MOST_PROFILED_STEPS, round(_PROFILE_S / step_s)))
    batches = inputs.batches(task.problem, task.data.count, 1)[:steps]
    operations = session.profile(batches)
    longest = sorted(operations.items(), key=lambda item: -item[1])[:_MOST_OPERATIONS]
    return {scrub(name, session.cell.program)[:120]: seconds / len(batches) for name, seconds in longest if seconds > 0}


def typical_profile(profiles: Sequence[Mapping[str, float]]) -> dict[str, float]:
    """Gives each operation's median time."""
    names = dict.fromkeys(name for profile in profiles for name in profile)
    medians = {name: statistics.median(profile.get(name, 0) for profile in profiles) for name in names}
    return {name: float(f"{seconds:.4g}") for name, seconds in medians.items() if seconds}


def vary_batch(session: Session, task: Task, log: Path) -> Shapes:
    """Sixteen sizes, spread evenly around the usual one, against as many steps at the usual one."""
    problem = task.problem
    usual, count = problem.batch, task.data.count
    reach = sorted({round(min(usual - 1, count - usual) * part / 32) for part in range(1, 9)} - {0})
    sizes = [usual + sign * offset for offset in reach for sign in (-1, 1)]
    if not sizes:
        raise CellError("unsupported", f"batch {usual} leaves no room to vary")
    order = inputs.batches(problem.model_copy(update={"batch": 1}), count, 1).ravel()

    def one_pass(sizes: list[int]) -> float:
        starts = [at * usual % (count - size + 1) for at, size in enumerate(sizes)]
        return sum(
            task.work(session, order[None, start : start + size]) for start, size in zip(starts, sizes, strict=True)
        )

    session.load(task.weights())
    first_pass_s = one_pass(sizes)
    passes = [(one_pass(sizes), one_pass([usual] * len(sizes))) for _ in range(_PASSES)]
    if problem.shuffle:  # contiguous trials would need their own samples in the runner's data
        other = make_task(problem.model_copy(update={"batch": sizes[0]}), log)
        if fault := check_parity(session, other).fault:
            raise CellError("wrong", f"at batch {sizes[0]}: {fault}")
    varying, fixed = (statistics.median(times) / len(sizes) for times in zip(*passes, strict=True))
    return Shapes(sizes=len(sizes), first_pass_s=first_pass_s, varying_step_s=varying, fixed_step_s=fixed)
