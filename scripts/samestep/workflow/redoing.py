"""What `samestep redo` asks of a run: a new series for some cells, which stands once it is complete."""

from collections.abc import Sequence

from samestep.errors import UserError
from samestep.plan.selection import Machine
from samestep.plan.settings import Settings
from samestep.schema import Frozen
from samestep.store.entries import Entry
from samestep.workflow.planning import Planned, select_table

REDO = "SAMESTEP_REDO"  # carries a `Redo` from `samestep redo` to the Snakefile


class Redo(Frozen):
    """Which cells to measure afresh, and under which settings."""

    settings: Settings
    study: str = ""
    runner: str | None = None
    model: str | None = None
    device: str | None = None
    only_busy: bool = False


def select_to_redo(redo: Redo, machine: Machine) -> tuple[Settings, list[Planned]]:
    """Gives the settings that hold, and the cells. A study sets its own models, so the choice is among its cells."""
    settings, cells = select_table(redo.settings, machine, redo.study)
    if not redo.study:
        return settings, cells
    named = select_table(settings.replace(runners=redo.runner), machine, redo.study)[1] if redo.runner else cells
    runners = {planned.cell.name for planned in named}
    chosen = [
        planned
        for planned in cells
        if planned.cell.name in runners
        and redo.model in (None, planned.cell.problem.network.name)
        and redo.device in (None, planned.cell.device)
    ]
    if not chosen:
        labels = ", ".join(dict.fromkeys(planned.cell.label for planned in cells))
        raise UserError(f"that selects no cell of the study {redo.study}, which has: {labels}")
    return settings, chosen


def afresh(
    redo: Redo, settings: Settings, cells: Sequence[Planned], so_far: dict[str, Entry], run: str
) -> list[Planned]:
    """Gives a new series to each cell, or to those alone whose speed rests on visits in which the machine was busy."""
    if redo.only_busy:
        cells = [planned for planned in cells if planned.name in so_far and so_far[planned.name].rests_on_busy_visits]
        if not cells:
            raise UserError("no row rests on timings from a busy machine, so there is nothing to measure again")
    least_rounds = settings.rounds if settings.rounds and settings.budget is None else 1
    return [planned.model_copy(update={"series": run, "least_rounds": least_rounds}) for planned in cells]
