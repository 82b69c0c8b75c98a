"""The ranked tables that end a run, in the terminal."""

from collections.abc import Sequence

from rich import box
from rich.table import Column, Table

from samestep.analyse.leaders import Frameworks, rival_of
from samestep.analyse.rows import Row, grouped
from samestep.analyse.warnings import label_warnings, machine_warnings
from samestep.render.claims import verdict_in_words
from samestep.render.console import plain_console
from samestep.render.text import number, remarks, title, with_spread


def _figures(row: Row) -> dict[str, str]:
    """Gives the columns that a row's task has."""
    figures = {row.entry.unit: with_spread(row.speed)}
    if first_token_s := row.typical("first_token_s"):
        figures["first token ms"] = number(1000 * first_token_s)
    if row.bandwidth_share:
        figures["of bandwidth"] = f"{row.bandwidth_share:.0%}"
    if row.training:
        name, score = ("loss", row.training.loss) if row.entry.context else ("accuracy", row.training.accuracy)
        figures[name] = f"{score:.4f}" if score else ""
    return figures | {"parity": number(row.parity.score, 2) if row.parity else ""}


def _table(rows: Sequence[Row], contest: Sequence[Row]) -> Table:
    names = max((list(_figures(row)) for row in rows), key=len)
    columns = (Column(name, justify="right") for name in names)
    table = Table("rank", "runner", "device", *columns, "verdict", box=box.SIMPLE_HEAD)
    for row in rows:
        rival, figures = rival_of(row, contest, Frameworks()), _figures(row)
        table.add_row(
            "ref" if row.entry.reference_line else str(row.rank or ""),
            row.runner if row.is_stock else f"{row.runner} (changed)",
            row.entry.device,
            *(figures.get(name, "") for name in names),
            verdict_in_words(row, rival) if rival else "",
        )
    return table


def _label(row: Row, rows: Sequence[Row]) -> str:
    """Names a row, with those of its settings in which the rows of its model differ."""
    own = row.entry.conditions
    fellows = [x.entry.conditions for x in rows if x.entry.conditions.model == own.model and x.runner == row.runner]
    varied = (x for x in ("batch", "threads", "precision") if len({getattr(other, x) for other in fellows}) > 1)
    model = f"{own.model}({own.hidden})" if own.hidden else own.model
    return " ".join([row.runner, model, row.entry.device, *(f"{name}={getattr(own, name)}" for name in varied)])


def print_summary(rows: Sequence[Row], everyone: Sequence[Row]) -> None:
    """Prints the rows of a table. `everyone` also has the rows of earlier runs that they are ranked among."""
    contests, warnings = grouped(everyone, lambda row: row.contest), label_warnings([row.entry for row in everyone])
    console = plain_console(stderr=True)
    console.print()
    for contest in grouped((row for row in rows if row.speed), lambda row: row.contest).values():
        conditions = contest[0].entry.conditions
        console.print(f"{title(conditions)} on {conditions.processor}", _table(contest, contests[contest[0].contest]))
    lines = [f"{_label(row, rows)}: {row.entry.status}: {row.entry.reason}" for row in rows if not row.speed]
    for note, noted in grouped(((x, row) for row in rows for x in remarks(row)), lambda pair: pair[0]).items():
        lines.append(
            f"{', '.join(_label(row, rows) for _, row in noted) if len(noted) < 5 else f'{len(noted)} rows'}: {note}"
        )
    lines += [f"Warning: {warning}" for warning in (*machine_warnings([row.entry for row in rows]), *warnings)]
    lines.append(", ".join(f"{len(own)} {status}" for status, own in grouped(rows, lambda x: x.entry.status).items()))
    console.print("\n".join(lines), soft_wrap=True)
