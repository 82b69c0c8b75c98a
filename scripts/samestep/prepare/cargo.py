"""Builds a runner's crate.

The crate and the Rust kit are staged side by side in the user cache. So an install may be read-only, committed locks
are never written to, and `samestep-kit = { path = "../kits/rust" }` holds wherever the crate lies. All crates share one
target folder.
"""

import contextlib
import os
import re
import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path

from samestep import paths
from samestep.errors import CellError
from samestep.files import digest, source_files
from samestep.hardware.host import processor_key
from samestep.plan.cells import Program
from samestep.prepare import cache, cargo_features, cargo_sources, moves
from samestep.prepare.commands import run_logged

KIT = paths.KITS / "rust"

# The caller's settings that would change the code, or where it lands, without changing a build's key.
_IGNORED = ("CARGO_PROFILE_", "CARGO_BUILD_TARGET", "CARGO_BUILD_BUILD_DIR", "CARGO_ENCODED_RUSTFLAGS", "RUSTFLAGS")
_LOGIN = re.compile(r"CARGO_REGISTR(Y|IES_\w+)_(TOKEN|SECRET_KEY|(GLOBAL_)?CREDENTIAL_PROVIDERS?)")


def _home() -> Path:
    return cache.entry("cargo", processor_key())


def variables(env: Mapping[str, str], own: Mapping[str, str]) -> dict[str, str]:
    """Cargo's environment. `own` is the part of `env` that the manifest sets."""
    kept = {name: value for name, value in env.items() if name in own or not name.startswith(_IGNORED)}
    flags = f"-C target-cpu=native {kept.get('RUSTFLAGS', '')}".strip()
    return kept | {"RUSTFLAGS": flags, "CARGO_TARGET_DIR": str(_home() / "target"), "CARGO_TERM_COLOR": "never"}


def _mirror(folder: Path, copy: Path) -> None:
    """Writes only the files that differ, since Cargo goes by their times."""
    wanted = {copy / path.relative_to(folder): path.read_bytes() for path in source_files(folder)}
    for path in set(source_files(copy)) - set(wanted):
        path.unlink()
    for path, content in wanted.items():
        if not path.is_file() or path.read_bytes() != content:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)


@contextlib.contextmanager
def staged(folder: Path) -> Iterator[Path]:
    """A copy of the crate beside the kit. The copy and the target folder are the caller's alone meanwhile."""
    stage = _home() / "crates"
    with cache.lock(_home()):
        _mirror(KIT, stage / "kits" / "rust")
        crate = stage / "kits" / "rust" if folder == KIT else stage / f"{folder.name}.crate"
        _mirror(folder, crate)
        yield crate


def _profile(program: Program) -> dict[str, str]:
    """Gives the variables for a build that is to be profiled, or for a checkout, which is about to be edited again."""
    profile: dict[str, str] = {}
    if program.source and program.source.path:
        # Incremental builds would otherwise split crates more finely than a release does, and inline less.
        profile |= {"CARGO_PROFILE_RELEASE_INCREMENTAL": "true", "CARGO_PROFILE_RELEASE_CODEGEN_UNITS": "16"}
    if program.debug:
        profile["CARGO_PROFILE_RELEASE_DEBUG"] = "line-tables-only"
    return profile


def _rebuild_if_another_was_last(crate: Path, binary: str, program: Program) -> None:
    """Makes Cargo compile the runner again if the linker has changed, or another crate has had this binary's name."""
    stamp, own = _home() / f"{binary}.last", digest(crate.name, program.environment and program.environment.key)
    if not stamp.exists() or stamp.read_text() != own:
        for path in source_files(crate):
            os.utime(path)
        stamp.write_text(own)


def build(program: Program, out: Path, env: dict[str, str], log: Path) -> None:
    """Leaves the crate's binary in `out`."""
    recipe = program.setup.build
    assert recipe and recipe.cargo
    for name in ("Cargo.toml", "Cargo.lock"):
        if not (program.folder / name).is_file():
            raise CellError("failed", f"building: the runner's folder has no {name}")
    env = _profile(program) | variables(env, recipe.variables | program.build_variables)
    if program.debug:
        env["RUSTFLAGS"] += " -C force-frame-pointers=yes"
    logins = {name: value for name, value in os.environ.items() if _LOGIN.fullmatch(name)}
    binary = recipe.cargo.binary
    with staged(program.folder) as crate:
        manifest = crate / "Cargo.toml"
        if "workspace" not in cargo_sources.read_table(manifest):  # or it would join one that the cache lies in
            manifest.write_bytes(manifest.read_bytes() + b"\n[workspace]\n")

        def cargo(*arguments: str) -> None:
            own = logins if arguments[0] != "build" else {}  # build scripts, which are anyone's code, never see them
            command = ["cargo", *arguments, f"--manifest-path={manifest}"]
            run_logged("building", command, log, env=env | own, cwd=cargo_sources.NOWHERE, known=recipe.unavailable)

        _rebuild_if_another_was_last(crate, binary, program)
        if program.source:
            cargo_sources.redirect(crate, program.source, program.setup.packages, cargo, env)
        features = cargo_features.resolve(crate, recipe.cargo.features, program.setup.packages, env | logins)
        may_move = program.source or any("/" in feature for feature in features)
        locked = () if may_move else ("--locked",)
        if logins:
            cargo("fetch", *locked)
        offline = ("--offline",) if logins else ()
        cargo("build", "--release", *locked, *offline, "--bin", binary, f"--features={','.join(features)}")
        before, after = map(cargo_sources.locked_versions, (program.folder, crate))
        moves.note_moves(out, before, after, program.setup.packages)
        shutil.copy(Path(env["CARGO_TARGET_DIR"], "release", binary), out / binary)
