"""`samestep redo`: measures one runner, or the rows of a busy spell, afresh, and leaves the rest as it is."""

import os
from typing import Annotated

import typer

from samestep import paths
from samestep.cli.options import Config, ConfigFile, settings_from
from samestep.cli.run import run
from samestep.errors import UserError
from samestep.plan.settings import parse_assignments


def redo(
    runner: Annotated[str | None, typer.Argument(help="A name or a glob. With --busy, all by default.")] = None,
    model: Annotated[str | None, typer.Option(help="Only this model.")] = None,
    device: Annotated[str | None, typer.Option(help="Only this device.")] = None,
    study: Annotated[str, typer.Option(help="In this study, and not in the matrix.")] = "",
    busy: Annotated[bool, typer.Option("--busy", help="Only the rows that were timed on a busy machine.")] = False,
    profile: Annotated[str | None, typer.Option(help="Snakemake's profile, such as a cluster's.")] = None,
    config: Config = None,
    configfile: ConfigFile = None,
) -> None:
    """Measure a runner's rows, or those of a busy spell, again, under the settings of the last run in this folder."""
    from samestep.plan.studies import read_study
    from samestep.workflow.redoing import REDO, Redo
    from samestep.workflow.state import read_state

    if not (runner or busy):
        raise UserError(
            "name the runner to measure again, or give --busy for the rows that were timed on a busy machine"
        )
    if study:
        read_study(study)  # refuses an unknown name before it becomes part of a path
    # A study sets its own models, so there the choice is made among its cells.
    given = {} if study else {"runners": runner, "models": model, "device": device}
    if (last := read_state(study)) and not configfile:
        changes = parse_assignments(config or ()) | {key: value for key, value in given.items() if value}
        settings = last.settings.replace(**changes)
    else:
        settings = settings_from(config, configfile, **given)
    request = Redo(settings=settings, study=study, runner=runner, model=model, device=device, only_busy=busy)
    os.environ[REDO] = request.model_dump_json(exclude_unset=True)
    run([*([f"--profile={profile}"] if profile else []), "--cores=4", "--", str(paths.REPORT)])
