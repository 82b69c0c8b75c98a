"""`samestep check`: tries runners against the protocol and the reference. Stores no result."""

import statistics
from pathlib import Path
from typing import Annotated

import typer

from samestep import paths
from samestep.cli.options import Config, ConfigFile, settings_from
from samestep.errors import CellError, Status, UserError
from samestep.plan.cells import Cell
from samestep.plan.selection import find_machine, select_cells


def _log(cell: Cell) -> Path:
    return paths.LOGS / f"check-{cell.runner}-{cell.problem.network.name}-{cell.device}.log"


def _try(cell: Cell, timeout: float, full: bool, speed: bool, any_device: bool) -> tuple[Status, list[str]]:
    from samestep.measure.checks import check_in_full, check_parity, check_under_sgd
    from samestep.measure.session import open_session
    from samestep.measure.verification import time_and_verify
    from samestep.prepare.expected import expect

    log = _log(cell)
    try:
        expected = expect(cell.problem, log)
        with open_session(cell, expected, log, timeout, any_device=any_device) as session:
            checked = check_parity(session, expected)
            facts = [f"parity {checked.parity.score:.3g}", f"version {session.version}", f"on {session.device}"]
            fault = checked.fault
            if full and not fault:
                training, fault = check_in_full(session, expected)
                facts += [f"accuracy {training.accuracy:.4f}", training.drift] if training else []
                facts += [f"loss {training.loss:.4f}"] if training and training.loss else []
            if not fault:
                slices = time_and_verify(session, expected, checked.parity.limit, turns=16 if speed else 1)
                rate = statistics.median(steps / seconds for steps, seconds in slices)
                facts += [f"roughly {rate * cell.problem.batch:,.0f} img/s"] if speed else []
        if not fault and (second := check_under_sgd(cell, expected, log, timeout, any_device)):
            facts.insert(1, f"under SGD {second.parity.score:.3g}")
            checked, fault = second if second.fault else checked, second.fault
    except CellError as error:
        return error.status, [error.reason, *([f"log: {log}"] if error.status in ("failed", "timeout") else [])]
    if not fault:
        facts += ["more exact than fp32 can be"] if checked.parity.too_exact else []
        facts += [checked.parity.deviation, checked.parity.weak and f"weak check: {checked.parity.weak}"]
        return "ok", [", ".join(filter(None, facts))]
    tensors = checked.median.tensors.items()
    return "wrong", [fault, *(f"{name:26} error {error:8.2g}  score {score:8.3g}" for name, (error, score) in tensors)]


def check(
    runners: Annotated[list[str], typer.Argument(help="Names or globs.")],
    config: Config = None,
    configfile: ConfigFile = None,
    full: Annotated[bool, typer.Option("--full", help="Also train to the end, and score the result.")] = False,
    speed: Annotated[bool, typer.Option("--speed", help="Also give a rough speed, from one process.")] = False,
    any_device: Annotated[
        bool, typer.Option("--any-device", help="Go on if the device is absent, or is a software adapter.")
    ] = False,
    explore: Annotated[
        int | None,
        typer.Option(min=1, max=10_000, metavar="N", help="Try N random networks, and shrink any that goes wrong."),
    ] = None,
) -> None:
    """Check that runners compute what the reference does. Exits 1 on an outcome that the manifest does not expect."""
    from samestep.measure.machine import hold_machine

    settings = settings_from(config, configfile, runners=runners)
    machine = find_machine(settings.replace(device="cpu") if any_device else settings)
    if any_device:
        machine = machine.model_copy(update={"devices": settings.device, "hardware": None})
    if explore:
        from samestep.cli import explore as exploring

        if full or speed:
            raise UserError("--explore only checks; leave out --full and --speed")
        raise typer.Exit(0 if exploring.explore(settings, machine, explore, any_device) else 1)
    good, explained = True, False
    for cell in (cells := select_cells(settings, machine)):  # those that differ in a size or a version share a log
        _log(cell).unlink(missing_ok=True)
    for cell in cells:
        if cell.outcome:
            status, lines = cell.outcome.status, [cell.outcome.reason]
        else:
            with hold_machine(alone=speed):
                status, lines = _try(cell, settings.timeout, full, speed, any_device)
        foreseen = status == cell.about.expect.get(cell.problem.network.name)
        print(f"{cell.label}: {status}{' (as expected)' if foreseen else ''}: " + "\n    ".join(lines), flush=True)
        good &= foreseen or status in ("ok", "unsupported")
        explained |= foreseen or status == "ok"
    raise typer.Exit(0 if good and explained else 1)
