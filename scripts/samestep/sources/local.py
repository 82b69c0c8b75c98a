"""Identifies what is on this machine already: a checkout, a wheel, or an interpreter's packages."""

import re
import subprocess
from pathlib import Path

from samestep.errors import UserError
from samestep.files import digest, file_digest, tree_digest
from samestep.hardware.host import output_of
from samestep.sources.source import Revision, Source

_LIST_PACKAGES = "import importlib.metadata as m; print(*sorted(f'{d.name}=={d.version}' for d in m.distributions()))"


def installed_packages(python: Path) -> tuple[str, ...]:
    return tuple(output_of(str(python), "-I", "-c", _LIST_PACKAGES).split())


def _git(folder: Path, *arguments: str) -> bytes | None:
    try:
        return subprocess.run(["git", "-C", str(folder), *arguments], capture_output=True, check=True).stdout
    except (OSError, subprocess.CalledProcessError):
        return None


def local_source(path: Path) -> Source:
    """A wheel or a checkout, identified by its content."""
    path = path.expanduser().resolve()
    if path.is_file():
        return Source(path=path, digest=file_digest(path), label=path.name)
    if not path.is_dir():
        raise UserError(f"the source {path} does not exist")
    if not (commit := _git(path, "rev-parse", "HEAD")) or not _git(path, "ls-files"):
        content = tree_digest(path, ignore=("*.egg-info/*",), skip=("build",))
        return Source(path=path, digest=content, label=f"local copy {content[:8]}")
    changed = _git(path, "diff", "--name-only", "--relative", "-z", "HEAD") or b""
    changed += _git(path, "ls-files", "--others", "--exclude-standard", "-z") or b""
    names = sorted(name for name in changed.decode(errors="replace").split("\0") if name)
    edits = [
        (name, file_digest(file) if (file := path / name).is_file() else tree_digest(file))
        for name in names
        if not re.match(r"build/|target/|(.*/)?[^/]*\.egg-info/", name)  # building leaves these behind
    ]
    label = f"commit {commit.decode()[:12]}" + (" with uncommitted edits" if edits else "")
    return Source(path=path, digest=digest(commit.decode(), edits), label=label)


def parse_source(text: str) -> Source:
    """What follows the @ in `torch@2.12.1` or `tinygrad@../tinygrad`."""
    if re.fullmatch(r"\d[\w.+!-]*", text) and not text.endswith(".whl"):
        place = tuple(map(int, re.findall(r"\d+", text)))
        return Source(version=text, label=text, revision=Revision(lineage="", place=place))
    return local_source(Path(text))
