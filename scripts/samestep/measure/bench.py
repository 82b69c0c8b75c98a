"""The one timing engine. It starts the processes that a request asks for, visits them in turn, and verifies them."""

import contextlib
import random
import secrets
import time
from collections.abc import Callable, Generator, Iterator, Sequence

from samestep.hardware.lock import hold_machine
from samestep.measure.costs import least_round_s, visit_s
from samestep.measure.lanes import Lane, pacer_lane
from samestep.measure.process import Process
from samestep.measure.requests import FIRST_LOOK, Order, Request, Rules
from samestep.measure.room import free_room, in_heats
from samestep.measure.trouble import result_or_outcome
from samestep.plan.cells import Outcome
from samestep.store.entries import TROUBLE
from samestep.store.log import Event, Judged, Started, Visited
from samestep.tasks.task import EARLY

_VERIFYING_S = 1  # the least that is kept back for each live process, so that a request ends within its time
_PROFILES = 5  # of a process


class _Meter:
    """Charges the time that passes to a request's share of the budget."""

    def __init__(self, seconds: float) -> None:
        self.left_s, self._last = seconds, time.monotonic()

    def lap(self, charged: bool = True) -> float:
        """Gives the seconds to charge for all since the last lap."""
        now = time.monotonic()
        seconds, self._last = round(now - self._last, 3) if charged else 0, now
        self.left_s -= seconds
        return seconds


class _Heat(contextlib.ExitStack):
    """Processes that are alive together. Only the one that is being visited runs."""

    def __init__(self, rules: Rules, meter: _Meter, paired: bool, accusing: bool) -> None:
        super().__init__()
        self._rules, self._meter, self._paired, self._accusing = rules, meter, paired, accusing
        self._name = secrets.token_hex(4)
        self._live: list[Process] = []
        self._pacer: Lane | None = None
        self._closing_s: dict[Process, float] = {}  # what finishing each process is likely to take of the budget
        self.suspects: list[Order] = []  # those that seemed to reply early, which a second process must confirm

    def run(self, orders: Sequence[Order]) -> Iterator[Event]:
        for order in orders:
            if self._paired or not self._live or self._has_time_for(order):
                yield from self._start(self.enter_context(Process(order, self._rules, self._name)))
        yield from self._sweep(every_process=True)
        while self._has_time() and any(process.visits_left for process in self._live):
            yield from self._sweep(every_process=False)
        for process in list(self._live):
            yield from self._judge(process, process.finish)
        for _ in range(_PROFILES):  # in turn, like the visits, so that the host's drift reaches all alike
            for process in [process for process in self._live if process.wants_profile]:
                yield from self._judge(process, process.profile)

    def _has_time(self, needed_s: float = 0) -> bool:
        return self._meter.left_s > needed_s + sum(self._closing_s.get(process, 0) for process in self._live)

    def _has_time_for(self, order: Order) -> bool:
        """Whether one more process can start, and still leave time to visit it and the others."""
        entry = order.entrant.entry
        visits_s = FIRST_LOOK * sum(visit_s(process.order.entrant.entry) for process in self._live)
        return self._has_time(visits_s + least_round_s(entry) if entry.rounds else 0)

    def _charge(self, process: Process) -> float:
        """Charges the time since the last event to a process. A cell's first one is its check, and costs nothing."""
        seconds = self._meter.lap(charged=not process.is_first)
        process.find(overhead_s=round(process.findings.overhead_s + seconds, 3))
        return seconds

    def _start(self, process: Process) -> Iterator[Event]:
        yield process.entry.without_rounds()
        outcome = result_or_outcome(process.check, process.cell, process.order.entrant.log)
        self._charge(process)
        self._live.append(process)
        self._closing_s[process] = 0 if process.is_first else _VERIFYING_S
        if not (outcome and outcome.status in TROUBLE):
            yield Started(measurement=process.entry.measurement, round=process.round)
        if outcome:
            yield from self._lose(process, outcome)

    def _sweep(self, every_process: bool) -> Iterator[Event]:
        """Visits each process once, in random order. Unless `every_process`, it stops when the time is up."""
        for process in random.sample(self._live, len(self._live)):
            if process in self._live and process.visits_left and (every_process or self._has_time()):
                yield from self._visit(process)
            if process in self._live and process.wants_early_verification:
                yield from self._judge(process, process.verify)

    def _pacer_for(self, process: Process) -> Lane | None:
        if self._paired:
            return next(other.lane for other in self._live if other is not process)
        cell, _, log = process.order.entrant
        if cell.pacer and self._rules.timed and not (self._pacer and self._pacer.channel.is_alive):
            self._pacer = self.enter_context(pacer_lane(cell.pacer, cell.threads, log))
            self._charge(process)
        return self._pacer

    def _visit(self, process: Process) -> Iterator[Event]:
        if self._paired and len(self._live) < 2:
            process.visits_left = 0
            return
        visit = result_or_outcome(
            lambda: process.visit(self._pacer_for(process)), process.cell, process.order.entrant.log
        )
        if isinstance(visit, Outcome):
            broken = (other for other in self._live if self._paired and not other.lane.channel.is_alive)
            yield from self._lose(next(broken, process), visit)
            return
        visit = visit.model_copy(update={"seconds": self._meter.lap()})
        yield Visited(measurement=process.entry.measurement, heat=self._name, visit=visit)

    def _judge(self, process: Process, verification: Callable[[], None]) -> Iterator[Event]:
        outcome = result_or_outcome(verification, process.cell, process.order.entrant.log)
        self._closing_s[process] = max(self._closing_s[process], self._charge(process))
        if outcome:
            yield from self._lose(process, outcome)
        else:
            yield Judged(measurement=process.entry.measurement, heat=self._name, findings=process.findings)

    def _lose(self, process: Process, outcome: Outcome) -> Iterator[Event]:
        """Ends a process that was found wrong or has broken down. The others go on."""
        self._live.remove(process)
        process.close()
        if outcome.status in TROUBLE:
            yield process.entry.with_outcome(outcome)
            return
        if outcome.reason.startswith(EARLY) and not self._accusing:
            self.suspects.append(process.order)
            process.find(verified=False)
        else:
            process.find(**outcome.model_dump())
        yield Judged(measurement=process.entry.measurement, heat=self._name, findings=process.findings)


class Bench:
    def __init__(self, rules: Rules) -> None:
        self._rules = rules

    def take(self, request: Request) -> Generator[Event]:
        """Yields each event as it happens. One cell's trouble is an event too, and stops no other cell."""
        with hold_machine(self._rules.job, alone=self._rules.timed):
            meter = _Meter(request.seconds)
            room = free_room(request.orders[0].entrant.cell.device)
            first, *others = [request.orders] if request.paired else in_heats(request.orders, room)
            yield from self._heat(first, meter, request.paired)
            for orders in others:
                if meter.left_s > 0:
                    yield from self._heat(orders, meter, request.paired)

    def _heat(self, orders: Sequence[Order], meter: _Meter, paired: bool) -> Iterator[Event]:
        with _Heat(self._rules, meter, paired, accusing=False) as heat:
            yield from heat.run(orders)
        if heat.suspects:
            with _Heat(self._rules, meter, paired, accusing=True) as second_opinion:
                yield from second_opinion.run(orders if paired else heat.suspects)
