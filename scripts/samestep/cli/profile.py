"""`samestep profile`: where does a step's time go, and what moved between two sides?"""

import json
from typing import Annotated

import typer

from samestep import paths
from samestep.cli.options import SIDE, Config, ConfigFile, for_one_cell, settings_from
from samestep.errors import UserError
from samestep.plan.settings import Settings

_MARGIN = 0.03
_TIMING_S, _UNDER_S = 60, 10
_WARM_UP_S = 1  # for each cut, unless the settings say otherwise


def _one(name: str, settings: Settings, budget_s: float, as_json: bool) -> str:
    from samestep.render import profiles
    from samestep.workflow.profiling import measure_layers, profile_of

    (measured,) = measure_layers([name], settings, budget_s)
    found = profile_of(name, measured, settings)
    return found.model_dump_json(indent=2) if as_json else profiles.in_words(found)


def _two_by_operation(names: tuple[str, str], settings: Settings, budget_s: float, as_json: bool) -> str:
    from samestep.render import comparisons, profiles
    from samestep.store.log import SUFFIX, Log, new_name
    from samestep.workflow.comparison import keep, run_comparison

    run = new_name()
    log = Log(paths.COMPARISONS / f"{run}{SUFFIX}")
    found = run_comparison(names, run, settings, log, budget_s, _MARGIN, threshold=None, profile_from=0)
    keep([found], paths.COMPARISONS / f"{run}.json")
    if as_json:
        return found.model_dump_json(indent=2)
    verdict = comparisons.in_words(found, with_operations=False)
    return f"{verdict}\n\n{profiles.changes_as_text(found.operations, 'operation')}"


def _two_by_layer(names: tuple[str, str], settings: Settings, budget_s: float, as_json: bool) -> str:
    from samestep.analyse.profiles import layers_moved
    from samestep.render import profiles
    from samestep.workflow.profiling import measure_layers

    a, b = measure_layers(names, settings, budget_s)
    changes = layers_moved(a.costs, b.costs)
    where = {"model": a.cell.problem.network.label, "device": a.cell.device}
    if as_json:
        sides = {"a": {"name": names[0]}, "b": {"name": names[1]}}
        return json.dumps(where | sides | {"layers": [change.model_dump() for change in changes]}, indent=2)
    heading = f"A is {names[0]} and B is {names[1]}, on {where['model']} and {where['device']}."
    return f"{heading} They share no profiler.\n\n{profiles.changes_as_text(changes, 'layer')}"


def profile(
    a: Annotated[str, typer.Argument(help=f"The runner: {SIDE}")],
    b: Annotated[str | None, typer.Argument(help="A second one in the same form, to see what moved.")] = None,
    model: Annotated[str | None, typer.Option(help="The model; mlp by default.")] = None,
    device: Annotated[str | None, typer.Option(help="The device; cpu by default.")] = None,
    budget: Annotated[
        float | None,
        typer.Option(min=0, help=f"Seconds of timing; {_TIMING_S} by default, or {_UNDER_S} with --under."),
    ] = None,
    under: Annotated[
        str | None, typer.Option(metavar="COMMAND", help="Run the runner alone under this, as in 'perf record -g --'.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the answer as JSON.")] = False,
    config: Config = None,
    configfile: ConfigFile = None,
) -> None:
    """Show where a step's time goes, by operation and by layer; or what moved between two runners or versions."""
    from samestep.driver.under import read_command
    from samestep.workflow.comparison import select_side, share_a_profiler
    from samestep.workflow.steady_loop import loop_under

    settings = for_one_cell(settings_from(config, configfile, models=model, device=device), "profile")
    if settings.epochs is None:  # nothing here trains to the end
        settings = settings.replace(epochs=0)
    if under is not None:
        if b or as_json:
            raise UserError("--under takes one runner, and the tool gives the output; leave out B and --json")
        raise typer.Exit(loop_under(read_command(under), a, settings, budget or _UNDER_S))
    if settings.warm_up == Settings().warm_up:
        settings = settings.replace(warm_up=_WARM_UP_S)
    budget_s = _TIMING_S if budget is None else budget
    if b is None:
        print(_one(a, settings, budget_s, as_json))
    elif share_a_profiler(*(select_side(name, settings)[0] for name in (a, b))):
        print(_two_by_operation((a, b), settings, budget_s, as_json))
    else:
        print(_two_by_layer((a, b), settings, budget_s, as_json))
