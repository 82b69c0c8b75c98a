"""The job that ends a run: it chooses each cell's entry in the log, and writes the table from them."""

import sys
from collections.abc import Sequence

from samestep.analyse.rows import Row, make_rows
from samestep.plan.cells import Outcome
from samestep.plan.studies import Analysis, read_study
from samestep.render.summary import print_summary
from samestep.render.table import columns, compared_columns, write_csv
from samestep.store.entries import TROUBLE, Entry
from samestep.store.history import History, shown_entries
from samestep.store.latest import latest
from samestep.store.log import records_lock
from samestep.store.privacy import scrub
from samestep.store.records import log_path, open_log
from samestep.workflow.planning import Plan, Planned, table_path
from samestep.workflow.resuming import measurements_of
from samestep.workflow.run import Run
from samestep.workflow.state import (
    NOTHING_OK,
    State,
    fingerprint,
    read_chosen,
    read_state,
    studies_with_a_table,
    write_state,
)

_NOT_OK = ("runner", "model", "hidden", "device", "precision", "status", "reason")


def results_of(planned: Planned, plan: Plan, measured: Sequence[Entry], logged: Sequence[Entry]) -> list[Entry]:
    """Gives a cell's measurement and its trouble in this run, whichever there are. The one for its row comes first.

    `measured` has the cell's series on each kind of hardware, and `logged` the entries of this run's log.
    """
    cell = planned.cell
    if cell.outcome:
        outcome = Outcome(status=cell.outcome.status, reason=scrub(cell.outcome.reason))
        return [planned.entry(plan.study, planned.hardware).with_outcome(outcome)]
    if len(measured) > 1:
        print(
            f"Warning: {cell.label} ran on {len(measured)} kinds of hardware, and only the rounds on "
            f"{measured[0].conditions.processor} count. Keep the jobs to like nodes with a partition or a constraint.",
            file=sys.stderr,
        )
    entries = []
    if measured and (len(measured[0].rounds) >= planned.least_rounds or measured[0].status != "ok"):
        entries.append(planned.entry(plan.study, measured[0].hardware).with_rounds(measured[0].rounds))
    trouble = next((x for x in logged if x.status in TROUBLE and x.key.startswith(cell.recipe)), None)
    if trouble:
        failure = planned.entry(plan.study, trouble.hardware).with_outcome(
            Outcome(status=trouble.status, reason=trouble.reason)
        )
        # Trouble in a further round takes nothing from a measurement that has all the rounds that were asked for.
        complete = entries and len(entries[0].rounds) >= (plan.settings.rounds or 1)
        entries.insert(len(entries) if complete else 0, failure)
    unfinished = Outcome(status="failed", reason="no round of it finished")
    return entries or [planned.entry(plan.study, planned.hardware).with_outcome(unfinished)]


def _record_results(run: Run, plan: Plan, cells: Sequence[Planned]) -> list[list[Entry]]:
    """Gives each cell's results, and logs those that are not yet its latest."""
    with records_lock():
        history = History.read()
        measured, recorded = measurements_of(cells, history), {heading.content for heading in latest(history.headings)}
        logs = {
            device: open_log(log_path(cells[0].host, device, run.name)) for device in {x.cell.device for x in cells}
        }
        logged = [entry for log in logs.values() for entry in log.entries()]
        by_cell = [results_of(planned, plan, measured[planned.name], logged) for planned in cells]
        fresh = [entry for entries in by_cell for entry in entries if entry.content not in recorded]
        for entry in sorted(fresh, key=lambda entry: not entry.series):  # trouble is later than what it followed
            logs[entry.device].append(entry.without_rounds())
    return by_cell


def complaint(entries: Sequence[Entry], strict: bool) -> str:
    """Says why the command should fail, if it should."""
    if not any(entry.status == "ok" for entry in entries):
        return NOTHING_OK
    broken = sum(entry.status in ("wrong", "failed", "timeout") for entry in entries)
    if strict and broken:
        return f"strict is set, and {broken} of {len(entries)} cells are wrong, failed or timeout"
    return ""


