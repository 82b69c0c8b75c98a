"""`samestep repro`: the smallest failing case, as a folder to attach to a bug report."""

from pathlib import Path
from typing import Annotated

import typer

from samestep import paths
from samestep.cli.options import Config, ConfigFile, settings_from
from samestep.errors import CellError, UserError
from samestep.files import source_files
from samestep.hardware.host import slug
from samestep.hardware.lock import hold_machine
from samestep.plan.selection import find_machine, select_cells


def repro(
    runner: Annotated[str, typer.Argument(help="One runner, at any version.")],
    out: Annotated[Path, typer.Option(metavar="FOLDER", help="Where to write the case. It must be new or empty.")],
    model: Annotated[str | None, typer.Option(help="The models to start from; by default those of the matrix.")] = None,
    config: Config = None,
    configfile: ConfigFile = None,
) -> None:
    """Write the smallest case that a runner gets wrong, as a folder that shows the fault without samestep."""
    from samestep.explore.repro import write_repro
    from samestep.explore.search import Explorer, written_network
    from samestep.prepare.builds import install

    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise UserError(f"{out} is in use; give --out a new folder")
    settings = settings_from(config, configfile, runners=[runner], models=model)
    machine = find_machine(settings)
    cells = select_cells(settings, machine)
    if len({cell.runner for cell in cells}) > 1:
        raise UserError(f"{runner} names several runners; choose one")
    outcomes = []
    for cell in cells:
        if not cell.program:
            outcomes.append(f"{cell.label} is {cell.outcome and cell.outcome.status}")
            continue
        (log := paths.LOGS / f"repro-{slug(cell.label)}.log").unlink(missing_ok=True)
        own = settings.replace(threads=cell.threads, precision=cell.problem.precision, batch=None)
        try:
            install(cell.program, log)
        except CellError as error:
            raise UserError(f"{cell.label} is {error.status}: {error.reason}") from None
        with hold_machine(f"shrinking {cell.label}", alone=False), Explorer(cell, own, machine, log) as explorer:
            outcome = explorer.examine(written_network(cell.problem), cell.label)
        if explorer.findings and explorer.case:
            write_repro(explorer.case, explorer.findings[0], out.resolve())
            size = sum(path.stat().st_size for path in source_files(out))
            print(
                f"{explorer.findings[0].outcome.reason}\nWrote {out} ({size / 1000:,.0f} kB). Its README.md says more."
            )
            return
        outcomes.append(f"{cell.label} is {outcome.status}")
    raise UserError(
        f"no case fails: {', '.join(outcomes)}. Name another with --model, or give --configfile a finding of --explore"
    )
