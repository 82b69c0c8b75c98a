"""The line that each round prints: what it showed, how many cells are done, and how long the rest will take."""

import itertools
import json
import statistics
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from samestep.store.attempts import place_of
from samestep.workflow.run import Run

_LEAST_ROUND_S = 1.5  # a heat, and the start of its job
_ENOUGH_CELLS = 8  # to stand for those that have not had a round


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


def time_left(jobs: Sequence[Path], ended: Sequence[Ended]) -> str:
    """A lower bound until enough cells have shown their cost. Then an estimate, with room for further rounds."""
    repeat = {Path(x.output).parent: x.repeat_s for x in ended}
    gaps = [later.at - later.seconds - earlier.at for earlier, later in itertools.pairwise(ended)]
    between = max(0, statistics.median(gaps or [0]))  # Snakemake's own time, and the start of the job
    unseen = {job.parent for job in jobs} - repeat.keys()
    if unseen and len(repeat) < _ENOUGH_CELLS:
        return "at least " + _duration(sum(_LEAST_ROUND_S + (job.parent not in unseen) * between for job in jobs))
    first = statistics.fmean([x.seconds for x in ended if _is_first(Path(x.output))] or [x.seconds for x in ended])
    later = statistics.fmean(repeat.values())
    planned = sum(between + (first if _is_first(job) else repeat.get(job.parent, later)) for job in jobs)
    further = {Path(x.output).parent: x.further_s * (1 + between / (x.repeat_s or 1)) for x in ended}
    most = planned + statistics.fmean(further.values()) * (len(further) + len(unseen))
    return "about " + " to ".join(dict.fromkeys(map(_duration, (planned, most))))


def _appended(path: Path, lines: Sequence[str]) -> list[str]:
    """Adds lines to a file that other jobs add to as well, and gives all that are whole."""
    with path.open("a", encoding="utf-8") as file:
        file.write("".join(f"{line}\n" for line in lines))
    return path.read_text("utf-8").split("\n")[:-1]


def expect_jobs(run: Run, jobs: Sequence[Path] = ()) -> set[Path]:
    """Counts these jobs in, and gives all that the run has planned so far."""
    return set(map(Path, _appended(run.folder / "planned.txt", list(map(str, jobs)))))


def report_progress(run: Run, job: Ended, showed: str) -> None:
    planned, own = expect_jobs(run), json.dumps(job._replace(at=time.time()))
    ended = [Ended(*json.loads(line)) for line in _appended(run.folder / "ended.jsonl", [own])]
    over, done = {Path(x.output).parent for x in ended if x.last}, {Path(x.output) for x in ended}
    left = [path for path in planned - done if path.parent not in over]
    cells = len({path.parent for path in planned})
    rounds = f"{len(planned) - len(left)}/{len(planned)} rounds"
    done_cells = f"{cells - len({path.parent for path in left})}/{cells} cells done"
    print(f"[{rounds}, {done_cells}, {time_left(left, ended)} left] {showed}", file=sys.stderr, flush=True)
