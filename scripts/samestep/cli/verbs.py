"""The verbs of the `samestep` command, and its help."""

from typing import Annotated, Any

import typer

from samestep.cli import (
    bisect,
    check,
    clean,
    compare,
    doctor,
    history,
    listing,
    lock,
    profile,
    redo,
    report,
    repro,
    run,
    show,
)
from samestep.cli.options import spread_config

app = typer.Typer(
    help="Train the same networks in every framework, check that they agree, and rank them.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
)
app.command()(run.run)
app.command()(report.report)
app.command()(compare.compare)
app.command()(profile.profile)
app.command()(history.history)
app.command()(bisect.bisect)
app.command()(redo.redo)
app.command()(check.check)
app.command()(repro.repro)
app.command("list")(listing.list_runners)
app.command()(show.show)
app.command()(doctor.doctor)
app.command()(lock.lock)
app.command()(clean.clean)


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"samestep {version('samestep')}")
        raise typer.Exit


@app.callback()
def _before_any_verb(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Takes the options that belong to no verb."""


def _in_plain_words(group: Any) -> Any:
    """Gives the help each verb's whole summary, and has it call values by their names and not by Python's types."""
    for verb in group.commands.values():
        verb.short_help = verb.help.partition("\n\n")[0]
        for parameter in verb.params:
            if parameter.param_type_name == "argument":
                parameter.display_type = lambda *_, **__: ""
            parameter.metavar = parameter.metavar or parameter.name.upper()
    return group


def dispatch(words: list[str]) -> None:
    _in_plain_words(typer.main.get_command(app))(spread_config(words), prog_name="samestep")
