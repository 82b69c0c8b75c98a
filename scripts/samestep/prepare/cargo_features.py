"""Finds the Cargo features that a side names, in the runner's crate or else in its framework's."""

import fnmatch
from collections.abc import Mapping, Sequence
from pathlib import Path

from samestep.errors import CellError
from samestep.prepare.cargo_sources import metadata, read_table


def _of_the_framework(crate: Path, packages: Sequence[str], env: Mapping[str, str]) -> dict[str, list[str]]:
    """Gives the features of each of the framework's crates that the runner depends on, the main one first."""
    found = metadata(crate, env, "--filter-platform=host-tuple")
    root = next(node for node in found["resolve"]["nodes"] if node["id"] == found["resolve"]["root"])
    direct = {x["name"]: sorted(x["features"]) for x in found["packages"] if x["id"] in root["dependencies"]}
    return {name: direct[name] for pattern in packages for name in fnmatch.filter(direct, pattern)}


def resolve(crate: Path, features: Sequence[str], packages: Sequence[str], env: Mapping[str, str]) -> list[str]:
    """Gives the features as Cargo takes them, or lists those that exist."""
    own = read_table(crate / "Cargo.toml").get("features", {})
    if all(feature in own or "/" in feature for feature in features):
        return list(features)
    theirs, resolved = _of_the_framework(crate, packages, env), []
    for feature in features:
        if feature in own or "/" in feature:
            resolved.append(feature)
        elif owner := next((name for name in theirs if feature in theirs[name]), None):
            resolved.append(f"{owner}/{feature}")
        else:
            existing = sorted({*own, *(name for names in theirs.values() for name in names)} - {"default"})
            raise CellError("failed", f"unknown Cargo feature {feature!r}; there are {', '.join(existing) or 'none'}")
    return resolved
