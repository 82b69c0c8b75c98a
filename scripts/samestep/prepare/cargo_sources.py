"""Points a staged crate at another version of its framework: a release, or a local checkout."""

import json
import subprocess
import tomllib
from collections.abc import Callable, Iterator, Mapping, Sequence
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

from samestep.errors import CellError
from samestep.prepare.commands import trouble
from samestep.sources.copies import synchronise
from samestep.sources.source import Source

Table = dict[str, Any]
Cargo = Callable[..., None]

# Cargo and rustup read settings from every folder above the current one, and the cache may lie in the user's project.
NOWHERE = Path("/")
_ORIGIN = ("version", "path", "git", "branch", "tag", "rev", "registry")


def _inline(value: object) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_inline(key)} = {_inline(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_inline, value)) + "]"
    return json.dumps(value, ensure_ascii=False)


def _write(crate: Path, manifest: Table) -> None:
    lines = (f"{_inline(key)} = {_inline(value)}\n" for key, value in manifest.items())
    (crate / "Cargo.toml").write_text("".join(lines), encoding="utf-8")


def read_table(path: Path) -> Table:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8"))
    except ValueError as error:
        raise CellError("failed", f"building: {path.name}: {error}") from None


def _dependencies(manifest: Table) -> Iterator[tuple[str, Table]]:
    """Each dependency's package and its entry in the manifest, on all targets."""
    for section in (manifest, *manifest.get("target", {}).values()):
        for table in (section.get(kind, {}) for kind in ("dependencies", "build-dependencies", "dev-dependencies")):
            for name, entry in table.items():
                table[name] = {"version": entry} if isinstance(entry, str) else entry
                yield table[name].get("package", name), table[name]


def _point(entry: Table, **origin: str) -> None:
    for key in _ORIGIN:
        entry.pop(key, None)
    entry.update(origin)


def _locked(crate: Path) -> list[Table]:
    return read_table(crate / "Cargo.lock")["package"]


def locked_versions(crate: Path) -> dict[str, str]:
    """Gives the versions of each published crate in a crate's lock."""
    versions: dict[str, list[str]] = {}
    for package in _locked(crate):
        if "source" in package:
            versions.setdefault(package["name"], []).append(package["version"])
    return {name: " and ".join(own) for name, own in versions.items()}


def metadata(folder: Path, env: Mapping[str, str], *flags: str) -> Table:
    command = ["cargo", "metadata", *flags, "--format-version=1", f"--manifest-path={folder / 'Cargo.toml'}"]
    done = subprocess.run(command, env=env, cwd=NOWHERE, capture_output=True, text=True, check=False)
    if done.returncode:
        raise trouble("reading the crates", done.stderr)
    table: Table = json.loads(done.stdout)
    return table


def _members(checkout: Path, env: Mapping[str, str]) -> dict[str, Path]:
    """The libraries of a checkout's workspace. Asking for them writes nothing there."""
    if not (checkout / "Cargo.toml").is_file():
        raise CellError("failed", "sources: this is not a Cargo checkout: it has no Cargo.toml")
    return {x["name"]: Path(x["manifest_path"]).parent for x in metadata(checkout, env, "--no-deps")["packages"]}


def _use_checkout(crate: Path, source: Source, packages: Sequence[str], cargo: Cargo, env: Mapping[str, str]) -> None:
    """Stages the checkout in one place for all its versions, so that Cargo compiles only the crates that differ."""
    if not (source.path and source.copied):
        raise CellError("failed", f"sources: {source.label} is not a Cargo checkout")
    _, copy = source.copied
    synchronise(copy, staged := crate.with_suffix(".checkout"))
    checkout = staged / source.path.relative_to(copy)
    manifest = read_table(crate / "Cargo.toml")
    members = _members(checkout, env)
    if packages and packages[0] not in members:
        raise CellError("failed", f"sources: the checkout has no crate named {packages[0]}")
    # A patch alone would be passed over if the checkout's version were not the pinned one.
    for name, entry in _dependencies(manifest):
        if name in members:
            _point(entry, path=str(members[name]))
    patches = manifest.setdefault("patch", {}).setdefault("crates-io", {})
    patches.update({name: {"path": str(folder)} for name, folder in members.items()})
    _write(crate, manifest)
    cargo("update", "--workspace")


def _use_release(crate: Path, version: str, packages: Sequence[str], cargo: Cargo) -> None:
    def own(name: str) -> bool:
        return any(fnmatch(name, pattern) for pattern in packages)

    manifest = read_table(crate / "Cargo.toml")
    direct = [entry for name, entry in _dependencies(manifest) if own(name)]
    if not direct:
        raise CellError("failed", "another release needs the framework's crates under `packages` in the manifest")
    for entry in direct:
        _point(entry, version=f"={version}")
    # Sub-crates accept newer siblings. A dependency on a target that never matches pins them and builds nothing.
    pins = manifest.setdefault("target", {}).setdefault("cfg(any())", {}).setdefault("dependencies", {})
    while True:
        _write(crate, manifest)
        cargo("update", "--workspace")
        locked = _locked(crate)
        # Only what the release itself asks for: a newer sibling may bring crates that the release never had.
        right = (package for package in locked if package["version"] == version and own(package["name"]))
        asked = {entry.split()[0] for package in right for entry in package.get("dependencies", ())}
        published = (package for package in locked if "source" in package and package["name"] in asked)
        strays = {package["name"] for package in published if package["version"] != version}
        if not (unpinned := sorted(filter(own, strays - set(pins)))):
            return
        pins.update({name: {"version": f"={version}", "default-features": False} for name in unpinned})


def redirect(crate: Path, source: Source, packages: Sequence[str], cargo: Cargo, env: Mapping[str, str]) -> None:
    """Edits the staged manifest and lock. Other dependencies keep their locked versions where they can."""
    if source.path:
        _use_checkout(crate, source, packages, cargo, env)
    else:
        _use_release(crate, source.version, packages, cargo)
