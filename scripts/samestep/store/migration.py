"""Reads records of formats 1 and 2: one JSON object, whose rounds were each timed in one go."""

from typing import Any

from samestep.network.built_in import BUILT_IN

_OF_THE_VISIT = ("slices", "pacer_slices", "disturbance")


def _move_timings_into_a_visit(round_: dict[str, Any]) -> None:
    timings = {name: round_.pop(name) for name in _OF_THE_VISIT if name in round_}
    if timings.get("slices"):
        round_["visits"] = [{"date": round_["date"], **timings}]


def migrate(record: dict[str, Any]) -> None:
    """Rewrites a parsed record in today's terms. Format 2 only added fields, whose defaults are what format 1 meant."""
    for holder in (*record["cells"], *record.get("strays", ())):
        for round_ in (*holder["rounds"], *holder.get("superseded", ())):
            _move_timings_into_a_visit(round_)
    for entry in record["cells"]:
        # Format 1 verified no timed request, and a record of format 2 may hold such entries too.
        unverified = entry["status"] == "ok" and not any(round_.get("verified") for round_ in entry["rounds"])
        entry["method"] = 1 if unverified else record["format"]
        # Users' networks could take only the names of the built-in ones that have their own number of steps.
        built_in = BUILT_IN.get(entry["conditions"]["model"])
        entry["own_network"] = built_in is None or entry.get("steps") != built_in.get("steps")
