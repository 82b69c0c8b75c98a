"""Does a verdict depend on the seed? Tries many seeds, in one process for each runner.

Usage: python scripts/benchmarks/parity_seeds.py [KEY=VALUE...]; `rounds` is the number of seeds, from `seed` on.
"""

import contextlib
import shutil
import statistics
from dataclasses import replace

from common import LOG, read_settings, runnable_cells

from samestep.analyse.rows import grouped
from samestep.driver.session import open_session
from samestep.measure.checks import Checked, check_parity
from samestep.plan.cells import Cell, Problem
from samestep.reference.parity import under_sgd
from samestep.tasks import make_task


def _checks(cells: list[Cell], problem: Problem, seeds: range) -> list[list[Checked]]:
    """For each seed, each cell's check."""
    first, checks = make_task(problem, LOG), []
    with contextlib.ExitStack() as stack:
        own = (cell.model_copy(update={"problem": problem}) for cell in cells)
        sessions = [stack.enter_context(open_session(cell, first, LOG, 10**6)) for cell in own]
        for seed in seeds:
            task = replace(first, problem=problem.model_copy(update={"seed": seed}))
            checked = (check_parity(session, task, explain=False) for session in sessions)
            checks.append([replace(x, attempts=[]) for x in checked])
            for kind in ("trials", "unbiased") if seed else ():  # hundreds of them would fill the cache
                shutil.rmtree(task.beside_trials(kind), ignore_errors=True)
    return checks


def main() -> None:
    settings = read_settings("runners=torch,jax", "models=resnet,gpt", "rounds=200")
    seeds = range(settings.seed, settings.seed + (settings.rounds or 1))
    for cells in grouped((cell for cell, _ in runnable_cells(settings)), lambda cell: cell.problem.key).values():
        for problem in filter(None, (cells[0].problem, under_sgd(cells[0].problem))):
            for cell, checks in zip(cells, zip(*_checks(cells, problem, seeds), strict=True), strict=True):
                scores, trials = [x.parity.score for x in checks], [y for x in checks for y in x.parity.trials]
                print(
                    f"{cell.label}, {problem.network.optimizer.name}: {sum(bool(x.fault) for x in checks)} of "
                    f"{len(seeds)} seeds fail, and {sum(bool(x.parity.rounding) for x in checks)} pass as rounding; "
                    f"median {statistics.median(scores):.2g}, worst {max(scores):.3g}; "
                    f"{sum(x > 16 for x in trials)} of {len(trials)} single trials are over 16",
                    flush=True,
                )


if __name__ == "__main__":
    main()
