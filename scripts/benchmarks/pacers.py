"""Does the pacer narrow the intervals? The spread between rounds of each cell: raw, and relative to each workload.

Usage: python scripts/benchmarks/pacers.py [KEY=VALUE...]
"""

import contextlib
import math
import statistics
from pathlib import Path

from common import LOG, read_settings, runnable_cells, with_command

from samestep.analyse.intervals import rate, relative_rate
from samestep.measure.heat import RunnerLane
from samestep.measure.machine import hold_machine
from samestep.measure.round import TURNS, pacer_lane
from samestep.measure.session import open_session
from samestep.plan.cells import Cell
from samestep.prepare.expected import Expected

CANDIDATES = ("product", "interpreter", "memory")


def one_round(cell: Cell, expected: Expected) -> dict[str, float]:
    script = str(Path(__file__).resolve().with_name("pacer_candidate.py"))
    assert cell.pacer
    programs = {"pacer": cell.pacer} | {x: with_command(cell.pacer, "{python}", script, x) for x in CANDIDATES}
    with contextlib.ExitStack() as stack:
        runner = RunnerLane(stack.enter_context(open_session(cell, expected, LOG, 600)), expected)
        runner.warm_up()
        pacers = {name: stack.enter_context(pacer_lane(x, cell.threads, LOG)) for name, x in programs.items()}
        around, own = [[lane.take_slice() for lane in pacers.values()]], []
        for _ in range(TURNS):
            own.append(runner.take_slice())
            around.append([lane.take_slice() for lane in pacers.values()])
    paces = (relative_rate(own, slices) for slices in zip(*around, strict=True))
    return {"raw": rate(own), **dict(zip(pacers, paces, strict=True))}


def main() -> None:
    settings = read_settings("runners=numpy,keras-torch,tch", "models=mlp", "rounds=8")
    cells = list(runnable_cells(settings))
    with hold_machine(alone=True):
        rounds = [[one_round(*pair) for pair in cells] for _ in range(settings.round_count)]
    print(f"Standard deviation over {len(rounds)} rounds\n{'':28}" + "".join(f"{name:>13}" for name in rounds[0][0]))
    for (cell, _), own in zip(cells, zip(*rounds, strict=True), strict=True):
        spreads = (statistics.stdev(math.log(x[name]) for x in own) for name in own[0])
        print(f"{cell.label:28}" + "".join(f"{spread:13.1%}" for spread in spreads))


if __name__ == "__main__":
    main()
