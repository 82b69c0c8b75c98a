"""The line that each round prints: what it showed, how many cells are done, and how long the rest will take."""

import itertools
import json
import math
import statistics
import sys
import time
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import NamedTuple

from samestep.store.attempts import place_of
from samestep.workflow.run import Run

_LEAST_ROUND_S = 1.5  # a heat, and the start of its job
_DOUBT = 4  # the factor by which one cell may misjudge the others; more cells misjudge them less


class Ended(NamedTuple):
    output: str
    seconds: float
    repeat_s: float  # what a later round of this cell should take
    last: bool  # its outcome spares the cell's other rounds
    further_s: float = 0  # what the rounds that a wide interval adds may take
    at: float = 0  # when it ended


def _is_first(job: Path) -> bool:
    return place_of(job.stem)[0] == 0


def _duration(seconds: float) -> str:
    return f"{seconds:.0f} s" if seconds < 90 else f"{seconds / 60:.0f} min"


def _bounds(jobs: Sequence[Path], ended: Sequence[Ended], between: float) -> tuple[float, float]:
    """The least and the most seconds for these jobs, given those that have ended in cells of a like cost."""
    if not ended:
        return _LEAST_ROUND_S * len(jobs), math.inf if jobs else 0
    repeat = {Path(x.output).parent: x.repeat_s for x in ended}
    first = statistics.fmean([x.seconds for x in ended if _is_first(Path(x.output))] or [x.seconds for x in ended])
    later, doubt = statistics.fmean(repeat.values()), _DOUBT ** len(repeat) ** -0.5
    least, most = 0.0, 0.0
    for job in jobs:
        if job.parent in repeat:
            least, most = (total + between + repeat[job.parent] for total in (least, most))
        else:
            usual = first if _is_first(job) else later
            least, most = least + between + max(usual / doubt, _LEAST_ROUND_S), most + between + usual * doubt
    further = {Path(x.output).parent: x.further_s * (1 + between / (x.repeat_s or 1)) for x in ended}
    cells = len(repeat.keys() | {job.parent for job in jobs})
    return least, max(least, most + statistics.fmean(further.values()) * cells)


def time_left(jobs: Sequence[Path], ended: Sequence[Ended], costly: Collection[Path] = ()) -> str:
    """Gives a range that narrows as cells show their cost, with room for further rounds.

    The `costly` cells and the others say nothing of each other, so it is a lower bound until both have had a round.
    """
    gaps = [later.at - later.seconds - earlier.at for earlier, later in itertools.pairwise(ended)]
    between = max(0, statistics.median(gaps or [0]))  # Snakemake's own time, and the start of the job
    least, most = 0.0, 0.0
    for kind in (False, True):
        own = [x for x in ended if (Path(x.output).parent in costly) == kind]
        low, high = _bounds([job for job in jobs if (job.parent in costly) == kind], own, between)
        least, most = least + low, most + high
    if math.isinf(most):
        return f"at least {_duration(least)}"
    return "about " + " to ".join(dict.fromkeys(map(_duration, (least, most))))


def _appended(path: Path, lines: Sequence[str]) -> list[str]:
    """Adds lines to a file that other jobs add to as well, and gives all that are whole."""
    with path.open("a", encoding="utf-8") as file:
        file.write("".join(f"{line}\n" for line in lines))
    return path.read_text("utf-8").split("\n")[:-1]


def expect_jobs(run: Run, jobs: Sequence[Path] = ()) -> set[Path]:
    """Counts these jobs in, and gives all that the run has planned so far."""
    return set(map(Path, _appended(run.folder / "planned.txt", list(map(str, jobs)))))


def expect_costly(run: Run, cells: Sequence[Path] = ()) -> set[Path]:
    """Notes the folders of cells whose steps are long, and gives all that are known."""
    return set(map(Path, _appended(run.folder / "costly.txt", list(map(str, cells)))))


def report_progress(run: Run, job: Ended, showed: str) -> None:
    planned, own = expect_jobs(run), json.dumps(job._replace(at=time.time()))
    ended = [Ended(*json.loads(line)) for line in _appended(run.folder / "ended.jsonl", [own])]
    over, done = {Path(x.output).parent for x in ended if x.last}, {Path(x.output) for x in ended}
    left = [path for path in planned - done if path.parent not in over]
    cells = len({path.parent for path in planned})
    rounds = f"{len(planned) - len(left)}/{len(planned)} rounds"
    done_cells = f"{cells - len({path.parent for path in left})}/{cells} cells done"
    estimate = time_left(left, ended, expect_costly(run))
    print(f"[{rounds}, {done_cells}, {estimate} left] {showed}", file=sys.stderr, flush=True)
