"""Does the pacer narrow the intervals? The spread between rounds of each cell: raw, and relative to each workload.

Usage: python scripts/benchmarks/pacers.py [KEY=VALUE...]
"""

import contextlib
import math
import statistics
from pathlib import Path

from common import LOG, read_settings, relative_rate, runnable_cells, warm_up, with_command

from samestep.driver.session import open_session
from samestep.hardware.lock import hold_machine
from samestep.measure.lanes import RunnerLane, pacer_lane
from samestep.plan.cells import Cell
from samestep.tasks.task import Task

CANDIDATES = ("product", "interpreter", "memory")


def one_round(cell: Cell, task: Task) -> dict[str, float]:
    script = str(Path(__file__).resolve().with_name("pacer_candidate.py"))
    assert cell.pacer
    programs = {"pacer": cell.pacer} | {x: with_command(cell.pacer, "{python}", script, x) for x in CANDIDATES}
    with contextlib.ExitStack() as stack:
        runner = RunnerLane(stack.enter_context(open_session(cell, task, LOG, 600)), task)
        warm_up(runner)
        pacers = {name: stack.enter_context(pacer_lane(x, cell.threads, LOG)) for name, x in programs.items()}
        return {"raw": relative_rate(runner, None)} | {name: relative_rate(runner, x) for name, x in pacers.items()}


def main() -> None:
    settings = read_settings("runners=numpy,keras-torch,tch", "models=mlp", "rounds=8")
    cells = list(runnable_cells(settings))
    with hold_machine("a benchmark", alone=True):
        rounds = [[one_round(*pair) for pair in cells] for _ in range(settings.rounds or 4)]
    print(f"Standard deviation over {len(rounds)} rounds\n{'':28}" + "".join(f"{name:>13}" for name in rounds[0][0]))
    for (cell, _), own in zip(cells, zip(*rounds, strict=True), strict=True):
        spreads = (statistics.stdev(math.log(x[name]) for x in own) for name in own[0])
        print(f"{cell.label:28}" + "".join(f"{spread:13.1%}" for spread in spreads))


if __name__ == "__main__":
    main()
