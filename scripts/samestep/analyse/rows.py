"""From entries to rows: each one's speed, and where it stands among the rows that it competes with."""

import statistics
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TypeVar

from samestep.analyse.pooling import pooled
from samestep.analyse.row import Row as Row
from samestep.analyse.samples import counted_visits, log_pace, log_rate, processes, rate
from samestep.store.entries import TROUBLE, Entry

K = TypeVar("K")
T = TypeVar("T")

_MODELS = ("mlp", "cnn", "infer", "resnet", "gpt")  # in reading order


def grouped(items: Iterable[T], key: Callable[[T], K]) -> dict[K, list[T]]:
    groups: dict[K, list[T]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return groups


def _pacer_group(row: Row) -> tuple[object, ...]:
    """Rows whose speeds are set side by side, and so must share one figure for the pacer's."""
    entry, conditions = row.entry, row.entry.conditions
    table = entry.study or (conditions.dataset, conditions.model, conditions.hidden, conditions.batch)
    return (table, conditions.host, entry.machine, conditions.threads, entry.pacer, entry.method)


def _pool(row: Row) -> tuple[object, ...]:
    """Rows that were measured side by side, and so lend each other their spread."""
    entry, conditions = row.entry, row.entry.conditions
    model = entry.cut.model if entry.cut else conditions.model
    return (entry.study, model, conditions.host, entry.machine, entry.device, entry.pacer, entry.method)


def _usual_pacer_speed(rows: Sequence[Row]) -> float:
    """Gives the pacer's steps per second in its median visit."""
    visits = (visit for row in rows for visits in counted_visits(row.entry) for visit in visits)
    return statistics.median([rate(visit.pacer_slices) for visit in visits if visit.pacer_slices] or [1])


def _with_speeds(pool: Sequence[Row], pacer_speeds: Mapping[tuple[object, ...], float]) -> Iterator[Row]:
    visits = [counted_visits(row.entry) for row in pool]
    paces = pooled([processes(own, log_pace) for own in visits])
    rates = pooled([processes(own, log_rate) for own in visits])
    for row, (pace, spreads), (clocked, _) in zip(pool, paces, rates, strict=True):
        batch, pacer_speed = row.entry.conditions.batch, pacer_speeds[_pacer_group(row)]
        paced = any(visit.pacer_slices for round_ in row.entry.rounds for visit in round_.visits)
        yield replace(
            row,
            log_speed=pace.times(batch * pacer_speed) if paced else clocked.times(batch),
            log_clocked=clocked.times(batch),
            pacer_speed=pacer_speed if paced else None,
            spreads=spreads,
        )


def _placed(contest: list[Row]) -> list[Row]:
    """Gives each row its rank, and the number of rows among which luck may have put it first.

    Ranks are tiers: from the fastest down, a row that one of the tier above beats starts the next tier. Reference
    lines neither have nor cost a rank.
    """
    rows = sorted(contest, key=lambda row: -row.log_speed.mean if row.log_speed else 0)
    entrants = [row for row in rows if row.log_speed and row.log_speed.degrees and not row.entry.reference_line]
    changed: dict[int, Row] = {}
    tier: list[Row] = []
    for place, row in enumerate(entrants):
        tier = [row] if any(other.beats(row) for other in tier) else [*tier, row]
        # The leader was chosen from all rows, and a framework's best from that framework's.
        field = entrants if place == 0 else [x for x in entrants if x.entry.framework == row.entry.framework]
        best_of = sum(not row.beats(other) for other in field) if field[0] is row else 1
        changed[id(row)] = replace(row, rank=2 + place - len(tier), best_of=best_of)
    return [changed.get(id(row), row) for row in rows]


def _processor(entry: Entry) -> tuple[object, ...]:
    conditions = entry.conditions
    return (conditions.host, entry.machine, conditions.processor, conditions.threads, conditions.precision)


def _order(row: Row) -> tuple[object, ...]:
    entry, conditions = row.entry, row.entry.conditions
    where = (conditions.host, entry.device != "cpu", conditions.processor, entry.machine, entry.study)
    model = ((*_MODELS, conditions.model).index(conditions.model), conditions.model, conditions.hidden or 0)
    precision = (conditions.precision != "fp32", conditions.precision)
    settings = (conditions.batch, *precision, conditions.threads, not conditions.shuffle, -entry.method)
    speed = row.speed.value if row.speed else 0
    return (
        *where,
        conditions.model not in _MODELS,
        conditions.dataset,
        *model,
        *settings,
        -speed,
        entry.status,
        row.runner,
    )


def _limits(entries: Sequence[Entry], figure: str) -> dict[tuple[object, ...], float]:
    """Gives the highest rate that any round measured of its processor. Other work can only lower such a limit."""
    limits = {}
    for processor, own in grouped(entries, _processor).items():
        if values := [value for entry in own for round_ in entry.rounds if (value := getattr(round_, figure))]:
            limits[processor] = max(values)
    return limits


def _unmeasured_rows(entries: Sequence[Entry]) -> list[Row]:
    """Makes bare rows. A cell that was never started has no pacer, and joins those that were."""
    started = sorted((entry for entry in entries if entry.rounds), key=lambda entry: entry.date)
    latest = {(entry.study, entry.conditions, entry.method): entry for entry in started}
    peaks, bandwidths = (_limits(started, figure) for figure in ("peak_gflops", "bandwidth_gb_s"))
    rows = []
    for entry in entries:
        like = entry if entry.rounds else latest.get((entry.study, entry.conditions, entry.method), entry)
        if like.pacer != entry.pacer:
            entry = entry.model_copy(update={"pacer": like.pacer})
        rows.append(
            Row(entry, peak_gflops=peaks.get(_processor(entry)), bandwidth_gb_s=bandwidths.get(_processor(entry)))
        )
    return rows


def _beside_each_other(rows: Iterable[Row]) -> Iterator[Row]:
    """Tells a cell's measurement and its failure of each other."""
    for own in grouped(rows, lambda row: row.entry.identity).values():
        for row in own:
            troubled = row.entry.status in TROUBLE
            other = next((x for x in own if (x.entry.status in TROUBLE) != troubled), None)
            yield replace(row, beside=other) if other else row


def measured_rows(entries: Sequence[Entry]) -> list[Row]:
    """Makes rows with their speeds, but in no order and with no ranks."""
    by_timing = grouped(
        _unmeasured_rows(entries), lambda row: row.entry.status == "ok" and any(x.visits for x in row.entry.rounds)
    )
    timed, rows = by_timing.get(True, []), by_timing.get(False, [])
    pacer_speeds = {group: _usual_pacer_speed(own) for group, own in grouped(timed, _pacer_group).items()}
    for pool in grouped(timed, _pool).values():
        rows += _with_speeds(pool, pacer_speeds)
    return rows


def make_rows(entries: Sequence[Entry]) -> list[Row]:
    """Makes rows in reading order: by host, processor and model, the fastest first."""
    contests = grouped(_beside_each_other(measured_rows(entries)), lambda row: row.contest).values()
    return sorted((row for contest in contests for row in _placed(contest)), key=_order)
