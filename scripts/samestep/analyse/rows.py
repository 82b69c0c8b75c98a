"""From entries to rows: each one's speed, and its rank among the rows that it competes with."""

import statistics
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import TypeVar

from samestep.analyse.intervals import ADAPTIVE_ALPHA, ALPHA, LogMean, rate, standing_of
from samestep.analyse.row import Row as Row
from samestep.store.entries import TROUBLE, Entry

K = TypeVar("K")
T = TypeVar("T")


def grouped(items: Iterable[T], key: Callable[[T], K]) -> dict[K, list[T]]:
    groups: dict[K, list[T]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return groups


def _pacer_group(entry: Entry) -> tuple[object, ...]:
    """Rows whose speeds are set side by side, and so must share one figure for the pacer's."""
    c = entry.conditions
    table = entry.study or (c.dataset, c.model, c.hidden, c.batch)
    return (table, c.host, entry.machine, c.threads, entry.pacer)


def _usual_pacer_speed(entries: Sequence[Entry]) -> float:
    """The pacer's steps per second in its median round, among the calm ones if there are any."""
    rounds = [x for entry in entries if entry.status == "ok" for x in entry.rounds if x.pacer_slices]
    calm = [x for x in rounds if not x.disturbance.too_busy]
    return statistics.median([rate(x.pacer_slices) for x in calm or rounds] or [1])


def _measured(entry: Entry, pacer_speed: float, peak: float | None) -> Row:
    if entry.status != "ok":
        return Row(entry, peak_gflops=peak)
    batch, alpha = entry.conditions.batch, ADAPTIVE_ALPHA if any(x.adaptive for x in entry.rounds) else ALPHA
    clocked = LogMean.of([batch * rate(x.slices) for x in entry.rounds])
    if not all(x.pacer_slices for x in entry.rounds):
        return Row(entry, clocked.estimate(alpha), clocked.estimate(alpha), log_speed=clocked, peak_gflops=peak)
    paced = LogMean.of([batch * pacer_speed * standing_of(x) for x in entry.rounds])
    speed = paced.estimate(alpha)
    return Row(entry, speed, clocked.estimate(alpha), speed.times(1 / pacer_speed), paced, peak_gflops=peak)


def _ranked(rows: list[Row]) -> list[Row]:
    """Ranks in tiers. From the fastest down, a row that one of the tier above beats starts the next tier.

    Reference lines neither have nor cost a rank.
    """
    ranked: list[Row] = []
    tier: list[Row] = []
    count = 0
    for row in sorted(rows, key=lambda row: -row.speed.value if row.speed else 0):
        if row.speed and row.speed.low is not None and not row.entry.reference_line:
            tier = [row] if any(other.beats(row) for other in tier) else [*tier, row]
            count += 1
            row = replace(row, rank=1 + count - len(tier))
        ranked.append(row)
    return ranked


def _processor(entry: Entry) -> tuple[object, ...]:
    c = entry.conditions
    return (c.host, entry.machine, c.processor, c.threads, c.precision)


def _order(row: Row) -> tuple[object, ...]:
    c = row.entry.conditions
    model = (("mlp", "cnn", "infer", "resnet", "gpt", c.model).index(c.model), c.model, c.hidden or 0)
    where = (c.host, row.entry.device != "cpu", c.processor, row.entry.machine, row.entry.study, c.dataset)
    how = (c.batch, c.precision != "fp32", c.precision, c.threads, not c.shuffle)
    return (*where, *model, *how, -row.speed.value if row.speed else 0, row.entry.status, row.runner)


def _with_pacers(entries: Sequence[Entry]) -> list[Entry]:
    """A cell that was never started had no pacer, but belongs in the table of those that were."""
    pacers = {(x.study, x.conditions): x.pacer for x in sorted(entries, key=lambda x: x.date) if x.rounds}
    return [
        x if x.pacer or x.rounds else x.model_copy(update={"pacer": pacers.get((x.study, x.conditions), "")})
        for x in entries
    ]


def _beside_each_other(rows: Iterable[Row]) -> Iterator[Row]:
    """Tells a cell's measurement and its failure of each other."""
    for own in grouped(rows, lambda row: row.entry.identity).values():
        for row in own:
            troubled = row.entry.status in TROUBLE
            other = next((x for x in own if (x.entry.status in TROUBLE) != troubled), None)
            yield replace(row, beside=other) if other else row


def make_rows(entries: Sequence[Entry]) -> list[Row]:
    """Rows in reading order: by host, processor and model, the fastest first."""
    peaks = {
        processor: statistics.median(values)
        for processor, own in grouped(entries, _processor).items()
        if (values := [x.peak_gflops for entry in own for x in entry.rounds if x.peak_gflops])
    }
    usual = {group: _usual_pacer_speed(own) for group, own in grouped(entries, _pacer_group).items()}
    rows = (_measured(x, usual.get(_pacer_group(x), 1), peaks.get(_processor(x))) for x in _with_pacers(entries))
    contests = grouped(_beside_each_other(rows), lambda row: row.contest).values()
    return sorted((row for contest in contests for row in _ranked(contest)), key=_order)
