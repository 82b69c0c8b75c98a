"""A Python runner's speed in a visit, as a share of its speed in one long loop of its own, the two in alternation.

Usage: python scripts/benchmarks/harness_share.py [KEY=VALUE...]; `rounds` is the number of alternations.
"""

import statistics
from pathlib import Path

from common import LOG, geometric_estimate, read_settings, runnable_cells, warm_up, with_command

from samestep.driver.session import open_session
from samestep.hardware.lock import hold_machine
from samestep.measure.lanes import RunnerLane, pacer_lane, take_visit
from samestep.plan.cells import Cell
from samestep.reference import inputs
from samestep.tasks.task import Task


def shares(cell: Cell, task: Task, count: int) -> list[float]:
    assert cell.program and cell.pacer
    python, *script = cell.program.setup.command
    wrapped = with_command(cell.program, python, str(Path(__file__).resolve().with_name("self_timed.py")), *script)
    batches, found = inputs.batches(cell.problem, task.data.count, 8), []
    with open_session(cell.model_copy(update={"program": wrapped}), task, LOG, 600) as session:
        runner = RunnerLane(session, task)
        warm_up(runner)
        with pacer_lane(cell.pacer, cell.threads, LOG) as pacer:
            for _ in range(count):
                with runner.turn():
                    runner.restart()  # both sides take the same steps, since late ones need not cost what early ones do
                slices, _ = take_visit(runner, pacer)
                with runner.turn():
                    session.load(task.weights())
                    alone = session.run("alone", batches[: max(10, len(slices) * runner.steps)])[0]["steps_per_s"]
                found.append(statistics.harmonic_mean([steps / seconds for steps, seconds in slices]) / alone)
    return found


def main() -> None:
    settings = read_settings("runners=numpy,torch,jax", "models=mlp", "rounds=20")
    with hold_machine("a benchmark", alone=True):
        for cell, task in runnable_cells(settings):
            share, low, high = geometric_estimate(shares(cell, task, settings.rounds or 4))
            print(f"{cell.label}: {share:.3f} ({low:.3f} to {high:.3f}) of its speed alone", flush=True)


if __name__ == "__main__":
    main()
