"""What a reader should know before quoting a row."""

import statistics

from samestep.analyse.samples import trend
from samestep.store.entries import Entry

UNVERIFIED = "the first release measured it, and did not verify its timed requests"


def _drift(entry: Entry) -> float:
    """Gives the trend within a process, if it is more than the host's noise gives so few rounds; else 1."""
    trends = [found for found in map(trend, entry.rounds) if found]
    if entry.status != "ok" or not trends:
        return 1
    usual, noise = statistics.median(trends), 1.1 + 0.3 / len(trends)
    agreed = sum((x > 1) == (usual > 1) for x in trends) > 0.8 * len(trends)
    return usual if agreed and not 1 / noise < usual < noise else 1


def differences(entry: Entry) -> dict[str, str]:
    """Gives the ways in which a row that passed differs from the reference, each with its explanation."""
    found: dict[str, str] = {}
    for check in (x for round_ in entry.rounds for x in (round_.parity, round_.under_sgd) if x):
        if check.deviation:
            found.setdefault("convention", f"known deviation (limit {check.limit:g}): {check.deviation}")
        for name, source in check.conventions.items():
            found.setdefault("convention", f"convention {name}: {source}")
        if check.rounding:
            found.setdefault("rounding", f"its parity is over the limit by rounding alone: {check.rounding}")
    return found if entry.status == "ok" else {}


def notes_on(entry: Entry) -> list[str]:
    """The notes that follow from an entry alone."""
    rounds, drift = entry.rounds, _drift(entry)
    parity = max(
        (check for x in rounds for check in (x.parity, x.under_sgd) if check), key=lambda x: x.score, default=None
    )
    training = next((x.training for x in rounds if x.training), None)
    unsettled = 2 * sum(not x.settled for x in rounds) > len(rounds) or drift > 1
    notes = [
        entry.status == "ok" and entry.method == 1 and UNVERIFIED,
        *differences(entry).values(),
        parity and parity.distinct and f"its check filled each batch with copies of {parity.distinct} of its samples",
        parity and parity.weak and f"weak check: {parity.weak}",
        parity and parity.too_exact and "it is more exact than fp32 can be, so it probably computes in float64",
        training and training.drift and f"drifted: {training.drift}",
        training
        and training.cut
        and "its training was cut at step {} of {}; set `epochs` for all".format(*training.cut),
        entry.status == "ok" and entry.rests_on_busy_visits and "it was timed on a busy machine",
        unsettled and "its step time had not settled when warm-up ended; see `warm_up`",
        drift < 1 and f"it slows as it runs, by {1 - drift:.0%} within a process",
        entry.source and not (entry.at and entry.source.endswith(entry.at)) and f"built from {entry.source}",
        rounds and rounds[0].moved and f"these had to move too: {', '.join(rounds[0].moved)}",
        rounds and not entry.locked and "the environment is not locked",
    ]
    return [note for note in notes if isinstance(note, str) and note]
