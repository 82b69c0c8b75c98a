"""Lists a framework's published releases.

The resolver that would install a release is asked for the newest one below a bound, again and again. So the list comes
through the user's own mirrors and logins, and holds nothing that is yanked or not made for this platform and Python.
"""

import functools
import os
import re
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from rattler import Version

from samestep.errors import CellError, UserError
from samestep.plan.cells import Program
from samestep.plan.environments import Environment, Requirements
from samestep.prepare import cargo_sources, conda, wheels
from samestep.prepare.commands import run_logged
from samestep.prepare.environments import ensure_environment
from samestep.prepare.system import real_folders

Newest = Callable[[str], str]  # from a bound such as "<2.1" to the newest version within it

RELEASE = re.compile(r"\d+(\.\d+)*(\.post\d+)?")  # and so no pre-release
_NONE_LEFT = re.compile(r"No solution found|Cannot solve the request|failed to select a version|no matching package")


def _newest_wheel(name: str, environment: Environment, log: Path, bound: str) -> str:
    asked = (re.match(r"python[ =]+(\d+\.\d+)", spec) for spec in environment.requirements.conda)
    python = next((found[1] for found in asked if found), "{}.{}".format(*sys.version_info))
    own = (word for word in environment.requirements.uv_args if word != "--no-deps")
    wanted = Requirements(pypi=(name + bound,), uv_args=(*own, "--no-deps", f"--only-binary={name}"))
    (line,) = wheels.solve(wanted, python, environment.platform, log)
    return line.split()[0].partition("==")[2]


def _newest_conda_package(name: str, environment: Environment, bound: str) -> str:
    python = (spec for spec in environment.requirements.conda if re.match(r"python($|[ <>=!~])", spec))
    lines = conda.solve([name + bound, *python], environment.platform)
    files = (line.split()[0].split("/")[1].rsplit("-", 2) for line in lines)
    return next(version for package, version, _ in files if package == name)


def _newest_crate(name: str, search_path: str, log: Path, bound: str) -> str:
    with tempfile.TemporaryDirectory() as scratch:
        (manifest := Path(scratch, "Cargo.toml")).write_text(
            '[package]\nname = "samestep-releases"\nversion = "0.0.0"\n[lib]\npath = "lib.rs"\n[workspace]\n'
            f'[dependencies]\n"{name}" = {{ version = "{bound}", default-features = false }}\n'
        )
        env = os.environ | {"PATH": search_path, "CARGO_TERM_COLOR": "never"}
        env["CARGO_RESOLVER_INCOMPATIBLE_RUST_VERSIONS"] = "allow"
        command = ["cargo", "generate-lockfile", f"--manifest-path={manifest}"]
        run_logged("resolving crates", command, log, env=env, cwd=cargo_sources.NOWHERE)
        locked = cargo_sources.read_table(Path(scratch, "Cargo.lock"))["package"]
    # The dependency is given with its version only if the lock holds two.
    (dependency,) = next(x["dependencies"] for x in locked if x["name"] == "samestep-releases")
    return next(x["version"] for x in locked if dependency in (x["name"], f"{x['name']} {x['version']}"))


def _resolver(program: Program, log: Path) -> tuple[str, Newest]:
    """The package that the program takes at another release, and the means to ask for its versions."""
    environment, setup = program.environment, program.setup
    if setup.build and setup.build.cargo:
        if not setup.packages:
            raise UserError(f"{program.folder.name} names no crate under `packages`, so it has no releases to list")
        folders = [os.environ.get("PATH", os.defpath)]
        if environment:
            folders[:0] = [str(ensure_environment(environment, log)[0] / "bin"), *real_folders(environment)]
        return setup.packages[0], functools.partial(_newest_crate, setup.packages[0], os.pathsep.join(folders), log)
    assert environment and program.source
    pin, requirements = f"=={program.source.version}", environment.requirements
    pinned = {x.removesuffix(pin).partition("[")[0].lower(): x for x in (*requirements.pypi, *requirements.conda)}
    name = next(name for name in (*setup.packages, *pinned) if pinned.get(name, "").endswith(pin))
    if pinned[name] in requirements.conda:
        return name, functools.partial(_newest_conda_package, name, environment)
    return name, functools.partial(_newest_wheel, name, environment, log)


def _descending(newest: Newest, bound: str) -> Iterator[str]:
    while True:
        try:
            version = newest(bound).partition("+")[0]  # a build's label, which no bound may hold
        except CellError as error:
            if error.status == "failed" and _NONE_LEFT.search(error.reason):
                return
            raise
        if RELEASE.fullmatch(version):
            yield version
        bound = f"<{version}"


def releases(program: Program, old: str, new: str | None, log: Path) -> list[str]:
    """The releases from `old` to `new` or the latest, both included. `program` is the runner's at any release."""
    if new and Version(new) <= Version(old):
        raise UserError(f"{old} does not come before {new}; name the older release first")
    name, newest = _resolver(program, log)

    def require(wanted: str, nearest: str) -> None:
        if Version(wanted) != Version(nearest):
            raise UserError(f"{name} has no release {wanted} that can be installed here; the nearest is {nearest}")

    found: list[str] = []
    try:
        for version in _descending(newest, f"<={new}" if new else ">=0"):
            if new and not found:
                require(new, version)
            found.append(version)
            if Version(version) <= Version(old):
                break
    except CellError as error:
        raise UserError(f"the releases of {name} cannot be listed: {error.reason}") from None
    if not found:
        raise UserError(f"your package sources have no release of {name}{f' up to {new}' if new else ''} to install")
    require(old, found[-1])
    if len(found) == 1:
        raise UserError(f"{old} is the latest release of {name}; name an older one")
    return found[::-1]
