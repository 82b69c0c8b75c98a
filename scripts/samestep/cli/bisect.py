"""`samestep bisect`: which commit made it slower, or wrong?"""

import json
from typing import Annotated

import typer

from samestep.cli.options import Config, ConfigFile, checkout_of, for_one_cell, settings_from
from samestep.errors import printable


def bisect(
    side: Annotated[str, typer.Argument(metavar="RUNNER@PATH", help="The runner, and its framework's git checkout.")],
    good: Annotated[str, typer.Argument(help="A revision that is right and fast.")],
    bad: Annotated[str, typer.Argument(help="A later one that is wrong, or slower.")],
    model: Annotated[str | None, typer.Option(help="The model; mlp by default.")] = None,
    device: Annotated[str | None, typer.Option(help="The device; cpu by default.")] = None,
    budget: Annotated[float, typer.Option(min=0, help="Seconds after which a comparison stays undecided.")] = 90,
    as_json: Annotated[bool, typer.Option("--json", help="Print the answer as JSON.")] = False,
    config: Config = None,
    configfile: ConfigFile = None,
) -> None:
    """Find the commit that made a runner slower, or wrong. The checkout is never changed."""
    from samestep.workflow.bisection import bisect as search

    runner, checkout, overrides = checkout_of(side)
    settings = for_one_cell(settings_from(config, configfile, models=model, device=device), "bisect")
    found = search(runner, checkout, good, bad, settings, budget, overrides)
    if as_json:
        print(json.dumps(found.model_dump(), indent=2))
        return
    what = (
        f"slower ({bad} has {found.ratio:.3f} times the speed of {good})" if found.ratio else f"wrong ({found.reason})"
    )
    print(f"{'This commit' if found.commit else 'One of these commits'} made it {what}:")
    for commit in found.candidates:
        print(f"  {commit} {printable(checkout.subject(commit))}")
