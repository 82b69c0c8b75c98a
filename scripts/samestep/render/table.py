"""CSV files. docs/results.md describes each column."""

import csv
import io
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from samestep.analyse.intervals import Estimate
from samestep.analyse.rows import Row, make_rows
from samestep.files import write_atomically
from samestep.store.entries import TROUBLE, Entry


def _spread(name: str, estimate: Estimate | None) -> dict[str, float | None]:
    return dict(zip((name, f"{name}_low", f"{name}_high"), estimate or (None,) * 3, strict=True))


def columns(row: Row) -> dict[str, object]:
    entry, conditions, training = row.entry, row.entry.conditions, row.training
    # The columns that are older than `speed` keep their meaning, and follow the clock.
    clocked = row.as_clocked.value / row.speed.value if row.as_clocked and row.speed else 1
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
        "step_ms": row.step_s and 1000 * row.step_s / clocked,
        "first_step_ms": row.first_step_s and 1000 * row.first_step_s,
        "startup_s": row.typical("startup_s"),
        "train_s": training.seconds if training and row.speed else None,
        "peak_rss_mb": row.typical("peak_rss_mb"),
        "rounds": len(entry.rounds),
        "rank": row.rank,
        "target_acc": training.target if training else None,
        "time_to_target_s": row.to_target_s,
        "gflops": row.gflops and row.gflops * clocked,
        "peak_share": row.peak_share and row.peak_share * clocked,
        "device_mb": row.typical("device_mb"),
        "processor": conditions.processor,
        "shuffle": conditions.shuffle,
        "epochs": entry.epochs,
        "seed": entry.seed,
        "date": row.day if entry.rounds or entry.status in TROUBLE else None,
        "notes": "; ".join(row.notes),
        **_spread("speed", row.speed),
        "test_loss": training.loss if training else None,
        "tokens_per_s": row.as_clocked.value * entry.context if row.as_clocked and entry.context else None,
        "added_rss_mb": row.typical("added_rss_mb"),
    }


def _field(value: object) -> object:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float):
        return f"{float(f'{value:.6g}'):.12g}"
    # A spreadsheet would run text that starts like this as a formula.
    return f"'{value}" if isinstance(value, str) and value.lstrip().startswith(tuple("=+-@")) else value


def write_csv(path: Path, table: Sequence[Mapping[str, object]]) -> None:
    names = list(dict.fromkeys(name for line in table for name in line))
    writer = csv.DictWriter(text := io.StringIO(), names, lineterminator="\n")
    writer.writeheader()
    writer.writerows({name: _field(value) for name, value in line.items()} for line in table)
    write_atomically(path, text.getvalue())


def write_history(path: Path, entries: Iterable[Entry]) -> None:
    """One line for every entry, each by itself, and so without the columns that compare rows."""
    lines = []
    for entry in entries:
        line = columns(make_rows([entry])[0])
        own = {name: value for name, value in line.items() if not name.startswith(("speed", "rank", "peak_share"))}
        lines.append((entry.date, own | entry.model_dump(include={"study", "source", "key", "pacer"})))
    write_csv(path, [line for _, line in sorted(lines, key=lambda dated: dated[0])])
