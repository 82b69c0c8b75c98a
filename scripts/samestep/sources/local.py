"""Identifies what is on this machine already: a checkout, a wheel, or an interpreter's packages."""

import re
import shutil
from pathlib import Path

from packaging.version import VERSION_PATTERN

from samestep.errors import UserError
from samestep.files import file_digest
from samestep.hardware.host import output_of
from samestep.sources.copies import ensure_copy
from samestep.sources.git import Repository
from samestep.sources.revisions import Checkout
from samestep.sources.snapshots import snapshot
from samestep.sources.source import Revision, Source

_LIST_PACKAGES = "import importlib.metadata as m; print(*sorted(f'{d.name}=={d.version}' for d in m.distributions()))"


def installed_packages(python: Path) -> tuple[str, ...]:
    return tuple(output_of(str(python), "-I", "-c", _LIST_PACKAGES).split())


def _wheel(path: Path) -> Source:
    content = file_digest(path)

    def fill(folder: Path) -> None:
        shutil.copyfile(path, folder / path.name)

    copy = ensure_copy(f"{content[:16]}-{path.name}", fill)
    return Source(path=copy / path.name, digest=content, label=path.name)


def _label(repository: Repository | None, copy: Path) -> str:
    if not (repository and (head := repository.commit("HEAD"))):
        return f"local copy {copy.name[:8]}"
    changes = repository.read("status", "--porcelain", "-z", "--no-renames", "--untracked-files=all").split("\0")
    # What was left out of the copy, such as samestep's own results, is no edit.
    edited = any("D" in change[:2] or (copy / change[3:]).exists() for change in changes if change)
    return f"commit {head[:12]}" + (" with uncommitted edits" if edited else "")


def local_source(path: Path) -> Source:
    """Copies a wheel or a checkout into the cache, where it is known by its content."""
    path = path.expanduser().resolve()
    if path.is_file():
        return _wheel(path)
    if not path.is_dir():
        raise UserError(f"the source {path} does not exist")
    repository = Repository.around(path)
    if repository and repository.bare:
        return Checkout(path).source("HEAD").model_copy(update={"revision": None})
    if repository and path != repository.top and not repository.tracks(path):
        repository = None  # the folder only happens to lie inside one
    top = repository.top if repository else path
    copy, inside = snapshot(top, repository), path.relative_to(top)
    return Source(
        path=copy / inside, digest=f"{copy.name}:{inside}", label=_label(repository, copy), copied=(top, copy)
    )


def names_a_release(text: str) -> bool:
    """Whether what follows an @ is a version. A folder may start with a digit too, and ./ makes anything a path."""
    if not re.fullmatch(r"\d[\w.+!-]*", text) or text.endswith(".whl"):
        return False
    return bool(re.fullmatch(VERSION_PATTERN, text, re.VERBOSE | re.IGNORECASE)) or not Path(text).exists()


def release(version: str) -> Source:
    place = tuple(map(int, re.findall(r"\d+", version)))
    return Source(version=version, label=version, revision=Revision(lineage="", place=place))
