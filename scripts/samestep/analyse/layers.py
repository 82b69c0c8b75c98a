"""The study of layers: whether each kind is right in each runner, and what it costs against the best."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from samestep.analyse.rows import Row, grouped

BARE = "bare"  # starts the name of the network to which each of the others adds one layer


class LayerCost(NamedTuple):
    row: Row
    added_s: float | None  # a step, over the same runner's bare network on the same data
    best: Row  # the fastest row of this network


def layer_costs(rows: Sequence[Row]) -> Iterator[LayerCost]:
    """Yields each measured row, by runner, and first the layers at which that runner is furthest behind."""
    measured = [row for row in rows if row.speed]
    best = {key: min(own, key=lambda x: x.step_s or 0) for key, own in grouped(measured, lambda x: x.contest).items()}

    def setting(row: Row) -> tuple[object, ...]:
        return row.runner, row.entry.device, *row.entry.conditions.model_dump(exclude={"model", "network"}).values()

    bare = {setting(row): row for row in measured if row.entry.conditions.model.startswith(BARE)}
    for row in sorted(measured, key=lambda x: (x.runner, x.over(best[x.contest]))):
        base = bare.get(setting(row), row)
        yield LayerCost(row, None if base is row else (row.step_s or 0) - (base.step_s or 0), best[row.contest])
