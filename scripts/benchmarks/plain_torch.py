"""The speed of `torch` under the harness, as a share of a plain script's that times itself, the two in alternation.

Usage: python scripts/benchmarks/plain_torch.py [KEY=VALUE...]; `rounds` is the number of pairs of processes.
"""

import statistics
from pathlib import Path

from common import LOG, geometric_estimate, read_settings, runnable_cells, warm_up, with_command

from samestep.driver.session import open_session
from samestep.hardware.lock import hold_machine
from samestep.measure.lanes import RunnerLane
from samestep.plan.cells import Cell
from samestep.reference import inputs
from samestep.tasks.task import Task

TURNS = 30  # of each side, in one pair of processes
SCRIPTS = [str(Path(__file__).resolve().with_name(name)) for name in ("self_timed.py", "plain_torch_script.py")]


def share(cell: Cell, task: Task) -> float:
    """The median ratio of neighbouring turns, in one pair of processes."""
    assert cell.program
    plain_cell = cell.model_copy(
        update={"program": with_command(cell.program, cell.program.setup.command[0], *SCRIPTS)}
    )
    batches, ratios = inputs.training_batches(cell.problem, task.data.count), []
    with open_session(cell, task, LOG, 600) as session, open_session(plain_cell, task, LOG, 600) as script:
        runner, plain = RunnerLane(session, task), RunnerLane(script, task)
        warm_up(runner, plain)
        for turn in range(TURNS):
            with runner.turn():
                steps, seconds = runner.take_slice(first=True)
            with plain.turn():
                own = batches.take(range(turn * steps, (turn + 1) * steps), axis=0, mode="wrap")
                ratios.append(steps / seconds / script.run("alone", own)[0]["steps_per_s"])
    return statistics.median(ratios)


def main() -> None:
    settings = read_settings("runners=torch", "models=resnet,gpt", "rounds=6")
    with hold_machine("a benchmark", alone=True):
        for cell, task in runnable_cells(settings):
            ratio, low, high = geometric_estimate([share(cell, task) for _ in range(settings.rounds or 4)])
            print(f"{cell.label}: {ratio:.3f} ({low:.3f} to {high:.3f}) of the plain script's speed", flush=True)


if __name__ == "__main__":
    main()
