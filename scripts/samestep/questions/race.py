"""The question behind the matrix, the studies and a history: it spends a budget on the rows whose answer is open."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from samestep.analyse.pooling import Spreads
from samestep.analyse.rows import Row, make_rows
from samestep.measure.costs import least_round_s, overhead_s, visit_s
from samestep.measure.requests import FIRST_LOOK, Entrant, Order, Request
from samestep.questions.fixed import FixedRounds
from samestep.questions.loop import spent_s, still_running
from samestep.store.entries import Entry
from samestep.store.log import Log

# Gives each row that needs more timing a weight: how many rounds it gets for each of a row with weight 1.
Priorities = Callable[[Sequence[Row]], list[tuple[Row, float]]]

LEAST_ROUNDS = 4  # from which a row's interval would show a runner whose processes differ much more than the others'
_MOST_VISITS = 40  # to one process


def best_visits(spreads: Spreads, process_s: float, one_visit_s: float) -> int:
    """Gives the number of visits to a process that narrows an interval fastest (Kalibera and Jones, 2013)."""
    best = math.sqrt(process_s / one_visit_s) * spreads.between_visits / spreads.between_processes
    return round(min(_MOST_VISITS, max(FIRST_LOOK, best)))


@dataclass(frozen=True)
class Race:
    entrants: Sequence[Entrant]
    budget_s: float
    priorities: Priorities

    def next(self, log: Log) -> Request | None:
        """Asks for one more round of the open rows that have had the fewest for their weight."""
        if first_looks := FixedRounds(self.entrants, 1, self.budget_s).next(log):
            return first_looks
        left_s = self.budget_s - spent_s(self.entrants, log)
        affordable = {
            entrant.entry.measurement: entrant
            for entrant in still_running(self.entrants, log)
            if least_round_s(entrant.entry) <= left_s
        }
        if not affordable:
            return None
        entries = (log.so_far(entrant.entry) for entrant in self.entrants)
        rows = make_rows([entry for entry in entries if entry.rounds])
        open_rows = [(row, weight) for row, weight in self.priorities(rows) if row.entry.measurement in affordable]
        if not open_rows:
            return None
        open_rows.sort(key=lambda pair: (len(pair[0].entry.rounds) / pair[1], -pair[1]))
        turn = (len(open_rows[0][0].entry.rounds) + 0.5) / open_rows[0][1]
        most_visits = _affordable_visits([row.entry for row, _ in open_rows], left_s)
        orders, planned_s = [], 0.0
        for row, weight in open_rows:
            assert row.spreads
            process_s, one_visit_s = overhead_s(row.entry), visit_s(row.entry)
            planned_s += least_round_s(row.entry)
            if len(row.entry.rounds) / weight > turn or planned_s > left_s:
                break
            visits = min(most_visits, best_visits(row.spreads, process_s, one_visit_s))
            orders.append(Order(affordable[row.entry.measurement], visits))
        return Request(orders, left_s)


def _affordable_visits(entries: Sequence[Entry], left_s: float) -> int:
    """Gives the most visits to a process with which the budget still brings every open row to its least rounds."""
    lacking = [(entry, max(1, LEAST_ROUNDS - len(entry.rounds))) for entry in entries]
    processes_s = sum(count * overhead_s(entry) for entry, count in lacking)
    one_visit_each_s = sum(count * visit_s(entry) for entry, count in lacking)
    return max(FIRST_LOOK, int((left_s - processes_s) / one_visit_each_s))
