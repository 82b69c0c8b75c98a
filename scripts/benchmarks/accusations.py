"""How often does a round accuse a runner? For correct runners the answer must be never, also on a busy machine.

Usage: python scripts/benchmarks/accusations.py [KEY=VALUE...]; `rounds` is the number for each cell.
"""

from common import LOG, read_settings, runnable_cells

from samestep.measure.bench import Bench
from samestep.measure.requests import Entrant, Rules
from samestep.questions.fixed import FixedRounds
from samestep.questions.loop import answer
from samestep.store.entries import make_entry
from samestep.store.log import Log


def main() -> None:
    settings = read_settings("runners=numpy,torch,jax", "rounds=34")
    for cell, _ in runnable_cells(settings):
        entrant, log = Entrant(cell, make_entry(cell, "", None, "benchmark"), LOG), Log()
        answer(FixedRounds([entrant], settings.rounds or 1), Bench(Rules("a benchmark", settings.timeout)), log)
        entry = log.so_far(entrant.entry)
        verdict = log.trouble(entry) or entry
        too_exact = sum(bool(round_.parity and round_.parity.too_exact) for round_ in entry.rounds)
        print(f"{cell.label}: {verdict.status} after {len(entry.rounds)} rounds, {too_exact} too exact", verdict.reason)


if __name__ == "__main__":
    main()
