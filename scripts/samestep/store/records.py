"""A record: everything measured on one host and device, in one file that stands alone. See docs/results.md."""

import json
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Self

from filelock import FileLock
from pydantic import AwareDatetime, Field, PositiveInt, model_validator

from samestep import paths
from samestep.errors import Status, UserError
from samestep.files import digest, write_atomically
from samestep.plan.cells import Cell, Outcome
from samestep.plan.devices import Hardware
from samestep.plan.host import slug
from samestep.plan.terms import Device, Precision, Task
from samestep.schema import Name, read_text, validate
from samestep.store.rounds import Round, Shelf, Stored

# A released format never changes. A new one gets the next number, a migration in `read_record`, and a test fixture.
FORMAT = 1


class Conditions(Stored):
    """What rows must share in order to compete."""

    host: str
    processor: str
    dataset: str
    model: Name
    network: str  # digest of the layers and the learning rate
    hidden: PositiveInt | None
    batch: PositiveInt
    precision: Precision
    threads: PositiveInt
    shuffle: bool


class Entry(Stored):
    """What became of one cell."""

    runner: Name
    framework: str
    summary: str
    reference_line: bool
    contrast: tuple[Name, str] | None  # the variant that differs in one respect, and that respect
    device: Device
    conditions: Conditions
    task: Task
    flop: Annotated[int, Field(ge=0)]  # per sample
    epochs: int
    seed: int
    study: str
    hardware: Hardware | None
    key: str
    revision: str
    pacer: str
    source: str
    locked: bool
    date: AwareDatetime
    status: Status
    reason: str
    rounds: tuple[Round, ...]

    @model_validator(mode="after")
    def _ok_was_measured(self) -> Self:
        timed = all(x.slices and x.parity and len(x.pacer_slices) in (0, len(x.slices) + 1) for x in self.rounds)
        if self.status == "ok" and not (self.rounds and timed):
            raise ValueError(f"{self.runner} is marked ok, but lacks its parity check or its timings")
        return self

    @property
    def identity(self) -> tuple[object, ...]:
        """Entries with one identity are measurements of one cell. A network's name stands for its latest layers."""
        return (self.study, self.runner, self.device, *self.conditions.model_dump(exclude={"network"}).values())


class Record(Stored):
    format: int
    cells: tuple[Entry, ...]


def make_entry(cell: Cell, host: str, study: str, shelf: Shelf | None, trouble: Outcome | None) -> Entry:
    problem, network, program, about = cell.problem, cell.problem.network, cell.program, cell.about
    rounds = shelf.rounds() if shelf else []
    verdicts = (Outcome(status=x.status, reason=x.reason) for x in rounds if x.status != "ok")
    unmeasured = Outcome(status="ok") if rounds else Outcome(status="failed", reason="no round of it finished")
    outcome = cell.outcome or next(verdicts, None) or trouble or unmeasured
    return Entry(
        runner=cell.runner,
        framework=about.framework,
        summary=about.summary,
        reference_line=about.reference_line,
        contrast=(about.contrast.runner, about.contrast.by) if about.contrast else None,
        device=cell.device,
        conditions=Conditions(
            host=host,
            processor=shelf.hardware.processor if shelf else "",
            dataset=problem.dataset.name,
            model=network.name,
            network=network.key,
            hidden=network.hidden,
            batch=problem.batch,
            precision=problem.precision,
            threads=cell.threads,
            shuffle=problem.shuffle,
        ),
        task=network.task,
        flop=network.flop,
        epochs=problem.epochs,
        seed=problem.seed,
        study=study,
        hardware=shelf.hardware if shelf else None,
        key=shelf.key if shelf else "",
        revision=program.revision if program else "",
        pacer=cell.pacer.key if cell.pacer else "",
        source=program.source.label if program and program.source else "",
        locked=not program or bool(program.environment and program.environment.locked),
        date=max((x.date for x in rounds), default=datetime.now(UTC)),
        status=outcome.status,
        reason=outcome.reason,
        rounds=tuple(rounds),
    )


def read_record(path: Path) -> Record:
    try:
        data = json.loads(read_text(path))
    except (ValueError, RecursionError) as error:
        raise UserError(f"the record {path} is damaged ({error}); restore it, or move it away") from None
    version = data.get("format") if isinstance(data, dict) else None
    if isinstance(version, int) and version > FORMAT:
        raise UserError(f"the record {path} has format {version}, and this samestep reads up to {FORMAT}; upgrade it")
    if version != FORMAT:
        raise UserError(f"{path} is not a samestep record (it gives no known `format`); move it away")
    return validate(Record, data, f"the record {path} is damaged")


def record_files() -> list[Path]:
    return [path for folder in (paths.PUBLISHED_RECORDS, paths.RECORDS) for path in sorted(folder.glob("[!.]*.json"))]


def _supersedes(new: Entry, old: Entry) -> bool:
    """A host's lack of something says nothing against what it once measured."""
    return not (old.rounds and new.status == "unavailable")


def read_entries(files: Iterable[Path]) -> list[Entry]:
    """Of two measurements of one cell, the newer wins."""
    newest: dict[tuple[object, ...], Entry] = {}
    for entry in sorted((x for path in files for x in read_record(path).cells), key=lambda x: (x.date, x.key)):
        if entry.identity not in newest or _supersedes(entry, newest[entry.identity]):
            newest[entry.identity] = entry
    return sorted(newest.values(), key=lambda entry: str(entry.identity))


def record_path(host: str, device: Device) -> Path:
    name = host if host == slug(host) else f"{slug(host) or 'host'}-{digest(host)[:6]}"
    return paths.RECORDS / f"{name}-{device}.json"


def update_records(entries: Sequence[Entry]) -> None:
    """Puts each entry in its host's and device's record, in place of the same cell's, and leaves the others."""
    by_file: dict[Path, list[Entry]] = {}
    for entry in (entry for entry in entries if entry.hardware):
        by_file.setdefault(record_path(entry.conditions.host, entry.device), []).append(entry)
    paths.RECORDS.mkdir(parents=True, exist_ok=True)
    with FileLock(paths.RESULTS / ".records.lock"):
        for path, new in by_file.items():
            cells = {entry.identity: entry for entry in (read_record(path).cells if path.exists() else ())}
            cells |= {x.identity: x for x in new if x.identity not in cells or _supersedes(x, cells[x.identity])}
            lines = ",\n".join(cells[key].model_dump_json(exclude_defaults=True) for key in sorted(cells, key=str))
            write_atomically(path, f'{{"format": {FORMAT}, "cells": [\n{lines}\n]}}\n')
