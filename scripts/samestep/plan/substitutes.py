"""Stand-ins for what is locked: another release, a local checkout or wheel, an index, or an existing interpreter."""

import os
import re
from pathlib import Path

from samestep.errors import CellError, UserError
from samestep.files import digest, file_digest
from samestep.plan.environments import Environment
from samestep.sources.local import installed_packages
from samestep.sources.source import Source


def _name(requirement: str) -> str:
    return re.split(r"[^\w.-]", requirement)[0].lower()


def with_source(environment: Environment, packages: tuple[str, ...], source: Source) -> Environment:
    """The environment in which a Python framework comes from `source`."""
    if source.path:
        return environment.model_copy(update={"local": source, "stamp": source.digest, "replaced": packages})
    old = environment.requirements
    listed = {_name(requirement) for requirement in (*old.conda, *old.pypi)}
    main = next((package for package in packages if package in listed), None)

    def repin(requirement: str) -> str:
        name = _name(requirement)
        bare = re.split(r"[<>=!~ ]", requirement)[0]
        if name == main:
            return f"{bare}=={source.version}"
        # Nothing else would keep a sibling, such as a compiler or a compiled half, from being too new.
        return f"{bare}<={source.version}" if name in packages else requirement

    added = () if main else (f"{packages[0]}=={source.version}",)
    new = {"conda": tuple(map(repin, old.conda)), "pypi": (*map(repin, old.pypi), *added)}
    changes = {"requirements": old.model_copy(update=new), "lock": None, "preferred": environment.lock}
    return environment.model_copy(update=changes | {"replaced": packages})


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
