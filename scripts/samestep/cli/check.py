"""`samestep check`: tries runners against the protocol and the reference. Stores no result."""

from pathlib import Path
from typing import Annotated

import typer

from samestep import paths
from samestep.cli.options import Config, ConfigFile, settings_from
from samestep.errors import Status, UserError
from samestep.measure.requests import FIRST_LOOK, Entrant, Rules
from samestep.plan.cells import Cell
from samestep.plan.selection import find_machine, select_cells
from samestep.store.entries import Entry, make_entry


def _log(cell: Cell) -> Path:
    return paths.LOGS / f"check-{cell.runner}-{cell.problem.network.slug}-{cell.device}.log"


def _tensors_off(entry: Entry) -> list[str]:
    """Gives a line for each tensor that is over the limit, in the order of the backward pass."""
    checks = (check for round_ in entry.rounds for check in (round_.parity, round_.under_sgd) if check)
    return [
        f"{name:26} error {error:8.2g}  score {score:8.3g}"
        for check in checks
        for name, (error, score) in reversed(check.tensors.items())
        if score > check.limit
    ]


def _findings(entry: Entry, speed: bool) -> list[str]:
    """Gives the lines that say what a check found."""
    from samestep.analyse.notes import differences
    from samestep.analyse.samples import clocked_speed
    from samestep.render.text import number

    if entry.status != "ok":
        return [entry.reason, *_tensors_off(entry)]
    round_ = entry.rounds[0]
    parity, training = round_.parity, round_.training
    assert parity
    facts = [f"parity {parity.score:.3g}"]
    if round_.under_sgd:
        facts.append(f"under SGD {round_.under_sgd.score:.3g}")
    facts += [f"version {round_.version}", f"on {round_.details.get('ran on', entry.device)}"]
    if training:
        facts += [f"accuracy {training.accuracy:.4f}", training.drift]
    if training and training.loss:
        facts.append(f"loss {training.loss:.4f}")
    if speed:
        facts.append(f"roughly {number(clocked_speed(entry))} {entry.unit}")
    if round_.moved:
        facts.append(f"with {', '.join(round_.moved)}")
    if parity.distinct:
        facts.append(f"each batch filled with copies of {parity.distinct} of its samples")
    if parity.too_exact:
        facts.append("more exact than fp32 can be")
    facts.append(parity.weak and f"weak check: {parity.weak}")
    return [", ".join(filter(None, facts)), *differences(entry).values(), *(f"changed: {x}" for x in entry.changes)]


def _try(cell: Cell, rules: Rules) -> tuple[Status, list[str]]:
    """Puts one process of a cell through the bench, with a log that is kept nowhere."""
    from samestep.measure.bench import Bench
    from samestep.questions.fixed import FixedRounds
    from samestep.questions.loop import answer
    from samestep.store.log import Log

    if cell.outcome:
        return cell.outcome.status, [cell.outcome.reason]
    cell = cell.model_copy(update={"may_cut_training": False, "pacer": None})
    entrant, log = Entrant(cell, make_entry(cell, "", None, series="check"), _log(cell)), Log()
    answer(FixedRounds([entrant], 1, visits=FIRST_LOOK if rules.timed else 1), Bench(rules), log)
    entry = log.trouble(entrant.entry) or log.so_far(entrant.entry)
    return entry.status, _findings(entry, speed=rules.timed)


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
    start: Annotated[
        str | None,
        typer.Option("--from", metavar="MODEL", help="Shrink this model first if it goes wrong; needs no --explore."),
    ] = None,
) -> None:
    """Check that runners compute what the reference does. Exits 1 on an outcome that the manifest does not expect."""
    settings = settings_from(config, configfile, runners=runners)
    machine = find_machine(settings.replace(device="cpu") if any_device else settings)
    if any_device:
        machine = machine.model_copy(update={"devices": settings.device, "hardware": None})
    if explore or start:
        from samestep.cli import explore as exploring

        if full or speed:
            raise UserError("--explore and --from only check; leave out --full and --speed")
        raise typer.Exit(0 if exploring.explore(settings, machine, explore or 0, any_device, start) else 1)
    good, explained = True, False
    for cell in (cells := select_cells(settings, machine)):  # those that differ in a size or a version share a log
        _log(cell).unlink(missing_ok=True)
    for cell in cells:
        rules = Rules(f"checking {cell.label}", settings.timeout, timed=speed, in_full=full, any_device=any_device)
        status, lines = _try(cell, rules)
        foreseen = status == cell.about.expect.get(cell.problem.network.name)
        print(f"{cell.label}: {status}{' (as expected)' if foreseen else ''}: " + "\n    ".join(lines), flush=True)
        good &= foreseen or status in ("ok", "unsupported")
        explained |= foreseen or status == "ok"
    raise typer.Exit(0 if good and explained else 1)
