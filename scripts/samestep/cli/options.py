"""The options through which every verb takes settings, as Snakemake does."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from samestep.errors import UserError
from samestep.plan.overrides import Overrides, split_overrides
from samestep.plan.settings import Settings, load_settings, parse_assignments
from samestep.sources.revisions import Checkout

SIDE = (
    "RUNNER, RUNNER@VERSION, RUNNER@PATH of a checkout or wheel, or RUNNER@PATH#REVISION; "
    "then +NAME=VALUE for each variable, setting, option or Cargo feature."
)
Config = Annotated[list[str] | None, typer.Option("--config", "-C", metavar="KEY=VALUE...", help="Change settings.")]
ConfigFile = Annotated[
    list[Path] | None, typer.Option("--configfile", metavar="FILE", help="Read settings from this file too.")
]


def settings_from(config: list[str] | None, files: list[Path] | None, **given: object) -> Settings:
    """`given` are settings that a verb has flags of its own for; those that are None were left out."""
    own = {key: value for key, value in given.items() if value is not None}
    return load_settings(parse_assignments(config or ()) | own, files or ())


def settings_to_show(config: list[str] | None, files: list[Path] | None) -> Settings:
    """The settings for a verb that only looks around, which goes on without a folder's file that it cannot use."""
    try:
        return settings_from(config, files)
    except UserError as error:
        settings = load_settings(parse_assignments(config or ()), files or (), in_folder=False)
        print(f"samestep: going on without this folder's settings: {error}", file=sys.stderr)
        return settings


def with_default_model(settings: Settings) -> Settings:
    """For verbs that take the first model alone, unless the settings name others."""
    return settings.replace(models=settings.models[0]) if settings.models == Settings().models else settings


def for_one_cell(settings: Settings, verb: str) -> Settings:
    settings = with_default_model(settings)
    choices = {
        "models": settings.models,
        "hidden": settings.hidden,
        "device": settings.device,
        "batch": settings.batches,
        "threads": settings.thread_counts,
        "precision": settings.precisions,
    }
    for name, values in choices.items():
        if len(values) > 1 or (name == "device" and "all" in values):
            given = ",".join(map(str, values))
            raise UserError(f"{verb} takes one value of `{name}`, not {given}; choose it with --config {name}=VALUE")
    return settings


def checkout_of(side: str) -> tuple[str, Checkout, Overrides]:
    """Splits RUNNER@PATH+NAME=VALUE, for verbs that go through the checkout's revisions."""
    side, overrides = split_overrides(side)
    runner, _, path = side.partition("@")
    if not path:
        raise UserError(f"name the git checkout too, as in {runner}@PATH")
    (checkout := Checkout(Path(path))).require_committed()
    return runner, checkout, overrides


def spread_config(words: list[str]) -> list[str]:
    """Turns `--config a=1 b=2` into `--config a=1 --config b=2`, since an option here takes one value."""
    spread: list[str] = []
    for word in words:
        continues = len(spread) > 1 and spread[-2] in ("--config", "-C") and "=" in word and not word.startswith("-")
        if continues or word.startswith("--config="):
            spread += ["--config", word.removeprefix("--config=")]
        else:
            spread.append(word)
    return spread
