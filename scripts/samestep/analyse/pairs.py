"""Pairs of rows that differ in one respect."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from samestep.analyse.rows import Row


class Pair(NamedTuple):
    by: str
    row: Row
    base: Row


def _place(row: Row, runner: str, **changed: object) -> tuple[object, ...]:
    conditions = row.entry.conditions.model_copy(update=changed)
    return (runner, row.entry.device, row.entry.study, row.entry.machine, row.entry.pacer, row.entry.method, conditions)


def pairs(rows: Sequence[Row]) -> Iterator[Pair]:
    """Yields variants that their manifests contrast, a side and its plain runner, and a runner under two settings."""
    measured = {_place(row, row.runner): row for row in rows if row.speed}
    for row in measured.values():
        plain = row.runner.removesuffix(row.entry.overrides)
        bases = [
            ("shuffle", _place(row, plain, shuffle=True)),
            ("precision", _place(row, plain, precision="fp32")),
        ]
        if measured.get(_place(row, plain), row) is not row:
            bases = [("tuning", _place(row, plain))]
        elif row.entry.contrast:
            bases.insert(0, (row.entry.contrast[1], _place(row, row.entry.named(row.entry.contrast[0]))))
        yield from (Pair(by, row, measured[place]) for by, place in bases if measured.get(place, row) is not row)


def gpu_over_cpu(rows: Sequence[Row]) -> Iterator[Pair]:
    """Each accelerator row, with the same runner's CPU row on that host."""

    def all_but_device(row: Row) -> tuple[object, ...]:
        return (row.runner, row.entry.machine, row.entry.conditions.model_copy(update={"processor": ""}))

    on_cpu = {all_but_device(row): row for row in rows if row.speed and row.entry.device == "cpu"}
    for row in (row for row in rows if row.speed and row.entry.device != "cpu"):
        if base := on_cpu.get(all_but_device(row)):
            yield Pair("device", row, base)
