"""A bench that runs nothing, for trying questions and intervals on made-up or replayed noise."""

import gzip
import json
import math
import random
import statistics
from collections.abc import Generator, Mapping, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Protocol, cast

from samestep.analyse.pooling import clipped_means
from samestep.analyse.samples import Process, log_pace
from samestep.measure.requests import Entrant, Order, Request
from samestep.plan.cells import METHOD, Cell
from samestep.store.entries import Conditions, Entry
from samestep.store.log import Event, Started, Visited
from samestep.store.rounds import Round, Visit

VISIT_S = 0.3
_EPOCH = datetime(2030, 1, 1, tzinfo=UTC)


class Noise(Protocol):
    """The logarithms by which a runner's timings differ from its true speed."""

    def of_process(self) -> float: ...

    def of_visit(self, time: float) -> float: ...


class MadeUp:
    """Normal noise in each visit and process, a drift that lasts about a minute, and now and then a collapsed pacer."""

    def __init__(self, draw: random.Random, visit: float = 0.1, process: float = 0.02, drift: float = 0.035) -> None:
        self._draw, self._visit, self._process, self._drift = draw, visit, process, drift
        self._time, self._level = 0.0, draw.gauss(0, drift)

    def of_process(self) -> float:
        return self._draw.gauss(0, self._process)

    def of_visit(self, time: float) -> float:
        kept = math.exp((self._time - time) / 40)
        self._time, self._level = time, kept * self._level + self._draw.gauss(0, self._drift * math.sqrt(1 - kept**2))
        collapse = math.log(13) if self._draw.random() < 0.003 else 0
        return self._level + self._draw.gauss(0, self._visit) + collapse


class Recording:
    """The real visits to four processes of one runner. Its true speed is what all of them together give."""

    def __init__(self, lines: Sequence[Mapping[str, object]]) -> None:
        visits = [Visit.model_validate({"date": _EPOCH, "slices": x["s"], "pacer_slices": x["p"]}) for x in lines]
        by_copy: dict[object, list[float]] = {}
        for line, visit in zip(lines, visits, strict=True):
            by_copy.setdefault(line["copy"], []).append(log_pace(visit))
        means = dict(zip(by_copy, clipped_means([Process(logs, 0) for logs in by_copy.values()]), strict=True))
        self.speed = math.exp(statistics.fmean(means.values()))
        self.offsets = [mean - math.log(self.speed) for mean in means.values()]
        self.residuals = [log_pace(visit) - means[line["copy"]] for line, visit in zip(lines, visits, strict=True)]
        self.interval_s = cast(float, lines[-1]["t"]) / len(lines)


def read_recordings(path: Path) -> dict[str, Recording]:
    """Reads lines with a runner's `label`, its process `copy`, the time `t`, its slices `s` and the pacer's `p`."""
    by_label: dict[str, list[Mapping[str, object]]] = {}
    for line in map(json.loads, gzip.decompress(path.read_bytes()).splitlines()):
        by_label.setdefault(line["label"].split()[0], []).append(line)
    return {label: Recording(lines) for label, lines in by_label.items()}


class Replayed:
    """A recording's visits in their order, from some moment on."""

    def __init__(self, draw: random.Random, recording: Recording, start_s: float) -> None:
        self._draw, self._recording, self._start_s, self._at = draw, recording, start_s, 0

    def of_process(self) -> float:
        return self._draw.choice(self._recording.offsets)

    def of_visit(self, time: float) -> float:
        self._at = max(self._at + 1, int((self._start_s + time) / self._recording.interval_s))
        return self._recording.residuals[self._at % len(self._recording.residuals)]


def entrant(runner: str, framework: str = "") -> Entrant:
    conditions = Conditions(
        **dict.fromkeys(("host", "processor", "dataset", "model", "network"), "simulated"),
        **{"hidden": None, "batch": 1, "precision": "fp32", "threads": 1, "shuffle": True},
    )
    fields = {"runner": runner, "framework": framework or runner, "key": runner, "conditions": conditions}
    fields |= dict.fromkeys(("summary", "study", "revision", "pacer", "source", "reason"), "")
    fields |= {"reference_line": False, "contrast": None, "device": "cpu", "task": "train", "hardware": None}
    fields |= {"flop": 1, "epochs": 0, "seed": 0, "method": METHOD, "locked": True, "date": _EPOCH, "status": "ok"}
    return Entrant(cast(Cell, None), Entry.model_validate(fields | {"series": "simulated"}), Path())


class SimulatedBench:
    """Answers requests as the real bench does, with each runner's true speed and noise."""

    def __init__(self, runners: Mapping[str, tuple[float, Noise]], start_s: float = 2.5) -> None:
        self._runners, self._start_s, self.clock_s, self._heats = runners, start_s, 0.0, 0

    def _now(self) -> datetime:
        return datetime.fromtimestamp(_EPOCH.timestamp() + self.clock_s, UTC)

    def take(self, request: Request) -> Generator[Event]:
        if request.paired or any(order.entrant.entry.rounds for order in request.orders):
            yield from self._heat(request.orders, request)
            return
        for order in request.orders:  # first looks are jobs of their own
            yield from self._heat([order], request)

    def _heat(self, orders: Sequence[Order], request: Request) -> Generator[Event]:
        self._heats += 1
        heat, levels, deadline = str(self._heats), {}, self.clock_s + request.seconds
        for (_, entry, _), *_ in orders:
            speed, noise = self._runners[entry.runner]
            levels[entry.runner] = math.log(speed) + noise.of_process()
            self.clock_s += self._start_s
            overhead_s = self._start_s if entry.rounds else 0
            round_ = Round(date=self._now(), heat=heat, verified=True, startup_s=1, overhead_s=overhead_s)
            yield Started(measurement=entry.measurement, round=round_)
        for sweep in range(max(order.visits for order in orders)):
            for (_, entry, _), visits, _ in orders:
                if sweep < visits and (not sweep or self.clock_s + VISIT_S < deadline):
                    self.clock_s += VISIT_S
                    value = levels[entry.runner] + self._runners[entry.runner][1].of_visit(self.clock_s)
                    if request.paired:
                        value -= sum(levels.values()) - levels[entry.runner]
                    visit = Visit(date=self._now(), slices=((1, math.exp(-value)),), seconds=VISIT_S)
                    yield Visited(measurement=entry.measurement, heat=heat, visit=visit)
