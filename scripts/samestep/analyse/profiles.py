"""Where a step's time goes: by operation, from a framework's profiler; and by layer, from the cuts of a model."""

import math
import statistics
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from samestep.analyse.intervals import ALPHA, LogMean, t_quantile
from samestep.analyse.rows import Row, grouped
from samestep.plan.studies import BARE
from samestep.schema import Frozen
from samestep.store.entries import Entry

MICRO = 1e6


class Time(NamedTuple):
    """Seconds a step, which may be a difference, with the square of their standard error."""

    seconds: float
    variance: float = 0
    degrees: float = 0  # of freedom; 0 if nothing is known of the error

    @classmethod
    def of_a_step(cls, row: Row) -> "Time":
        assert row.step_s and row.log_speed
        return cls(row.step_s, row.step_s**2 * row.log_speed.variance, row.log_speed.degrees)

    @classmethod
    def mean_of(cls, values: Sequence[float]) -> "Time":
        return cls(*LogMean.of(values))

    def less(self, other: "Time") -> "Time":
        return Time(self.seconds - other.seconds, self.variance + other.variance, min(self.degrees, other.degrees))

    @property
    def reach(self) -> float | None:
        """Half the width of its 95% interval."""
        return t_quantile(self.degrees, ALPHA) * math.sqrt(self.variance) if self.degrees else None


class Operation(Frozen):
    operation: str
    us_per_step: float
    percent: float


def operations_of(entry: Entry) -> list[Operation]:
    """Gives each operation's median time, the longest first."""
    profiles = [round_.operations for round_ in entry.rounds if round_.operations]
    names = sorted({name for profile in profiles for name in profile})
    seconds = {name: statistics.median(profile.get(name, 0) for profile in profiles) for name in names}
    total = sum(seconds.values())
    return [
        Operation(operation=name, us_per_step=MICRO * seconds[name], percent=100 * seconds[name] / total)
        for name in sorted(filter(seconds.get, names), key=lambda name: -seconds[name])
    ]


class Change(Frozen):
    """An operation's or a layer's time on two sides."""

    name: str
    a_us: float
    b_us: float
    change_us: float
    change_low: float | None
    change_high: float | None

    @classmethod
    def of(cls, name: str, a_s: float, change: Time) -> "Change":
        reach = change.reach
        return cls(
            name=name,
            a_us=MICRO * a_s,
            b_us=MICRO * (a_s + change.seconds),
            change_us=MICRO * change.seconds,
            change_low=None if reach is None else MICRO * (change.seconds - reach),
            change_high=None if reach is None else MICRO * (change.seconds + reach),
        )


def _largest_first(changes: Sequence[Change]) -> list[Change]:
    return sorted(changes, key=lambda change: -abs(change.change_us))


def operations_moved(a: Entry, b: Entry) -> list[Change]:
    """Joins two sides' profiles. Each heat in which both were profiled gives one difference."""
    of_a = {round_.heat: round_.operations for round_ in a.rounds if round_.operations}
    pairs = [(of_a[x.heat], x.operations) for x in b.rounds if x.operations and x.heat in of_a]
    changes = []
    for name in sorted({name for pair in pairs for profile in pair for name in profile}):
        before = statistics.fmean(first.get(name, 0) for first, _ in pairs)
        differences = [second.get(name, 0) - first.get(name, 0) for first, second in pairs]
        changes.append(Change.of(name, before, Time.mean_of(differences)))
    return _largest_first(changes)


def operations_apart(a: Entry, b: Entry) -> list[Change]:
    """Joins the profiles of two rows that were not timed against each other."""
    of_a, of_b = ([round_.operations for round_ in entry.rounds if round_.operations] for entry in (a, b))
    if not (of_a and of_b):
        return []
    changes = []
    for name in sorted({name for profile in (*of_a, *of_b) for name in profile}):
        before, after = (Time.mean_of([profile.get(name, 0) for profile in own]) for own in (of_a, of_b))
        change = after.less(before)
        # From two processes, an interval is so wide that it says nothing.
        changes.append(Change.of(name, before.seconds, change if change.degrees > 1 else Time(change.seconds)))
    return _largest_first(changes)


class LayerCost(NamedTuple):
    """What one layer adds to a step."""

    row: Row  # of the network that has the layer
    model: str
    layer: str
    time: Time
    flop: float  # a step
    rival: "LayerCost | None" = None  # the same layer in the other framework that is fastest at it

    @property
    def gflops(self) -> float | None:
        """Its rate of arithmetic, if it has any and its time is known to be more than nothing."""
        is_known = self.time.seconds > (self.time.reach or 0)
        return self.flop / self.time.seconds / 1e9 if self.flop > 0 and is_known else None

    def to_win_s(self, peak_gflops: float | None = None) -> float:
        """Gives what it would save if it were as fast as its rival; or, with none, if it ran at the peak."""
        if self.rival:
            least_s = self.rival.time.seconds
        else:
            least_s = self.flop / peak_gflops / 1e9 if peak_gflops else 0
        return max(0, self.time.seconds - max(0, least_s))


