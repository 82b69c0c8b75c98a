"""Locks environments, and builds them into the user cache."""

import re
from pathlib import Path

from packaging.utils import canonicalize_name

from samestep.errors import CellError
from samestep.files import digest, write_atomically
from samestep.plan.environments import Environment, Lock, Requirements
from samestep.prepare import cache, conda, moves, wheels
from samestep.prepare.commands import run_logged
from samestep.prepare.local_wheels import Wheel, wheel_of
from samestep.prepare.system import require_system
from samestep.terms import Platform


def solve(requirements: Requirements, platform: Platform, log: Path, preferred: Lock | None = None) -> Lock:
    """Resolves a spec, with as much of the `preferred` lock as fits it.

    Wheels that are only pinned (`locked: false`) stay out of the lock.
    """
    preferred = preferred or Lock()
    packages = conda.solve(requirements.conda, platform, preferred.conda)
    if not (requirements.pypi and requirements.locked):
        return Lock(conda=packages)
    files = (line.split()[0].split("/")[1].rsplit("-", 2) for line in packages)
    python = next((version for name, version, _ in files if name == "python"), None)
    if python is None:
        raise CellError("failed", "a spec with `pypi` packages needs python among its `conda` packages")
    return Lock(conda=packages, pypi=wheels.solve(requirements, python, platform, log, preferred.pypi))


def _compile_bytecode(python: Path, part: str, log: Path) -> None:
    """Compiles an environment's modules, without which start-up times would be inflated.

    It skips files that do not compile, such as templates, and the packages' own tests, which no runner imports.
    """
    script = (
        f"import compileall, re, sysconfig; root = sysconfig.get_path('{part}'); "
        "compileall.compile_dir(root, rx=re.compile(re.escape(root) + '.*/tests/'), quiet=2, workers=0)"
    )
    run_logged("compiling bytecode", [str(python), "-I", "-W", "ignore", "-c", script], log)


def _escape_prefix(prefix: Path) -> None:
    """Mends Python's build settings, into whose string literals conda pastes the prefix, quotes and all."""
    escaped = re.sub(r"""['"\\]""", lambda found: f"\\x{ord(found[0]):02x}", str(prefix))
    if escaped != str(prefix):
        for path in {path.resolve() for path in prefix.glob("lib/python*/_sysconfigdata*.py")}:
            write_atomically(path, path.read_text(encoding="utf-8").replace(str(prefix), escaped))


def _lacking(environment: Environment, prefix: Path) -> list[str]:
    """What an environment should hold and does not: its Python, and the wheels that it names without a condition."""
    wanted = (environment.lock and environment.lock.pypi) or environment.requirements.pypi
    names = (re.match(r"([\w.-]+)(?<!\.whl)(?<!\.gz)(?<!\.zip)(?:$|[\[ <>=!~@])", x) for x in wanted if ";" not in x)
    installed = {
        canonicalize_name(path.stem.partition("-")[0]) for path in prefix.glob("lib/python*/site-packages/*-info")
    }
    absent = [
        name[1] for name in names if name and name[1][0].isalnum() and canonicalize_name(name[1]) not in installed
    ]
    has_python = wanted or any(re.match(r"python($|[ <>=!~])", spec) for spec in environment.requirements.conda)
    return ["python"] if has_python and not (prefix / "bin" / "python").exists() else absent


def prefix_of(environment: Environment) -> Path:
    return cache.entry("envs", f"{environment.name}-{environment.key}")


def _ensure_prefix(environment: Environment, log: Path, wheel: Wheel | None = None) -> Path:
    """Builds an environment. With a wheel, it also gets what that needs; and the wheel itself, unless that is pure."""
    requirements = environment.requirements

    def fill(prefix: Path) -> None:
        lock = environment.lock or solve(requirements, environment.platform, log, environment.preferred)
        python = prefix / "bin" / "python"
        if lock.conda:
            conda.install(lock.conda, prefix)
            _escape_prefix(prefix)
        if lock.pypi:
            wheels.install_locked(python, lock.pypi, log)
        elif requirements.pypi:
            wheels.install(python, [*requirements.uv_args, "--", *requirements.pypi], log)
        if wheel:
            wheels.install(python, ["--", str(wheel.path)], log)
        if environment.replaced and (before := environment.preferred or environment.lock):
            moves.note_moves(
                prefix, moves.locked_versions(before), moves.installed_versions(prefix), environment.replaced
            )
        if wheel and wheel.is_pure:
            wheels.uv("removing the locked release", ["pip", "uninstall", "--python", str(python), wheel.name], log)
        if python.exists():
            _compile_bytecode(python, "stdlib", log)

    def lacking(prefix: Path) -> list[str]:
        return [name for name in _lacking(environment, prefix) if not (wheel and canonicalize_name(name) == wheel.name)]

    return cache.ensure(prefix_of(environment), fill, lacking)


def _ensure_layer(name: str, below: Path, wheel: Wheel, log: Path) -> Path:
    """Builds a virtual environment that holds one pure wheel, and sees all else of the environment below it."""

    def fill(folder: Path) -> None:
        venv = [str(below / "bin" / "python"), "-I", "-m", "venv", "--system-site-packages", "--without-pip"]
        run_logged("making a virtual environment", [*venv, str(folder)], log)
        wheels.install(folder / "bin" / "python", ["--no-deps", "--", str(wheel.path)], log)
        _compile_bytecode(folder / "bin" / "python", "purelib", log)

    return cache.ensure(cache.entry("envs", f"{name}-{digest(below.name, wheel.content)}"), fill)


def _with_local_source(environment: Environment, log: Path) -> tuple[Path, Path]:
    """Gives the environment for a checkout or a wheel. An edit to a pure package costs only its own thin layer."""
    wheel = wheel_of(environment, lambda: _ensure_prefix(environment.without_source, log) / "bin" / "python", log)
    stamp = digest(wheel.name, wheel.requirements) if wheel.is_pure else wheel.content
    prefix = _ensure_prefix(environment.model_copy(update={"stamp": stamp}), log, wheel)
    top = _ensure_layer(environment.name, prefix, wheel, log) if wheel.is_pure else prefix
    return prefix, top / "bin" / "python"


def ensure_environment(environment: Environment, log: Path) -> tuple[Path, Path]:
    """Gives the environment's prefix and its Python, built if need be."""
    if environment.existing and environment.existing.is_file():
        return environment.existing.parent.parent, environment.existing
    if environment.existing:  # a project still needs the environment's own programs
        environment = environment.model_copy(update={"existing": None, "stamp": ""})
    require_system(environment)
    if environment.local:
        return _with_local_source(environment, log)
    prefix = _ensure_prefix(environment, log)
    return prefix, prefix / "bin" / "python"
