"""The lines that say how far a run has come. The time left for timing follows from the budget."""

import statistics
import sys
from collections.abc import Sequence

from samestep.workflow.run import Run


def duration(seconds: float) -> str:
    return f"{seconds:.0f} s" if seconds < 90 else f"{seconds / 60:.0f} min"


def time_left(looks_s: Sequence[float], looks_left: int, budgets_s: Sequence[float | None]) -> str:
    """Says what is left, given how long the first looks so far took, and the budget of each race that is left."""
    parts = []
    if looks_left:
        parts.append(f"about {duration(looks_left * statistics.fmean(looks_s))} of checks" if looks_s else "checks")
    if None in budgets_s:
        parts.append("the further rounds")
    elif budgets_s:
        parts.append(f"at most {duration(sum(filter(None, budgets_s)))} of timing")
    return f"{' and '.join(parts) or 'nothing'} left"


def report_progress(run: Run, news: str, spent_s: float = 0) -> None:
    """Prints a job's news behind the run's progress. `spent_s` is what the race that is running has spent so far."""
    plans = run.plans()
    looks = {run.looked(cell) for plan in plans for cell in plan.looks}
    done = [path.read_text() for path in looks if path.exists()]
    looks_s = [float(seconds) for seconds in done if seconds]
    budgets_s = [
        race.left_s for plan in plans for name, race in plan.races.items() if not run.raced(plan.study, name).exists()
    ]
    left = time_left(looks_s, len(looks) - len(done), [*budgets_s, -spent_s] if budgets_s else [])
    checked = f"{len(done)}/{len(looks)} cells checked, " if looks else ""
    print(f"[{checked}{left}] {news}", file=sys.stderr, flush=True)