def _analysed(analysis: Analysis, rows: Sequence[Row]) -> list[dict[str, object]]:
    """Gives an analysis's lines, and one for each cell that is not ok; or none, if that would hide every result."""
    from samestep.analyse.studies import analyse_study, settings_of, unvaried

    lines = [line | {"status": "ok"} for line in analyse_study(analysis, rows)]
    if not lines and any(row.entry.status == "ok" for row in rows):
        return []
    shared = unvaried(rows)
    for row in (row for row in rows if row.entry.status != "ok"):
        plain = columns(row)
        lines.append({name: plain[name] for name in (*_NOT_OK, *(x for x in settings_of(row) if x not in shared))})
    return lines


def write_table(study: str, chosen: Sequence[Entry], show: bool = False) -> None:
    """Writes a table from its chosen entries, ranked among all that the report shows beside them."""
    troubled = {entry.identity: entry.status in TROUBLE for entry in reversed(chosen)}  # a cell's first entry decides
    of_other_tables = read_chosen(*(other for other in studies_with_a_table() if other != study))
    everyone = make_rows(shown_entries([*chosen, *of_other_tables], {entry.conditions.host for entry in chosen}))
    rows = [row for row in everyone if troubled.get(row.entry.identity) == (row.entry.status in TROUBLE)]
    analysis = read_study(study).analysis if study else None
    lines = _analysed(analysis, rows) if analysis else []
    if analysis and not lines and show:
        print(f"The analysis {analysis} finds nothing to compare, so the table has the plain rows.", file=sys.stderr)
    write_csv(table_path(study), lines or compared_columns(rows, everyone))
    if show:
        print_summary(rows, everyone)


def rewrite_table(study: str) -> None:
    """Writes a table again from the entries that its last run chose. If the records have lost any, it is left be."""
    state, chosen = read_state(study), read_chosen(study)
    if state and len(chosen) == len(state.contents):
        write_table(study, chosen)


def _with_replaced(study: str, fresh: Sequence[Entry]) -> list[Entry]:
    """Gives a table's entries after a redo, which changes its rows but not which rows it has."""
    chosen = read_chosen(study)
    if not chosen and table_path(study).exists():  # .snakemake/ has been deleted
        chosen = [x for x in shown_entries((), {x.conditions.host for x in fresh}) if x.study == study]
    had, redone = ({entry.identity for entry in entries} for entries in (chosen, fresh))
    measured = {entry.identity for entry in fresh if entry.status not in TROUBLE}
    kept = (x for x in chosen if x.identity not in (redone if x.status in TROUBLE else measured))
    return [*kept, *(x for x in fresh if x.identity in had or not had)]


def tabulate(run: Run, plan: Plan) -> None:
    cells, study, settings = list(map(run.cell, plan.cells)), plan.study, plan.settings
    by_cell = _record_results(run, plan, cells)
    fresh = [entry for entries in by_cell for entry in entries]
    chosen = _with_replaced(study, fresh) if plan.redo else fresh
    write_table(study, chosen, show=True)
    measured = [entry for entry in fresh if entry.status == "ok"]
    if settings.budget is not None and not settings.rounds and measured and all(len(x.rounds) < 2 for x in measured):
        print(
            f"Warning: budget={settings.budget:g} is too small for a first look at every cell and a second process of "
            "any, so the rows are undecided. The same command with a larger budget adds the difference.",
            file=sys.stderr,
        )
    print(f"Wrote {table_path(study)}", file=sys.stderr)
    # What this run made of each cell: its trouble, if it had any.
    outcomes = [next((x for x in entries if not x.rounds), entries[0]) for entries in by_cell]
    troubled = any(planned.cell.program and not x.rounds for planned, x in zip(cells, outcomes, strict=True))
    judged = outcomes if plan.redo or settings.strict else [entries[0] for entries in by_cell]
    before = read_state(study) if plan.redo else None
    state = State(
        settings=before.settings if before else settings,
        run=run.name,
        contents=tuple(entry.content for entry in chosen),
        fingerprint="" if plan.redo or troubled else fingerprint(settings, study, cells),
        complaint=complaint(judged, settings.strict),
    )
    write_state(study, state)
    run.written(study).touch()
