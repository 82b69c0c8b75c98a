"""What was amiss with the machine while it measured."""

import statistics
from collections.abc import Sequence

from samestep.analyse.intervals import rate
from samestep.analyse.rows import grouped
from samestep.plan.programs import HANDICAPS
from samestep.store.records import Entry

THROTTLED = 0.02
DRIFT = 1.2  # between the pacer's fastest and slowest tenth of rounds


def machine_warnings(entries: Sequence[Entry], advice: bool = True) -> list[str]:
    """Sentences about one host's entries in the matrix, or in one study. `advice` is for whoever measured them."""
    measured = [entry for entry in entries if entry.status == "ok"]
    rounds = [x for entry in measured for x in entry.rounds]
    warnings = []
    if busy := [x.disturbance.busy for x in rounds if x.disturbance.too_busy]:
        study = f" --study {measured[0].study}" if measured[0].study else ""
        warnings.append(
            f"The machine was busy in {len(busy)} of {len(rounds)} rounds: other work took up to {max(busy):.0%} of "
            "its CPUs." + advice * f" To measure those rounds again, run: samestep redo --busy{study}"
        )
    if held := sum(x.disturbance.throttled > THROTTLED or x.disturbance.overheated for x in rounds):
        warnings.append(f"The CPUs were throttled, by a quota or by heat, in {held} of {len(rounds)} rounds.")
    for own in grouped(measured, lambda entry: (entry.pacer, entry.conditions.threads)).values():
        # A busy round slows the pacer more than the runner, and has a warning of its own.
        calm = (x for entry in own for x in entry.rounds if not x.disturbance.too_busy)
        speeds = [rate(x.pacer_slices) for x in calm if x.pacer_slices]
        if len(speeds) > 2:
            slow, *_, fast = statistics.quantiles(speeds, n=10, method="inclusive")
            if fast / slow > DRIFT:
                warnings.append(
                    f"The machine drifted: the pacer's speed moved by a factor of {fast / slow:.2f} between rounds. "
                    + ("`speed` divides that out, and `imgs_per_s` does not." if advice else "Speeds divide that out.")
                )
    if settings := sorted({f"{name}={x.variables[name]}" for x in rounds for name in HANDICAPS if name in x.variables}):
        known = sorted({e.runner for e in measured if "openblas" in str(e.rounds[0].details).lower()})
        warnings.append(
            f"{' and '.join(settings)} can halve the speed of rows that multiply through OpenBLAS"
            + (f" ({', '.join(known)})" if known else "")
            + "."
            + advice * " Unless this host needs that for correct results, unset it and measure again."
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
