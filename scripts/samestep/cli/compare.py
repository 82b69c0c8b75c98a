"""`samestep compare`: is B faster than A?"""

import json
import sys
from pathlib import Path
from typing import Annotated

import typer

from samestep import paths
from samestep.cli.options import Config, ConfigFile, for_one_cell, settings_from, with_default_model
from samestep.errors import UserError
from samestep.files import write_atomically

_SIDE = "RUNNER, RUNNER@VERSION, RUNNER@PATH of a checkout or wheel, or RUNNER@PATH#REVISION."
COMPARE_S = 160
_BUSY_SHARE = 0.1  # of the heats


def compare(
    a: Annotated[str, typer.Argument(help=f"The baseline: {_SIDE}")],
    b: Annotated[str, typer.Argument(help="What is judged against it, in the same form.")],
    model: Annotated[str | None, typer.Option(help="One model or several, as in mlp,cnn; mlp by default.")] = None,
    device: Annotated[str | None, typer.Option(help="The device; cpu by default.")] = None,
    budget: Annotated[
        float, typer.Option(min=0, help="Seconds of heats for each model, after which it answers anyway.")
    ] = COMPARE_S,
    margin: Annotated[float, typer.Option(min=0, help="Percent within which two speeds count as the same.")] = 3,
    fail_if_slower: Annotated[
        float | None, typer.Option(min=0, max=99, metavar="PERCENT", help="Exit 1 if B is slower, by this or more.")
    ] = None,
    fail_if_undecided: Annotated[
        bool, typer.Option("--fail-if-undecided", help="Exit 3 if there is no verdict.")
    ] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print the answer as JSON.")] = False,
    markdown: Annotated[bool, typer.Option("--markdown", help="Print one table, fit for a pull request.")] = False,
    benchmark_json: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also write the ratios as github-action-benchmark reads them.")
    ] = None,
    config: Config = None,
    configfile: ConfigFile = None,
) -> None:
    """Check two runners or versions, and time them against each other until the answer is clear."""
    from samestep.render import comparisons
    from samestep.store.log import SUFFIX, Log, new_name
    from samestep.workflow.comparison import keep, run_comparison

    if as_json and markdown:
        raise UserError("give --json or --markdown, and not both")
    settings = settings_from(config, configfile, models=model, device=device)
    settings = settings if model else with_default_model(settings)
    threshold = None if fail_if_slower is None else 1 - fail_if_slower / 100
    each = [for_one_cell(settings.replace(models=name), "compare") for name in settings.models]
    name = new_name()
    log = Log(paths.COMPARISONS / f"{name}{SUFFIX}")
    results = [run_comparison((a, b), name, own, log, budget, margin / 100, threshold) for own in each]
    keep(results, paths.COMPARISONS / f"{name}.json")
    if benchmark_json:
        write_atomically(benchmark_json, comparisons.as_benchmark_json(results))
    if as_json:
        objects = [result.model_dump() for result in results]
        print(json.dumps(objects if len(objects) > 1 else objects[0], indent=2))
    else:
        print(comparisons.as_markdown(results) if markdown else "\n\n".join(map(comparisons.in_words, results)))
    busy, heats = sum(x.busy_heats for x in results), sum(x.heats for x in results)
    if busy > _BUSY_SHARE * heats:
        print(
            f"Warning: the machine was busy in {busy} of {heats} heats. That widens the interval, "
            "and can slow one side more than the other.",
            file=sys.stderr,
        )
    slower = [x for x in results if threshold is not None and x.ratio_high < 1 and x.ratio <= threshold]
    for x in slower:
        print(
            f"samestep: on {x.model}, {b} is {1 - x.ratio:.1%} slower; the limit is {fail_if_slower:g}%",
            file=sys.stderr,
        )
    if slower or (fail_if_undecided and any(x.verdict == "undecided" for x in results)):
        raise typer.Exit(1 if slower else 3)
