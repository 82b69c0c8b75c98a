"""The one loop under the matrix, the studies and every verb that measures."""

import contextlib
from collections.abc import Callable, Generator, Iterable
from typing import Protocol

from samestep.measure.requests import Entrant, Request
from samestep.store.log import Event, Log


class Question(Protocol):
    def next(self, log: Log) -> Request | None:
        """Says what to measure next, or nothing if the question is answered or its budget is spent."""


class Measuring(Protocol):
    def take(self, request: Request) -> Generator[Event]:
        """Carries out a request. This is the bench, or a simulation of it."""


def answer(
    question: Question, bench: Measuring, log: Log, announce: Callable[[Request], None] = lambda _: None
) -> None:
    """Measures until the question asks for no more."""
    while request := question.next(log):
        announce(request)
        with contextlib.closing(bench.take(request)) as events:
            for event in events:
                log.append(event)


def spent_s(entrants: Iterable[Entrant], log: Log) -> float:
    """Gives what has been spent of the budget on these cells, in this run and in earlier ones."""
    return sum(round_.spent_s for entrant in entrants for round_ in log.so_far(entrant.entry).rounds)


def still_running(entrants: Iterable[Entrant], log: Log) -> list[Entrant]:
    """Gives the entrants that have had neither a verdict nor trouble, each with its rounds so far."""
    current = (entrant._replace(entry=log.so_far(entrant.entry)) for entrant in entrants)
    return [entrant for entrant in current if entrant.entry.status == "ok" and not log.trouble(entrant.entry)]
