"""What was amiss with the machine while it measured."""

import statistics
from collections.abc import Sequence

from samestep.analyse.rows import grouped
from samestep.analyse.samples import counted_visits, rate
from samestep.plan.programs import HANDICAPS
from samestep.store.entries import Entry

THROTTLED = 0.02
DRIFT = 1.2  # between the pacer's fastest and slowest tenth of rounds


def disturbance_warnings(entries: Sequence[Entry], advice: bool = True) -> list[str]:
    """Says what may have bent the speeds of one host's entries. `advice` is for whoever measured them."""
    measured = [entry for entry in entries if entry.status == "ok"]
    rounds = [x for entry in measured for x in entry.rounds]
    warnings = []
    if busy := [entry for entry in measured if entry.rests_on_busy_visits]:
        most = max(visit.disturbance.busy for entry in busy for x in entry.rounds for visit in x.visits)
        study = f" --study {measured[0].study}" if measured[0].study else ""
        warnings.append(
            f"The machine was busy while {len(busy)} of {len(measured)} rows were timed: other work took up to "
            f"{most:.0%} of its CPUs." + advice * f" To measure those rows again, run: samestep redo --busy{study}"
        )
    disturbances = [visit.disturbance for x in rounds for visit in x.visits]
    if held := sum(x.throttled > THROTTLED or x.overheated for x in disturbances):
        warnings.append(f"The CPUs were throttled, by a quota or by heat, in {held} of {len(disturbances)} timings.")
    if settings := sorted({f"{name}={x.variables[name]}" for x in rounds for name in HANDICAPS if name in x.variables}):
        known = sorted({e.runner for e in measured if "openblas" in str(e.rounds[0].details).lower()})
        warnings.append(
            f"{' and '.join(settings)} can halve the speed of rows that multiply through OpenBLAS"
            + (f" ({', '.join(known)})" if known else "")
            + "."
            + advice * " Unless this host needs that for correct results, unset it and measure again."
        )
    return warnings


def machine_warnings(entries: Sequence[Entry], advice: bool = True) -> list[str]:
    """Gives those warnings, and says if the machine's own speed drifted."""
    warnings = disturbance_warnings(entries, advice)
    measured = (entry for entry in entries if entry.status == "ok")
    for own in grouped(measured, lambda entry: (entry.pacer, entry.conditions.threads)).values():
        by_round = (visits for entry in own for visits in counted_visits(entry))
        paced = ([one for visit in visits for one in visit.pacer_slices] for visits in by_round)
        speeds = [rate(slices) for slices in paced if slices]
        if len(speeds) > 2:
            slow, *_, fast = statistics.quantiles(speeds, n=10, method="inclusive")
            if fast / slow > DRIFT:
                warnings.append(
                    f"The machine drifted: its own speed moved by a factor of {fast / slow:.2f} during the run. "
                    + (
                        "`speed` corrects for that, and `imgs_per_s` does not."
                        if advice
                        else "Speeds correct for that."
                    )
                )
    return warnings


def label_warnings(entries: Sequence[Entry], advice: bool = True) -> list[str]:
    """A sentence for each `host` label that unlike machines share."""
    by_host = grouped((entry for entry in entries if entry.hardware), lambda entry: entry.conditions.host)
    return [
        f"The host label {host} names {count} unlike machines, whose rows are kept apart."
        + advice * " Give each its own `host`."
        for host, own in by_host.items()
        if (count := len({entry.machine for entry in own})) > 1
    ]
