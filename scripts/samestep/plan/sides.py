"""Runners at another version than the locked one: RUNNER@VERSION, RUNNER@PATH and RUNNER@PATH#REF."""

from pathlib import Path
from typing import NamedTuple

from samestep.errors import CellError, UserError
from samestep.plan.manifests import MANIFEST, Runner, read_manifest
from samestep.sources.git import Repository
from samestep.sources.local import local_source, names_a_release, release
from samestep.sources.revisions import Checkout
from samestep.sources.source import Source


class Version(NamedTuple):
    at: str  # what follows the @ in the row's name
    source: Source


def parse_version(text: str) -> Version:
    """Reads what follows the @. A row is named by the last part of a path only, since records are published."""
    path, mark, name = text.rpartition("#")
    if not text or (mark and not (path and name)):
        raise UserError("a version, a path or PATH#REVISION must follow the @ in a runner's name")
    if mark and not Path(text).expanduser().exists():
        return Version(name, Checkout(Path(path)).source(name))
    if names_a_release(text):
        return Version(text, release(text))
    return Version(Path(text).expanduser().resolve().name, local_source(Path(text)))


def as_at(runner: Runner, source: Source | None) -> Runner:
    """Gives the runner as a source's copy has it, if it is part of that source itself."""
    if not (source and source.copied and runner.folder.is_relative_to(source.copied[0])):
        return runner
    top, copy = source.copied
    manifest = copy / runner.folder.relative_to(top) / MANIFEST
    if not (manifest.exists() or Repository(top).tracks(runner.folder / MANIFEST)):
        return runner  # it only lies in that folder, as an installed samestep may
    try:
        then = next((x for x in read_manifest(manifest) if x.name == runner.name), None) if manifest.exists() else None
    except UserError as error:
        raise CellError("failed", str(error)) from None
    if then is None:
        raise CellError("failed", f"{source.label} has no such runner")
    return then
