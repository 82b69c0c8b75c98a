"""The speed of `torch` under the harness, as a share of a plain script's that times itself, the two in alternation.

Usage: python scripts/benchmarks/plain_torch.py [KEY=VALUE...]; `rounds` is the number of pairs of processes.
"""

import statistics
from pathlib import Path

from common import LOG, read_settings, runnable_cells, with_command

from samestep.analyse.intervals import geometric_estimate
from samestep.measure.heat import RunnerLane
from samestep.measure.machine import hold_machine
from samestep.measure.session import open_session
from samestep.plan.cells import Cell
from samestep.prepare.expected import Expected
from samestep.reference import inputs

TURNS = 30  # of each side, in one pair of processes
SCRIPTS = [str(Path(__file__).resolve().with_name(name)) for name in ("self_timed.py", "plain_torch_script.py")]


def share(cell: Cell, expected: Expected) -> float:
    """The median ratio of neighbouring turns, in one pair of processes."""
    assert cell.program
    plain_cell = cell.model_copy(
        update={"program": with_command(cell.program, cell.program.setup.command[0], *SCRIPTS)}
    )
    batches, ratios = inputs.training_batches(cell.problem, expected.data.count), []
    with open_session(cell, expected, LOG, 600) as session, open_session(plain_cell, expected, LOG, 600) as script:
        runner, plain = RunnerLane(session, expected), RunnerLane(script, expected)
        runner.warm_up()
        plain.warm_up()
        for turn in range(TURNS):
            steps, seconds = runner.take_slice()
            with plain.turn():
                own = batches.take(range(turn * steps, (turn + 1) * steps), axis=0, mode="wrap")
                ratios.append(steps / seconds / script.run("alone", own)[0]["steps_per_s"])
    return statistics.median(ratios)


def main() -> None:
    settings = read_settings("runners=torch", "models=resnet,gpt", "rounds=6")
    with hold_machine(alone=True):
        for cell, expected in runnable_cells(settings):
            ratio, low, high = geometric_estimate([share(cell, expected) for _ in range(settings.round_count)])
            print(f"{cell.label}: {ratio:.3f} ({low:.3f} to {high:.3f}) of the plain script's speed", flush=True)


if __name__ == "__main__":
    main()
