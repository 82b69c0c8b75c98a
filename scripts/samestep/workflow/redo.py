"""Measures chosen cells afresh, without Snakemake. Each function returns why the command should fail, if it should."""

import contextlib
import shutil
from collections.abc import Iterator, Mapping, Sequence

from samestep.analyse.rows import make_rows
from samestep.errors import UserError
from samestep.plan.cells import Cell
from samestep.plan.selection import Machine, find_machine, select_cells
from samestep.plan.settings import Settings
from samestep.plan.studies import select_study
from samestep.render.summary import print_summary
from samestep.render.table import columns, write_csv
from samestep.workflow import results, work
from samestep.workflow.run import Run, make_plan, shelf_of
from samestep.workflow.state import read_entries_shown, write_entries_shown


def _forget(cells: Sequence[Cell], machine: Machine, only_busy: bool) -> dict[str, int]:
    """Returns, by recipe, the count of rounds that brings back every busy one, which may be above the setting.

    The record keeps the old rounds until there are new ones.
    """
    counts = {}
    for cell in cells:
        if not (cell.program and (shelf := shelf_of(cell, machine))):
            continue
        if only_busy:
            for round_ in shelf.rounds():
                if round_.disturbance.too_busy:
                    shelf.remove(round_)
                    counts[cell.recipe] = round_.number + 1
        else:
            shutil.rmtree(shelf.folder, ignore_errors=True)
    return counts


@contextlib.contextmanager
def _measured(
    settings: Settings, machine: Machine, cells: Sequence[Cell], counts: Mapping[str, int], study: str = ""
) -> Iterator[Run]:
    run = Run.create(make_plan(settings, machine, cells, study, counts), cells)
    try:
        for name in run.plan.preparations:
            work.prepare(run, name)
        for job in range(len(run.plan.rounds)):
            work.measure(run, job)
        yield run
    finally:
        run.remove()


def redo_in_matrix(settings: Settings, only_busy: bool = False) -> str:
    """Redoes every cell that the settings select."""
    machine = find_machine(settings)
    cells = select_cells(settings, machine)
    counts = _forget(cells, machine, only_busy)
    with _measured(settings, machine, cells, counts) as run:
        fresh = results.collect(run)
        shown = list({entry.identity: entry for entry in (*read_entries_shown(), *fresh)}.values())
        rows = make_rows(shown)
        write_csv(run.plan.table, [columns(row) for row in rows])
        write_entries_shown(shown)
    print_summary(rows)
    return results.complaint(fresh, settings.strict)


def redo_in_study(
    study: str, settings: Settings, runner: str | None, model: str | None, device: str | None, only_busy: bool = False
) -> str:
    """Redoes one runner, or else all, among the cells that the settings select."""
    machine = find_machine(settings)
    settings, cells = select_study(study, settings, machine)
    runners_cells = select_study(study, settings.replace(runners=runner), machine)[1] if runner else cells
    named = {cell.runner for cell in runners_cells}
    chosen = [
        cell
        for cell in cells
        if cell.runner in named and model in (None, cell.problem.network.name) and device in (None, cell.device)
    ]
    if not chosen:
        labels = ", ".join(dict.fromkeys(cell.label for cell in cells))
        raise UserError(f"that selects no cell of the study {study}, which has: {labels}")
    counts = _forget(chosen, machine, only_busy)
    with _measured(settings, machine, cells, counts, study) as run:
        return results.tabulate(run)
