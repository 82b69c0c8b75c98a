"""`samestep history`: a runner's speed from revision to revision."""

import contextlib
import json
import re
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated

import typer

from samestep import paths
from samestep.cli.options import Config, ConfigFile, checkout_of, settings_from, with_default_model
from samestep.errors import UserError, printable
from samestep.plan.overrides import split_overrides
from samestep.plan.settings import Settings

STUDY = "history"
_STOPPING_S = 10


def thinned(commits: Sequence[str], most: int) -> list[str]:
    """Every second, fourth or eighth commit and the last, so that a longer range keeps those measured already."""
    stride = 1
    while len(chosen := list(dict.fromkeys([*commits[::stride], commits[-1]]))) > most:
        stride *= 2
    return chosen


def _ends(revisions: str) -> tuple[str, str]:
    old, dots, new = (part.strip() for part in revisions.partition(".."))
    if not (old and dots) or new.startswith("."):
        raise UserError(f"write the revisions as OLD..NEW, not {revisions!r}")
    return old, new


def _version(runner: str, text: str) -> str:
    if not (found := re.fullmatch(r"[vV]?(\d[\w.+!-]*)", text.strip())):
        raise UserError(f"{text!r} is no version; for a git revision, name the checkout too, as in {runner}@PATH")
    return found[1]


def _published(runner: str, revisions: str, settings: Settings) -> list[str]:
    from samestep.plan.selection import find_machine, select_cells
    from samestep.prepare.releases import RELEASE, releases

    old, new = (text and _version(runner, text) for text in _ends(revisions))
    if odd := next((x for x in (old, new) if x and not RELEASE.fullmatch(x)), None):
        raise UserError(f"a range runs between final releases, and {odd} is none; list such versions with commas")
    settings = settings.replace(runners=[f"{runner}@{old}"])
    cells = select_cells(settings, find_machine(settings))
    if len({cell.runner for cell in cells}) > 1:
        raise UserError(f"{runner} matches several runners; name one")
    if not (program := next((cell.program for cell in cells if cell.program), None)):
        assert cells[0].outcome
        raise UserError(f"{runner} is {cells[0].outcome.status} here: {cells[0].outcome.reason}")
    (log := paths.LOGS / "releases.log").unlink(missing_ok=True)
    return releases(program, old, new or None, log)


def _sides(side: str, revisions: str, most: int, settings: Settings) -> tuple[list[str], dict[str, str]]:
    """Names the runner at each commit or release that is to be measured. Also gives each commit's date and subject."""
    runner, overrides = split_overrides(side)
    if "@" in runner:
        (runner, checkout, _), (old, new) = checkout_of(side), _ends(revisions)
        commits = [commit[:12] for commit in thinned(checkout.between(old, new or "HEAD"), most)]
        captions = {commit: f"{checkout.day(commit)}  {printable(checkout.subject(commit))}" for commit in commits}
        return [f"{runner}@{checkout.path}#{commit}{overrides}" for commit in commits], captions
    if ".." in revisions:
        versions = thinned(_published(runner, revisions, settings), most)
        print(f"Releases: {', '.join(versions)}", file=sys.stderr)
    else:
        versions = [_version(runner, text) for text in revisions.split(",")]
    return [f"{runner}@{version}{overrides}" for version in versions], {}


def _measure(settings: Settings) -> None:
    from samestep.workflow.planning import table_path

    with tempfile.TemporaryDirectory() as scratch:
        file = Path(scratch, "settings.yaml")
        file.write_text(json.dumps(settings.model_dump(mode="json", exclude_unset=True)))
        words = ["run", "--cores=4", str(table_path(STUDY)), f"--configfile={file}"]
        workflow = subprocess.Popen([sys.executable, "-P", "-m", "samestep", *words])
        try:
            code = workflow.wait()
        except KeyboardInterrupt:
            # A terminal's Ctrl-C has reached the workflow too, which takes a moment to stop its jobs.
            with contextlib.suppress(subprocess.TimeoutExpired):
                workflow.wait(_STOPPING_S)
            raise
        finally:
            workflow.kill()
    if code:
        raise typer.Exit(code)


def _show(captions: Mapping[str, str]) -> None:
    from samestep.analyse.rows import make_rows
    from samestep.analyse.timeline import timelines
    from samestep.files import write_atomically
    from samestep.hardware.host import slug
    from samestep.render.figures import speed_by_revision
    from samestep.render.text import title, with_spread
    from samestep.store.history import shown_entries
    from samestep.workflow.state import read_chosen

    chosen = read_chosen(STUDY)
    cells = {entry.identity for entry in chosen}
    for points in timelines([row for row in make_rows(shown_entries(chosen)) if row.entry.identity in cells]):
        entry = points[0].row.entry
        print(f"{entry.runner}{entry.overrides} on {entry.device}, {title(entry.conditions)}:")
        for point in points:
            found = f"{with_spread(point.row.speed)} {entry.unit}" if point.row.speed else point.row.entry.status
            at = point.row.entry.at
            print(f"  {at:14} {found:24} {point.mark:12} {captions.get(at, '')[:84]}".rstrip())
        runner, conditions = entry.runner + entry.overrides[:80], entry.conditions
        name = slug(f"{runner}-{entry.device}-{conditions.model}-{conditions.hidden or ''}")
        write_atomically(
            figure := paths.RESULTS / "studies" / f"history-{name}.svg", speed_by_revision([x.row for x in points])
        )
        print(f"Wrote {figure}", file=sys.stderr)


def history(
    side: Annotated[str, typer.Argument(metavar="RUNNER[@PATH]", help="The runner, and its framework's checkout.")],
    revisions: Annotated[
        str, typer.Argument(metavar="OLD..NEW", help="Commits, or without @PATH releases. Both ends are included.")
    ],
    model: Annotated[str | None, typer.Option(help="The models; mlp by default.")] = None,
    device: Annotated[str | None, typer.Option(help="The device; cpu by default.")] = None,
    most: Annotated[int, typer.Option(min=2, max=1000, help="A longer range is thinned to this many revisions.")] = 40,
    config: Config = None,
    configfile: ConfigFile = None,
) -> None:
    """Measure the revisions not yet measured, and mark where the speed steps and where it first goes wrong."""
    settings = settings_from(config, configfile, models=model, device=device)
    settings = settings if model else with_default_model(settings)
    sides, captions = _sides(side, revisions, most, settings)
    _measure(settings.replace(runners=sides))
    _show(captions)
