"""Says what else had to move when a framework was taken at another version than the locked one."""

import sys
from collections.abc import Collection, Mapping, Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from packaging.utils import canonicalize_name

from samestep.plan.environments import Lock

_FILE = ".moved"

Versions = Mapping[str, str]  # by package


def note_moves(folder: Path, before: Versions, after: Versions, own: Collection[str]) -> None:
    """Prints how the packages differ, less the framework's `own`, and keeps that with the cache's entry."""
    moves = []
    for name in sorted(before.keys() | after.keys()):
        old, new = before.get(name), after.get(name)
        if old == new or any(fnmatchcase(canonicalize_name(name), pattern.replace("_", "-")) for pattern in own):
            continue
        if old and new:
            moves.append(f"{name} {old} to {new}")
        else:
            moves.append(f"{name} {new} added" if new else f"{name} {old} removed")
    if moves:
        print(f"For {next(iter(own), 'this version')}, these had to move too: {', '.join(moves)}", file=sys.stderr)
        (folder / _FILE).write_text("\n".join(moves), "utf-8")


def read_moves(folder: Path) -> list[str]:
    path = folder / _FILE
    return path.read_text("utf-8").splitlines() if path.exists() else []


def _conda_versions(files: Sequence[str]) -> dict[str, str]:
    parts = (name.rsplit("-", 2) for name in files)
    return {package: version for package, version, _ in parts}


def locked_versions(lock: Lock) -> dict[str, str]:
    wheels = (line.split()[0].partition("==") for line in lock.pypi)
    files = [line.split()[0].partition("/")[2] for line in lock.conda]
    return _conda_versions(files) | {canonicalize_name(name): version for name, _, version in wheels}


def installed_versions(prefix: Path) -> dict[str, str]:
    """Gives the conda packages of an environment, and the wheels that uv has put on top."""
    versions = _conda_versions([path.stem for path in prefix.glob("conda-meta/*.json")])
    for installer in prefix.glob("lib/python*/site-packages/*.dist-info/INSTALLER"):
        if installer.read_text().strip() == "uv":
            name, _, version = installer.parent.stem.partition("-")
            versions[canonicalize_name(name)] = version
    return versions
