"""A comparison of two runners or versions, from their names to the verdict."""

import contextlib
import json
import sys
import time
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from pathlib import Path

from samestep import paths
from samestep.analyse.intervals import geometric_estimate, rate, relative_rate
from samestep.analyse.verdict import Comparison as Comparison
from samestep.analyse.verdict import SideResult, decide
from samestep.errors import CellError, UserError
from samestep.files import digest, write_atomically
from samestep.measure.checks import check_parity, check_under_sgd
from samestep.measure.duel import Heat, Showing, Side, duel
from samestep.measure.machine import hold_machine
from samestep.measure.session import open_session
from samestep.measure.verification import time_and_verify
from samestep.plan.selection import find_machine, select_cells
from samestep.plan.settings import Settings
from samestep.prepare.builds import install
from samestep.prepare.expected import Expected, expect
from samestep.store.privacy import scrub


def _side(text: str, letter: str, settings: Settings) -> Side:
    settings = settings.replace(runners=[text])
    cell, *more = select_cells(settings, find_machine(settings))
    if more:
        raise UserError(f"{text} matches several runners; name one")
    if cell.outcome:
        raise CellError(cell.outcome.status, f"{text} is {cell.outcome.status} here: {cell.outcome.reason}")
    (log := paths.LOGS / f"compare-{letter}.log").unlink(missing_ok=True)
    return Side(text, cell, log)


def _check_gradients(side: Side, expected: Expected, timeout: float) -> None:
    if (checked := check_under_sgd(side.cell, expected, side.log, timeout)) and checked.fault:
        raise CellError("wrong", f"{side.name}: {checked.fault} (log: {side.log})")


def check_side(text: str, settings: Settings) -> None:
    """Builds a side, and checks it in short requests and a timed one. Raises what its row would show, unless `ok`."""
    _, cell, log = _side(text, "b", settings)
    with (
        hold_machine(alone=False),
        open_session(cell, expected := expect(cell.problem, log), log, settings.timeout) as session,
    ):
        if (checked := check_parity(session, expected)).fault:
            raise CellError("wrong", checked.fault)
        time_and_verify(session, expected, checked.parity.limit, turns=1)
    with hold_machine(alone=False):
        _check_gradients(Side(text, cell, log), expected, settings.timeout)


def keep(results: Sequence[Comparison]) -> Path:
    """Writes comparisons to a new file, in which paths keep only their last part."""
    lines = [
        x.model_dump() | {y: x.model_dump()[y] | {"name": scrub(getattr(x, y).name)} for y in "ab"} for x in results
    ]
    path = paths.RESULTS / "comparisons" / f"{datetime.now(UTC):%Y%m%d-%H%M%S}-{digest(lines)[:6]}.json"
    write_atomically(path, json.dumps(lines, indent=2) + "\n")
    return path


def _result(side: Side, showings: list[Showing]) -> SideResult:
    source = side.cell.program.source if side.cell.program else None
    return SideResult(
        name=side.name,
        version=showings[0].version,
        source=source.label if source else "",
        parity=max(showing.parity for showing in showings),
        imgs_per_s=geometric_estimate([rate(x.slices) for x in showings]).value * side.cell.problem.batch,
    )


def heat_ratio(a: Showing, b: Showing) -> float:
    return relative_rate(b.slices, a.slices) if len(a.slices) > len(b.slices) else 1 / relative_rate(a.slices, b.slices)


def run_comparison(
    a: str, b: str, settings: Settings, budget: float, margin: float, threshold: float | None
) -> Comparison:
    sides = (_side(a, "a", settings), _side(b, "b", settings))
    with hold_machine(alone=False):
        expected = expect(sides[0].cell.problem, sides[0].log)
        expected.calibration()
        for side in sides:
            assert side.cell.program
            print(f"Preparing {side.name}", file=sys.stderr)
            try:
                install(side.cell.program, side.log)
            except CellError as error:
                raise UserError(f"{side.name}: {error.reason} (log: {side.log})") from None
            _check_gradients(side, expected, settings.timeout)
    shown: list[Heat] = []
    with hold_machine(alone=True), contextlib.closing(duel(sides, expected, settings.timeout)) as heats:
        start = time.monotonic()

        def ratios() -> Iterator[float]:
            for heat in heats:
                shown.append(heat)
                print(f"Heat {len(shown)}: {heat_ratio(heat.a, heat.b):.3f}", file=sys.stderr)
                yield heat_ratio(heat.a, heat.b)

        word, ratio, count = decide(ratios(), margin, lambda: time.monotonic() - start > budget, threshold)
    assert ratio.low and ratio.high
    return Comparison(
        verdict=word,
        ratio=ratio.value,
        ratio_low=ratio.low,
        ratio_high=ratio.high,
        margin=margin,
        heats=count,
        busy_heats=sum(heat.disturbance.too_busy for heat in shown),
        seconds=time.monotonic() - start,
        model=expected.problem.network.label,
        device=sides[0].cell.device,
        a=_result(sides[0], [heat.a for heat in shown]),
        b=_result(sides[1], [heat.b for heat in shown]),
    )