def _setting(row: Row) -> tuple[object, ...]:
    """Gives all that two rows must share for their layers to be compared."""
    entry = row.entry
    conditions = entry.conditions.model_dump(exclude={"model", "network"}).values()
    return (entry.study, entry.device, entry.machine, entry.pacer, entry.method, *conditions)


def _added(row: Row, base: Row | None, model: str, layer: str) -> LayerCost:
    time, flop = Time.of_a_step(row), row.entry.flop
    if base:
        time, flop = time.less(Time.of_a_step(base)), flop - base.entry.flop
    return LayerCost(row, model, layer, time, flop * row.entry.conditions.batch)


def _costs(rows: Sequence[Row]) -> Iterator[LayerCost]:
    """Yields the costs in one runner's rows. Each is over the cut before it, or else over the study's bare network."""
    cuts = {(row.entry.cut.model, row.entry.cut.network, row.entry.cut.place): row for row in rows if row.entry.cut}
    bare = next((row for row in rows if row.entry.conditions.model.startswith(BARE)), None)
    for row in rows:
        if cut := row.entry.cut:
            before = cuts.get((cut.model, cut.network, cut.place - 1))
            if before or not cut.place:
                yield _added(row, before, cut.model, cut.layer)
        elif bare:
            name = row.entry.conditions.model
            yield _added(row, None if row is bare else bare, "", name)


def _which_layer(cost: LayerCost) -> tuple[object, ...]:
    cut = cost.row.entry.cut
    return (_setting(cost.row), cut and cut.network, cost.model, cost.layer)


def _family(cost: LayerCost) -> str:
    return cost.row.entry.built_on or cost.row.entry.framework


def layer_costs(rows: Sequence[Row]) -> list[LayerCost]:
    """Gives each runner's layers, and first those in which it has most to win."""
    by_runner = grouped((row for row in rows if row.speed), lambda row: (row.runner, _setting(row)))
    costs = [cost for own in by_runner.values() for cost in _costs(own)]
    joined = []
    for same in grouped(costs, _which_layer).values():
        for cost in same:
            others = (x for x in same if _family(x) != _family(cost) and not x.row.entry.reference_line)
            # By the upper end of each interval, since the least of several noisy differences flatters its owner.
            rival = min(others, key=lambda x: x.time.seconds + (x.time.reach or 0), default=None)
            joined.append(cost._replace(rival=rival))
    return sorted(joined, key=lambda cost: (cost.row.runner, -cost.to_win_s(cost.row.peak_gflops)))


def layers_moved(a: Sequence[LayerCost], b: Sequence[LayerCost]) -> list[Change]:
    """Joins two sides' layers."""
    before = {cost.layer: cost.time for cost in a}
    shared = (cost for cost in b if cost.layer in before)
    return _largest_first([Change.of(x.layer, before[x.layer].seconds, x.time.less(before[x.layer])) for x in shared])


class LayerLine(Frozen):
    """A layer's cost as tables show it."""

    layer: str
    us: float
    us_low: float | None
    us_high: float | None
    gflops: float | None
    peak_percent: float | None
    best_other: str | None
    best_other_us: float | None
    to_win_us: float

    @classmethod
    def of(cls, cost: LayerCost, peak_gflops: float | None) -> "LayerLine":
        seconds, reach, rival = cost.time.seconds, cost.time.reach, cost.rival
        return cls(
            layer=cost.layer,
            us=MICRO * seconds,
            us_low=None if reach is None else MICRO * (seconds - reach),
            us_high=None if reach is None else MICRO * (seconds + reach),
            gflops=cost.gflops,
            peak_percent=100 * cost.gflops / peak_gflops if cost.gflops and peak_gflops else None,
            best_other=rival.row.runner if rival else None,
            best_other_us=MICRO * max(0, rival.time.seconds) if rival else None,
            to_win_us=MICRO * cost.to_win_s(peak_gflops),
        )


class Profile(Frozen):
    """The answer of `samestep profile` for one runner."""

    runner: str
    model: str
    device: str
    step_us: float
    peak_gflops: float | None
    operations: list[Operation]  # empty if the runner has no profiler
    layers: list[LayerLine]
    left_out: dict[str, str]  # by layer, why the cut after it has no time
