"""The job that ends a run: it brings the records up to date and writes the table."""

import sys
from collections.abc import Sequence

from samestep.analyse.rows import make_rows
from samestep.render.summary import print_summary
from samestep.render.table import columns, write_csv
from samestep.store.records import Entry, make_entry, update_records
from samestep.store.rounds import shelves
from samestep.workflow.run import Run, shelf_of
from samestep.workflow.state import State, fingerprint, write_entries_shown, write_state

_NOT_OK = ("runner", "model", "hidden", "device", "precision", "status", "reason")


def collect(run: Run) -> list[Entry]:
    plan, entries = run.plan, []
    for cell in run.cells():
        entries.append(
            make_entry(cell, plan.machine.label, plan.study, shelf_of(cell, plan.machine), run.trouble(cell))
        )
        if plan.machine.hardware is None and len(found := shelves(cell.recipe)) > 1:
            print(
                f"Warning: {cell.label} ran on {len(found)} kinds of hardware, and only the rounds on "
                f"{found[0].hardware.processor} count. Keep the jobs to like nodes with a partition or a constraint.",
                file=sys.stderr,
            )
    update_records(entries)
    return entries


def complaint(entries: Sequence[Entry], strict: bool) -> str:
    if not any(entry.status == "ok" for entry in entries):
        return "no cell is ok"
    broken = sum(entry.status in ("wrong", "failed", "timeout") for entry in entries)
    return (
        f"strict is set, and {broken} of {len(entries)} cells are wrong, failed or timeout" if strict and broken else ""
    )


def tabulate(run: Run) -> str:
    """Writes the table, and returns why the command should fail, if it should."""
    plan, entries = run.plan, collect(run)
    rows = make_rows(entries)
    print_summary(rows)
    if plan.study:
        from samestep.analyse.studies import analyse_study

        # A study's cells that are not ok stay visible in its table.
        missing = [{name: columns(row)[name] for name in _NOT_OK} for row in rows if not row.speed]
        write_csv(plan.table, [{**line, "status": "ok"} for line in analyse_study(plan.study, rows)] + missing)
    else:
        write_csv(plan.table, [columns(row) for row in rows])
        write_entries_shown(entries)
    print(f"Wrote {plan.table}", file=sys.stderr)
    verdict = complaint(entries, plan.settings.strict)
    write_state(
        plan.study, State(settings=plan.settings, fingerprint=fingerprint(plan, run.cells()), complaint=verdict)
    )
    (run.folder / "tabulated").touch()
    return verdict
