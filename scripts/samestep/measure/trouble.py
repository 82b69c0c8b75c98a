"""Turns whatever ends the work on a cell into the status and the reason that its row shows."""

from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from samestep import disks
from samestep.errors import CellError, UserError
from samestep.plan.cells import Cell, Outcome
from samestep.store.privacy import scrub

T = TypeVar("T")


def result_or_outcome(work: Callable[[], T], cell: Cell, log: Path) -> T | Outcome:
    """Gives what `work` returns, or else the outcome that ended it."""
    try:
        return work()
    except CellError as error:
        status, reason = error.status, error.reason
    except UserError as error:
        status, reason = "failed", str(error)
    except MemoryError:
        status, reason = "failed", "the harness ran out of memory; choose a smaller network or batch"
    except OSError as error:
        status, reason = "failed", disks.explain(error)
    where = f" (log: {log})" if log.exists() and status in ("failed", "timeout") else ""
    return Outcome(status=status, reason=scrub(reason, cell.program) + where)
