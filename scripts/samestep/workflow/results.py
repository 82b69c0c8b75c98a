"""The job that ends a run: it adds the results to the records, and writes the table from the latest view of them."""

import sys
from collections.abc import Sequence

from samestep.analyse.rows import Row, make_rows
from samestep.analyse.warnings import label_warnings
from samestep.plan.cells import Outcome
from samestep.plan.studies import Analysis, read_study
from samestep.render.summary import print_summary
from samestep.render.table import columns, write_csv
from samestep.store.attempts import Attempts
from samestep.store.entries import TROUBLE, Entry, make_entry
from samestep.store.first_release import record_left_rounds
from samestep.store.history import record_run, shown_entries
from samestep.workflow.planning import Order, Plan, make_plan, table_path
from samestep.workflow.run import Run
from samestep.workflow.state import (
    NOTHING_OK,
    State,
    all_chosen,
    fingerprint,
    read_chosen,
    read_state,
    write_chosen,
    write_state,
)

_NOT_OK = ("runner", "model", "hidden", "device", "precision", "status", "reason")


def results_of(order: Order, plan: Plan, run: str) -> list[Entry]:
    """A cell's measurement and its trouble in this run, whichever there are. The one for its row comes first."""
    cell, attempts = order.cell, Attempts(order.folder)
    series, trouble = attempts.standing, cell.outcome or attempts.trouble(run)
    rounds, kinds = attempts.rounds(series), attempts.kinds_of_hardware(series)
    if len(kinds) > 1:
        print(
            f"Warning: {cell.label} ran on {len(kinds)} kinds of hardware, and only the rounds on "
            f"{kinds[0].processor} count. Keep the jobs to like nodes with a partition or a constraint.",
            file=sys.stderr,
        )
    trouble = trouble or (None if rounds else Outcome(status="failed", reason="no round of it finished"))
    hardware = order.hardware or next(iter(kinds), None) or attempts.last_hardware
    entries = [make_entry(cell, order.host, order.study, hardware, found) for found in (rounds, trouble) if found]
    # Trouble in a redo or in a further round takes nothing from a measurement that is complete.
    complete = plan.redo or not attempts.missing(series, order.for_rounds(plan.settings).round_count)
    return entries if complete and not cell.outcome else entries[::-1]


def complaint(entries: Sequence[Entry], strict: bool) -> str:
    """Why the command should fail, if it should."""
    if not any(entry.status == "ok" for entry in entries):
        return NOTHING_OK
    broken = sum(entry.status in ("wrong", "failed", "timeout") for entry in entries)
    return (
        f"strict is set, and {broken} of {len(entries)} cells are wrong, failed or timeout" if strict and broken else ""
    )


def _analysed(analysis: Analysis, rows: Sequence[Row]) -> list[dict[str, object]]:
    """An analysis's lines, and one for each cell that is not ok. There are none if that would hide every result."""
    from samestep.analyse.studies import analyse_study, settings_of, unvaried

    lines = [line | {"status": "ok"} for line in analyse_study(analysis, rows)]
    if not lines and any(row.entry.status == "ok" for row in rows):
        return []
    shared = unvaried(rows)
    for row in (row for row in rows if row.entry.status != "ok"):
        plain = columns(row)
        lines.append({name: plain[name] for name in (*_NOT_OK, *(x for x in settings_of(row) if x not in shared))})
    return lines


def write_table(study: str, show: bool = False) -> None:
    """Writes a table from the entries that its last run chose, ranked among all that the report shows beside them."""
    chosen = read_chosen(study)
    troubled = {entry.identity: entry.status in TROUBLE for entry in reversed(chosen)}  # a cell's first entry decides
    of_other_tables = [entry for entry in all_chosen() if entry.study != study]
    everyone = make_rows(shown_entries([*chosen, *of_other_tables], {entry.conditions.host for entry in chosen}))
    rows = [row for row in everyone if troubled.get(row.entry.identity) == (row.entry.status in TROUBLE)]
    analysis = read_study(study).analysis if study else None
    lines = _analysed(analysis, rows) if analysis else []
    if analysis and not lines and show:
        print(f"The analysis {analysis} finds nothing to compare, so the table has the plain rows.", file=sys.stderr)
    write_csv(table_path(study), lines or [columns(row) for row in rows])
    if show:
        print_summary(rows, label_warnings([row.entry for row in everyone]))


def _with_replaced(study: str, fresh: Sequence[Entry]) -> list[Entry]:
    """A table's entries after a redo, which changes its rows but not which rows it has."""
    chosen: Sequence[Entry] = read_chosen(study)
    if not chosen and table_path(study).exists():  # the first release kept no list of a study's entries
        chosen = [x for x in shown_entries((), {x.conditions.host for x in fresh}) if x.study == study]
    had, redone = ({entry.identity for entry in entries} for entries in (chosen, fresh))
    measured = {entry.identity for entry in fresh if entry.status not in TROUBLE}
    kept = (x for x in chosen if x.identity not in (redone if x.status in TROUBLE else measured))
    return [*kept, *(x for x in fresh if x.identity in had or not had)]


def tabulate(run: Run, plan: Plan) -> None:
    orders, study = run.orders(plan), plan.study
    by_cell = [results_of(order, plan, run.name) for order in orders]
    fresh = [entry for entries in by_cell for entry in entries]
    record_left_rounds()
    record_run(sorted(fresh, key=lambda entry: not entry.rounds))  # trouble is later than what it followed
    write_chosen(study, _with_replaced(study, fresh) if plan.redo else fresh)
    write_table(study, show=True)
    print(f"Wrote {table_path(study)}", file=sys.stderr)
    # What this run made of each cell: its trouble, if it had any.
    outcomes = [next((x for x in entries if not x.rounds), entries[0]) for entries in by_cell]
    troubled = any(order.cell.program and not x.rounds for order, x in zip(orders, outcomes, strict=True))
    again = plan.redo or troubled or make_plan(plan.settings, orders, study)[0].jobs
    before = read_state(study) if plan.redo else None
    state = State(
        settings=before.settings if before else plan.settings,
        fingerprint="" if again else fingerprint(plan.settings, study, orders),
        complaint=complaint(
            outcomes if plan.redo or plan.settings.strict else [x[0] for x in by_cell], plan.settings.strict
        ),
    )
    write_state(study, state)
