"""A Python runner's speed in a heat, as a share of its speed in one long loop of its own, the two in alternation.

Usage: python scripts/benchmarks/harness_share.py [KEY=VALUE...]; `rounds` is the number of alternations.
"""

import statistics
from pathlib import Path

from common import LOG, read_settings, runnable_cells, with_command

from samestep.analyse.intervals import geometric_estimate
from samestep.measure.heat import RunnerLane, run_heat
from samestep.measure.machine import hold_machine
from samestep.measure.round import pacer_lane
from samestep.measure.session import open_session
from samestep.plan.cells import Cell
from samestep.prepare.expected import Expected
from samestep.reference import inputs

SLICES = 4  # against one loop of their length


def shares(cell: Cell, expected: Expected, count: int) -> list[float]:
    assert cell.program and cell.pacer
    python, *script = cell.program.setup.command
    wrapped = with_command(cell.program, python, str(Path(__file__).resolve().with_name("self_timed.py")), *script)
    batches, found = inputs.batches(cell.problem, expected.data.count, 8), []
    with open_session(cell.model_copy(update={"program": wrapped}), expected, LOG, 600) as session:
        runner = RunnerLane(session, expected)
        runner.warm_up()
        with pacer_lane(cell.pacer, cell.threads, LOG) as pacer:
            for _ in range(count):
                with runner.turn():
                    runner.restart()  # both sides take the same steps, since late ones need not cost what early ones do
                slices = run_heat([pacer, runner], SLICES)[1]
                with runner.turn():
                    session.load(expected.weights())
                    alone = session.run("alone", batches[: max(10, SLICES * runner.steps)])[0]["steps_per_s"]
                found.append(statistics.harmonic_mean([steps / seconds for steps, seconds in slices]) / alone)
    return found


def main() -> None:
    settings = read_settings("runners=numpy,torch,jax", "models=mlp", "rounds=20")
    with hold_machine(alone=True):
        for cell, expected in runnable_cells(settings):
            share, low, high = geometric_estimate(shares(cell, expected, settings.round_count))
            print(f"{cell.label}: {share:.3f} ({low:.3f} to {high:.3f}) of its speed alone", flush=True)


if __name__ == "__main__":
    main()
