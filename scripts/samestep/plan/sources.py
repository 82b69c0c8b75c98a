"""Stand-ins for what is locked: another release, a local checkout or wheel, an index, or an existing interpreter."""

import os
import re
import subprocess
from pathlib import Path

from samestep.errors import CellError, UserError
from samestep.files import digest, file_digest, tree_digest
from samestep.plan.cells import Revision, Source
from samestep.plan.environments import Environment
from samestep.plan.host import output_of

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


def _name(requirement: str) -> str:
    return re.split(r"[^\w.-]", requirement)[0].lower()


def with_source(environment: Environment, packages: tuple[str, ...], source: Source) -> Environment:
    """The environment in which a Python framework comes from `source`."""
    if source.path:
        return environment.model_copy(update={"local": source.path, "stamp": source.digest})
    old = environment.requirements
    listed = {_name(requirement) for requirement in (*old.conda, *old.pypi)}
    main = next((package for package in packages if package in listed), None)

    def repin(requirement: str) -> str:
        name = _name(requirement)
        bare = re.split(r"[<>=!~ ]", requirement)[0]
        # Without dependencies, nothing would keep a sibling such as a compiled half from being too new.
        sibling = f"{bare}<={source.version}" if "--no-deps" in old.uv_args else bare
        return f"{bare}=={source.version}" if name == main else sibling if name in packages else requirement

    added = () if main else (f"{packages[0]}=={source.version}",)
    new = {"conda": tuple(map(repin, old.conda)), "pypi": (*map(repin, old.pypi), *added)}
    return environment.model_copy(update={"requirements": old.model_copy(update=new), "lock": None})


def with_own_index(environment: Environment) -> Environment:
    """The environment, with the package index that the user has named for it alone."""
    old = environment.requirements
    if not old.index_variable or environment.existing:
        return environment
    if not (address := (os.environ.get(old.index_variable) or os.environ.get("UV_EXTRA_INDEX_URL", "")).strip()):
        raise CellError("unavailable", f"its wheels are on its makers' index; set {old.index_variable} to that address")
    new = old.model_copy(update={"uv_args": (*old.uv_args, f"--index={address}")})
    return environment.model_copy(update={"requirements": new})


def with_existing(environment: Environment, path: Path) -> Environment:
    """The environment, replaced by an interpreter (a file) or completed by a ready project (a folder)."""
    path = path.expanduser().absolute()  # not resolved: a virtual environment's python is a link
    if path.is_dir() and (path / "bin" / "python").is_file():
        path = path / "bin" / "python"
    if path.is_dir():
        content = digest(environment.key, [file_digest(file) for file in sorted(path.glob("*.toml"))])
    elif packages := installed_packages(path):
        content = digest(packages)
    else:
        raise UserError(f"existing: {path} is neither a project folder nor a Python interpreter with packages")
    return environment.model_copy(update={"existing": path, "stamp": content})
