"""Locks environments, and builds them into the user cache."""

import functools
import re
import tempfile
from pathlib import Path

from packaging.utils import canonicalize_name

from samestep.errors import CellError
from samestep.files import write_atomically
from samestep.plan.environments import Environment, Lock, Requirements
from samestep.prepare import cache, conda, moves, wheels
from samestep.prepare.commands import run_logged
from samestep.prepare.system import require_system
from samestep.sources import copies
from samestep.sources.source import Source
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


def _compile_bytecode(python: Path, log: Path) -> None:
    """Compiles an environment's modules, without which start-up times would be inflated.

    It skips files that do not compile, such as templates, and the packages' own tests, which no runner imports.
    """
    script = (
        "import compileall, re, sysconfig; root = sysconfig.get_path('stdlib'); "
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


def _install_local(python: Path, source: Source, log: Path) -> None:
    """Installs a wheel, or a checkout. That is built in a fresh folder, so that no earlier build's output gets in."""
    assert source.path
    if not source.copied:
        wheels.install(python, ["--", str(source.path)], log)
        return
    _, copy = source.copied
    with tempfile.TemporaryDirectory(prefix=".", dir=copies.store(), ignore_cleanup_errors=True) as scratch:
        copies.synchronise(copy, workplace := Path(scratch, source.copied[0].name))
        wheels.install(python, ["--", str(workplace / source.path.relative_to(copy))], log)


def prefix_of(environment: Environment) -> Path:
    return cache.entry("envs", f"{environment.name}-{environment.key}")


def ensure_environment(environment: Environment, log: Path) -> tuple[Path, Path]:
    """The environment's prefix and its Python, built if need be."""
    if environment.existing and environment.existing.is_file():
        return environment.existing.parent.parent, environment.existing
    # An existing project still needs the environment's own programs.
    environment = (
        environment.model_copy(update={"existing": None, "stamp": ""}) if environment.existing else environment
    )
    requirements = environment.requirements
    require_system(environment)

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
        if environment.local:
            _install_local(python, environment.local, log)
        if environment.replaced and (before := environment.preferred or environment.lock):
            moves.note_moves(
                prefix, moves.locked_versions(before), moves.installed_versions(prefix), environment.replaced
            )
        if python.exists():
            _compile_bytecode(python, log)

    prefix = cache.ensure(prefix_of(environment), fill, functools.partial(_lacking, environment))
    return prefix, prefix / "bin" / "python"
