"""How often does a row's 95% interval hold its true speed, when the real race decides what to measure?

Usage: python scripts/benchmarks/coverage_of_intervals.py TRIALS [VISITS.jsonl.gz...]
Without files the noise is made up. simulation.py says what a file of visits holds.
"""

import functools
import random
import statistics
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from simulation import MadeUp, Noise, Recording, Replayed, SimulatedBench, entrant, read_recordings

from samestep.analyse.rows import Row, make_rows
from samestep.questions.loop import answer
from samestep.questions.priorities import priorities_for
from samestep.questions.race import Race
from samestep.store.log import Log
from samestep.workflow.planning import usual_budget_s

Runners = dict[str, tuple[float, Noise]]  # by name, which is FRAMEWORK or FRAMEWORK.VARIANT


class Case(NamedTuple):
    name: str
    runners: Callable[[random.Random], Runners]
    watched: str  # the framework whose best row counts; empty for every row


def race(runners: Runners, preset: str, budget_s: float | None = None) -> list[Row]:
    entrants, log = [entrant(name, name.partition(".")[0]) for name in runners], Log()
    question = Race(entrants, budget_s or usual_budget_s(preset, len(entrants)), priorities_for(None, preset))
    answer(question, SimulatedBench(runners), log)
    return make_rows([log.so_far(one.entry) for one in entrants])


def unlike(draw: random.Random, count: int = 5) -> Runners:
    return {f"r{at}": (draw.uniform(0.5, 1), MadeUp(draw)) for at in range(count)}


def replayed(recordings: dict[str, Recording], draw: random.Random) -> Runners:
    start_s = draw.uniform(0, 1000)
    return {name: (recording.speed, Replayed(draw, recording, start_s)) for name, recording in recordings.items()}


def cases(files: list[str]) -> Iterator[Case]:
    for path in map(Path, files):
        yield Case(path.name, functools.partial(replayed, read_recordings(path)), "")
    if not files:
        yield Case("every row", unlike, "")
        yield Case("processes differ by 20%", lambda x: unlike(x) | {"odd": (0.8, MadeUp(x, process=0.2))}, "odd")
        yield Case("best of five", lambda x: unlike(x, 3) | {f"v.{at}": (0.9, MadeUp(x)) for at in range(5)}, "v")


def coverage(case: Case, preset: str, trials: int) -> tuple[float, float]:
    """Gives the share of the intervals that held, and their median half-width."""
    draw, held, widths = random.Random(0), [], []
    for _ in range(trials):
        rows = race(runners := case.runners(draw), preset)
        for row in [row for row in rows if row.entry.framework == case.watched][:1] or rows:
            if row.speed and row.speed.low and row.speed.high:
                held.append(row.speed.low < runners[row.runner][0] < row.speed.high)
                widths.append(row.speed.half_width or 0)
    return statistics.fmean(held), statistics.median(widths)


if __name__ == "__main__":
    if len(sys.argv) < 2 or not sys.argv[1].isdigit():
        sys.exit(__doc__)
    for one in cases(sys.argv[2:]):
        for name in ("full", "quick"):
            share, width = coverage(one, name, int(sys.argv[1]))
            print(f"{one.name}, {name}: held {share:.1%}; median half-width {width:.1%}", flush=True)
