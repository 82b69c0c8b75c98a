"""Runners at another version than the locked one: RUNNER@VERSION, RUNNER@PATH and RUNNER@PATH#REF."""

from pathlib import Path
from typing import NamedTuple

from samestep.errors import CellError, UserError
from samestep.plan.manifests import MANIFEST, Runner, read_manifest
from samestep.sources.local import parse_source
from samestep.sources.revisions import Checkout
from samestep.sources.source import Source


class Version(NamedTuple):
    at: str  # what follows the @ in the row's name
    source: Source


def parse_version(text: str) -> Version:
    """What follows the @. A row is named by the last part of a path only, since records are published."""
    path, mark, name = text.rpartition("#")
    if not text or (mark and not (path and name)):
        raise UserError("a version, a path or PATH#REVISION must follow the @ in a runner's name")
    if mark and not Path(text).expanduser().exists():
        return Version(name, Checkout(Path(path)).source(name))
    source = parse_source(text)
    return Version(source.path.name if source.path else source.version, source)


def as_at(runner: Runner, source: Source | None) -> Runner:
    """The runner as it was at a revision, if it lives in that repository itself."""
    if not (source and source.copied and runner.folder.is_relative_to(source.copied[0])):
        return runner
    manifest = source.copied[1] / runner.folder.relative_to(source.copied[0]) / MANIFEST
    try:
        then = next((x for x in read_manifest(manifest) if x.name == runner.name), None) if manifest.exists() else None
    except UserError as error:
        raise CellError("failed", str(error)) from None
    if then is None:
        raise CellError("failed", f"{source.label} has no such runner")
    return then
