"""The question behind a check, a first look and the setting `rounds`: so many processes of each cell."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from samestep.measure.requests import FIRST_LOOK, Entrant, Order, Request
from samestep.questions.loop import spent_s, still_running
from samestep.store.log import Log


@dataclass(frozen=True)
class FixedRounds:
    entrants: Sequence[Entrant]
    count: int
    budget_s: float = math.inf
    visits: int = FIRST_LOOK

    def next(self, log: Log) -> Request | None:
        """Asks for one more round of each cell that lacks some. A cell's first is its check, and needs no budget."""
        left_s = self.budget_s - spent_s(self.entrants, log)
        wanted = self.count if left_s > 0 else 1
        orders = [Order(x, self.visits) for x in still_running(self.entrants, log) if len(x.entry.rounds) < wanted]
        return Request(orders, left_s) if orders else None
