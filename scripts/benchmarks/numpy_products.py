"""The NumPy runner's speed as a share of what its matrix products alone allow, with the two measured in alternation.

Usage: python scripts/benchmarks/numpy_products.py [KEY=VALUE...], with settings such as rounds=3 or threads=1.
"""

from contextlib import ExitStack
from pathlib import Path

from common import LOG, geometric_estimate, read_settings, relative_rate, runnable_cells, warm_up, with_command

from samestep.driver.session import open_session
from samestep.hardware.lock import hold_machine
from samestep.measure.lanes import RunnerLane
from samestep.plan.cells import Cell
from samestep.tasks.task import Task


def one_round(cell: Cell, task: Task) -> tuple[float, str]:
    """The speed of the whole step over that of its products, each in a fresh process, and the BLAS that ran."""
    script = str(Path(__file__).resolve().with_name("numpy_products_runner.py"))
    products_only = cell.model_copy(update={"program": with_command(cell.program, "{python}", script, "{dir}")})
    with hold_machine("a benchmark", alone=True), ExitStack() as stack:
        lanes = []
        for entrant in (products_only, cell):
            session = stack.enter_context(open_session(entrant, task, LOG, 600))
            lanes.append(RunnerLane(session, task))
            warm_up(lanes[-1])
        products, whole = lanes
        return relative_rate(whole, products), " ".join(session.details.values())


def main() -> None:
    settings = read_settings("runners=numpy", "models=mlp")
    for cell, task in runnable_cells(settings):
        ratios, blas = zip(*(one_round(cell, task) for _ in range(settings.rounds or 4)), strict=True)
        share, low, high = geometric_estimate(ratios)
        print(f"{cell.label}: {share:.2f} ({low:.2f} to {high:.2f}) of its products' speed, with {blas[0]}", flush=True)


if __name__ == "__main__":
    main()
