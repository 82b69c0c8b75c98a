"""`samestep compare`: is B faster than A?"""

import json
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer

from samestep import paths
from samestep.analyse.comparison import Answer, Comparison, Untimed
from samestep.cli.options import SIDE, Config, ConfigFile, for_one_cell, settings_from, with_default_model
from samestep.errors import UserError
from samestep.files import write_atomically

COMPARE_S = 160
_BUSY_SHARE = 0.1  # of the heats
_SLOWER, _BROKEN, _UNDECIDED = 1, 2, 3  # exit statuses


def compare(
    a: Annotated[str, typer.Argument(help=f"The baseline: {SIDE}")],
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
    from samestep.store.log import SUFFIX, Log, new_name
    from samestep.workflow.comparison import SideError, keep, run_comparison, without_a_ratio

    if as_json and markdown:
        raise UserError("give --json or --markdown, and not both")
    settings = settings_from(config, configfile, models=model, device=device)
    settings = settings if model else with_default_model(settings)
    threshold = None if fail_if_slower is None else 1 - fail_if_slower / 100
    each = [for_one_cell(settings.replace(models=name), "compare") for name in settings.models]
    name = new_name()
    log = Log(paths.COMPARISONS / f"{name}{SUFFIX}")
    answers: list[Answer] = []
    try:
        for own in each:
            try:
                answers.append(run_comparison((a, b), name, own, log, budget, margin / 100, threshold, margin / 100))
            except SideError as error:
                answers.append(without_a_ratio(error, (a, b), name, own, log))
    finally:  # whatever ends it, the answers so far are shown and kept
        if answers:
            _show(answers, as_json, markdown, several=len(each) > 1)
            keep(answers, paths.COMPARISONS / f"{name}.json")
            _write_for_charts(answers, benchmark_json)
    _warn_if_busy([x for x in answers if isinstance(x, Comparison)])
    raise typer.Exit(_exit_status(answers, fail_if_slower, fail_if_undecided))


def _show(answers: Sequence[Answer], as_json: bool, markdown: bool, several: bool) -> None:
    from samestep.render import comparisons

    if as_json:
        objects = [answer.model_dump() for answer in answers]
        print(json.dumps(objects if several else objects[0], indent=2), flush=True)
    elif markdown:
        print(comparisons.as_markdown(answers), flush=True)
    else:
        print("\n\n".join(map(comparisons.in_words, answers)), flush=True)


def _write_for_charts(answers: Sequence[Answer], path: Path | None) -> None:
    from samestep.render.comparisons import as_benchmark_json

    if path:
        write_atomically(path, as_benchmark_json(answers))


def _warn_if_busy(results: Sequence[Comparison]) -> None:
    busy, heats = sum(x.busy_heats for x in results), sum(x.heats for x in results)
    if busy > _BUSY_SHARE * heats:
        print(
            f"Warning: the machine was busy in {busy} of {heats} heats. That widens the interval, "
            "and can slow one side more than the other.",
            file=sys.stderr,
        )


def _exit_status(answers: Sequence[Answer], slower_percent: float | None, fail_if_undecided: bool) -> int:
    """Prints each reason to fail, and gives the status of the gravest."""
    broken = slower = False
    for x in answers:
        if isinstance(x, Untimed):
            if x.verdict != "fixed":
                broken = True
                print(f"samestep: {x.verdict} on {x.model}: {x.reason}", file=sys.stderr)
        elif slower_percent is not None and x.ratio_high < 1 and x.ratio <= 1 - slower_percent / 100:
            slower = True
            loss = f"{x.b.name} is {1 - x.ratio:.1%} slower"
            print(f"samestep: on {x.model}, {loss}; the limit is {slower_percent:g}%", file=sys.stderr)
    if broken:
        return _BROKEN
    if slower:
        return _SLOWER
    return _UNDECIDED if fail_if_undecided and any(x.verdict == "undecided" for x in answers) else 0
