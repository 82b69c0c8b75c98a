"""CSV files. docs/results.md describes each column."""

import csv
import io
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from samestep.analyse.intervals import Estimate
from samestep.analyse.leaders import Frameworks, rival_of
from samestep.analyse.rows import Row, grouped
from samestep.files import write_atomically
from samestep.store.entries import TROUBLE


def _spread(name: str, estimate: Estimate | None) -> dict[str, float | None]:
    return dict(zip((name, f"{name}_low", f"{name}_high"), estimate or (None,) * 3, strict=True))


def columns(row: Row) -> dict[str, object]:
    entry, conditions, training = row.entry, row.entry.conditions, row.training
    return {
        "runner": row.runner,
        "framework": entry.framework,
        "version": row.version,
        "model": conditions.model,
        "device": entry.device,
        **conditions.model_dump(include={"host", "dataset", "hidden", "batch", "precision", "threads"}),
        "status": entry.status,
        "reason": entry.reason,
        "parity": row.parity.score if row.parity else None,
        "test_acc": training.accuracy if training else None,
        **_spread("imgs_per_s", row.as_clocked),
        **_spread("pace", row.pace),
        "step_ms": row.step_s and 1000 * row.step_s,
        "first_step_ms": row.first_step_s and 1000 * row.first_step_s,
        "startup_s": row.typical("startup_s"),
        "train_s": training.seconds if training and row.speed else None,
        "peak_rss_mb": row.typical("peak_rss_mb"),
        "rounds": len(entry.rounds),
        "rank": row.rank,
        "target_acc": training.target if training else None,
        "time_to_target_s": row.to_target_s,
        "gflops": row.gflops,
        "peak_share": row.peak_share,
        "device_mb": row.typical("device_mb"),
        "processor": conditions.processor,
        "shuffle": conditions.shuffle,
        "epochs": entry.epochs,
        "seed": entry.seed,
        "date": row.day if entry.rounds or entry.status in TROUBLE else None,
        "notes": "; ".join(row.notes),
        **_spread("speed", row.speed),
        "test_loss": training.loss if training else None,
        "tokens_per_s": row.tokens_per_s,
        "added_rss_mb": row.typical("added_rss_mb"),
        "visits": sum(len(round_.visits) for round_ in entry.rounds),
        "differs": row.differs,
        "changes": " ".join(entry.changes),
        "first_token_ms": 1000 * first_token_s if (first_token_s := row.typical("first_token_s")) else None,
        "bandwidth_gb_s": row.bandwidth_gb_s if row.bandwidth_share else None,
        "bandwidth_share": row.bandwidth_share,
    }


def compared_columns(rows: Sequence[Row], everyone: Sequence[Row]) -> list[dict[str, object]]:
    """Gives the rows' columns, and each one's verdict against the leader among all that compete with it."""
    contests, lines = grouped(everyone, lambda row: row.contest), []
    for row in rows:
        rival = rival_of(row, contests[row.contest], Frameworks())
        comparison = {
            "against": rival.runner if rival else None,
            **_spread("ratio", row.ratio(rival) if rival else None),
            "verdict": row.against(rival) if rival else None,
        }
        lines.append(columns(row) | comparison)
    return lines


def _field(value: object) -> object:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float):
        return f"{float(f'{value:.6g}'):.12g}"
    # A spreadsheet would run text that starts like this as a formula.
    return f"'{value}" if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")) else value


def _text(values: Iterable[object]) -> str:
    csv.writer(text := io.StringIO(), lineterminator="\n").writerow(map(_field, values))
    return text.getvalue()


@dataclass
class Table:
    """Lines of CSV that all have the same columns."""

    header: str = ""
    lines: list[str] = field(default_factory=list)

    def add(self, line: Mapping[str, object]) -> None:
        self.header = self.header or _text(line)
        self.lines.append(_text(line.values()))

    @staticmethod
    def joined(tables: Sequence["Table"], order: Iterable[int] | None = None) -> str:
        lines = [line for table in tables for line in table.lines]
        header = next((table.header for table in tables if table.header), "\n")
        return header + "".join(lines if order is None else map(lines.__getitem__, order))


def write_csv(path: Path, table: Sequence[Mapping[str, object]]) -> None:
    names = list(dict.fromkeys(name for line in table for name in line))
    write_atomically(path, _text(names) + "".join(_text(map(line.get, names)) for line in table))


def history_columns(row: Row) -> dict[str, object]:
    """An entry by itself, and so without the columns that compare rows."""
    own = {
        name: value
        for name, value in columns(row).items()
        if not name.startswith(("speed", "rank", "peak_share", "bandwidth"))
    }
    return own | row.entry.model_dump(include={"study", "source", "key", "pacer"})
