"""Wheels, through uv."""

import os
import re
import sys
import tempfile
import tomllib
from collections.abc import Mapping, Sequence
from pathlib import Path

from uv import find_uv_bin

from samestep import paths
from samestep.credentials import without_secrets
from samestep.plan.environments import Requirements
from samestep.prepare.commands import run_logged
from samestep.sources.git import without_redirection
from samestep.terms import Platform

_TARGETS = {
    "linux-64": "x86_64-manylinux_2_35",
    "linux-aarch64": "aarch64-manylinux_2_35",
    "osx-arm64": "aarch64-apple-darwin",
}
# Of uv's variables, those that say where packages come from and how they travel. Others would change what is installed.
_TRANSPORT = re.compile(
    r"INDEX|FIND_LINKS|EXCLUDE_NEWER|OFFLINE|HTTP|TIMEOUT|TLS|CERT|INSECURE_HOST|KEYRING|CONCURRENT|CONFIG|LINK_MODE"
)
_CALLERS_PYTHON = ("PYTHONPATH", "PYTHONHOME", "VIRTUAL_ENV")


def _variables() -> dict[str, str]:
    kept = {
        name: value
        for name, value in without_redirection(without_secrets(os.environ)).items()
        if (_TRANSPORT.search(name) if name.startswith("UV_") else name not in _CALLERS_PYTHON)
    }
    logins = {name: value for name, value in os.environ.items() if name.startswith("UV_INDEX_")}
    patience = {"UV_LOCK_TIMEOUT": str(6 * 3600)}  # another build may hold uv's cache for as long as a download takes
    fixed = {
        "UV_CACHE_DIR": str(paths.cache() / "downloads" / "uv"),
        "UV_PYTHON_DOWNLOADS": "never",
        "MACOSX_DEPLOYMENT_TARGET": "14.0",
    }
    return patience | kept | logins | fixed


def uv(doing: str, arguments: Sequence[str], log: Path, variables: Mapping[str, str] | None = None) -> None:
    """Runs uv with the user's own settings, and with no project's: it looks for those from `--project` upwards."""
    run_logged(doing, [find_uv_bin(), "--project", os.sep, *arguments], log, env={**_variables(), **(variables or {})})


def solve(
    requirements: Requirements, python: str, platform: Platform, log: Path, preferred: Sequence[str] = ()
) -> tuple[str, ...]:
    """Gives the lock lines for a spec's wheels, with the hashes of the files that suit this Python and platform.

    The versions in the `preferred` lines stay wherever they can.
    """
    with tempfile.TemporaryDirectory() as scratch:
        wanted, solved = Path(scratch, "requirements.in"), Path(scratch, "pylock.toml")
        wanted.write_text("\n".join(requirements.pypi))
        if preferred:  # uv keeps the versions that it finds in its output
            pins = (line.split()[0].partition("==") for line in preferred)
            tables = "".join(f'[[packages]]\nname = "{name}"\nversion = "{version}"\n' for name, _, version in pins)
            solved.write_text(f'lock-version = "1.0"\ncreated-by = "samestep"\n{tables}')
        target = ["--python", sys.executable, "--python-version", python, "--python-platform", _TARGETS[platform]]
        arguments = ["pip", "compile", "--quiet", str(wanted), "-o", str(solved), *target, *requirements.uv_args]
        uv("resolving wheels", arguments, log)
        packages = tomllib.loads(solved.read_text())["packages"]
    return tuple(
        f"{package['name']}=={package['version']} "
        + " ".join(f"--hash=sha256:{file['hashes']['sha256']}" for file in package.get("wheels") or [package["sdist"]])
        for package in packages
    )


def install(python: Path, arguments: Sequence[str], log: Path) -> None:
    # Not `pip sync`, which would remove conda's Python packages.
    uv("installing wheels", ["pip", "install", "--python", str(python), *arguments], log)


def install_locked(python: Path, lines: Sequence[str], log: Path) -> None:
    with tempfile.NamedTemporaryFile("w", suffix=".txt") as locked:
        locked.write("\n".join(lines))
        locked.flush()
        install(python, ["--no-deps", "--require-hashes", "-r", locked.name], log)
