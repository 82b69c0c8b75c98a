"""`samestep redo`: measures one runner afresh, and leaves every other row as it is."""

from typing import Annotated

import typer

from samestep.cli.options import Config, ConfigFile, settings_from
from samestep.errors import UserError
from samestep.plan.settings import parse_assignments


def redo(
    runner: Annotated[str, typer.Argument(help="A name or a glob.")],
    model: Annotated[str | None, typer.Option(help="Only this model.")] = None,
    device: Annotated[str | None, typer.Option(help="Only this device.")] = None,
    study: Annotated[str, typer.Option(help="In this study, and not in the matrix.")] = "",
    config: Config = None,
    configfile: ConfigFile = None,
) -> None:
    """Replace a runner's rounds, under the settings of the last run in this folder."""
    from samestep.plan.studies import read_study
    from samestep.render.report import write_report
    from samestep.workflow.redo import redo_in_matrix, redo_in_study
    from samestep.workflow.state import read_state

    if study:
        read_study(study)  # refuses an unknown name before it becomes part of a path
    # A study's table is worked out from all its rows, so its settings keep selecting them all.
    given = {} if study else {"runners": runner, "models": model, "device": device}
    if (last := read_state(study)) and not configfile:
        changes = parse_assignments(config or ()) | {key: value for key, value in given.items() if value}
        settings = last.settings.replace(**changes)
    else:
        settings = settings_from(config, configfile, **given)
    complaint = redo_in_study(study, settings, runner, model, device) if study else redo_in_matrix(settings)
    write_report()
    if complaint:
        raise UserError(complaint)
