"""What the benchmarks share."""

import math
import statistics
import sys
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime

from samestep import paths
from samestep.analyse.intervals import Estimate, LogMean
from samestep.analyse.samples import log_pace
from samestep.cli.options import settings_from
from samestep.measure.lanes import Lane, take_visit
from samestep.measure.requests import FIRST_LOOK
from samestep.plan.cells import Cell, Program
from samestep.plan.selection import find_machine, select_cells
from samestep.plan.settings import Settings
from samestep.store.rounds import Visit
from samestep.tasks import make_task
from samestep.tasks.task import Task

LOG = paths.LOGS / "benchmark.log"


def read_settings(*defaults: str) -> Settings:
    """KEY=VALUE words on the command line win over the benchmark's own."""
    return settings_from([*defaults, *sys.argv[1:]], None)


def runnable_cells(settings: Settings) -> Iterator[tuple[Cell, Task]]:
    return ((x, make_task(x.problem, LOG)) for x in select_cells(settings, find_machine(settings)) if x.program)


def with_command(program: Program | None, *command: str) -> Program:
    assert program
    return program.model_copy(update={"setup": program.setup.model_copy(update={"command": command})})


def warm_up(*lanes: Lane) -> None:
    for lane in lanes:
        with lane.turn():
            lane.warm_up()


def relative_rate(lane: Lane, other: Lane | None, visits: int = FIRST_LOOK) -> float:
    """Gives one lane's steps for each of another's, or else in a second."""
    taken = (take_visit(lane, other) for _ in range(visits))
    logs = [log_pace(Visit(date=datetime.now(UTC), slices=own, pacer_slices=around)) for own, around in taken]
    return math.exp(statistics.fmean(logs))


def geometric_estimate(values: Iterable[float]) -> Estimate:
    return LogMean.of(list(map(math.log, values))).estimate()
