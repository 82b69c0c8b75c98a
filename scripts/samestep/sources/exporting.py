"""Writes a commit's whole tree into a folder: with its submodules, and with what a partial clone has not fetched."""

import re
import shutil
from pathlib import Path
from posixpath import normpath

from samestep.errors import UserError
from samestep.sources.git import GitError, Repository, git

GITLINK = "160000"  # the mode of a submodule in a tree or an index
_FOR_FETCHING = (
    r"^(remote\..*\.(url|promisor|partialclonefilter|uploadpack)|http\.|credential\.|url\.|core\.sshcommand)"
)


def _is_local(url: str) -> bool:
    return not re.match(r"[^/]*:", url)


def _fetching_variables(repository: Repository | None) -> dict[str, str]:
    """Hands a repository's remotes and logins to git through its environment, so that none is written to the cache."""
    if repository is None:
        return {}
    settings = repository.settings(_FOR_FETCHING)
    settings += [
        (f"remote.{remote}.promisor", "true") for _, remote in repository.settings(r"^extensions\.partialclone")
    ]
    variables = {"GIT_CONFIG_COUNT": str(len(settings))}
    for at, (key, value) in enumerate(settings):
        if key.endswith(".url") and _is_local(value):
            value = str(repository.top / value)
        variables |= {f"GIT_CONFIG_KEY_{at}": key, f"GIT_CONFIG_VALUE_{at}": value}
    return variables


def borrow_history(repository: Repository | None, commit: str, folder: Path) -> None:
    """Makes a folder a repository at this commit, with another's objects and tags. Builds ask git for their version."""
    folder.mkdir(parents=True, exist_ok=True)
    git(folder, "init", "--quiet", "--template=", *(["--object-format=sha256"] if len(commit) > 40 else []))
    if repository is None:
        return
    own = folder / ".git"
    (own / "objects" / "info" / "alternates").write_bytes(bytes(repository.own_path("objects")) + b"\n")
    tags = repository.read("for-each-ref", "--format=%(objectname) %(refname)", "refs/tags")
    (own / "packed-refs").write_text(tags + "\n" if tags else "", "utf-8", "surrogateescape")
    if (shallow := repository.own_path("shallow")).exists():
        shutil.copyfile(shallow, own / "shallow")
    (own / "HEAD").write_text(f"{commit}\n")


def _absolute_url(url: str, parent: str) -> str:
    """Resolves a submodule's address, which may be relative to that of the repository that holds it."""
    if not url.startswith(("./", "../")):
        return url
    scheme = re.match(r"\w+://|[^/]*:|", parent)
    assert scheme
    return scheme[0] + normpath(f"{parent.removeprefix(scheme[0])}/{url}")


def address_of(repository: Repository) -> str:
    """Gives the address against which a repository's submodules are found."""
    remotes = dict(repository.settings(r"^remote\..*\.url$"))
    url = remotes.get("remote.origin.url") or next(iter(remotes.values()), ".")
    return str(repository.top / url) if _is_local(url) else url


def export_submodule(repository: Repository | None, address: str, top: Path, path: str, commit: str) -> None:
    """Fills the submodule at `path` below `top`, from the user's copy of it if that has the commit."""
    described = dict(Repository(top).settings(r"^submodule\.", "--file", ".gitmodules"))
    keys = [key.removesuffix(".path") for key, value in described.items() if key.endswith(".path") and value == path]
    key = next(iter(keys), f"submodule.{path}")
    copies = []
    if repository:
        described |= repository.settings(r"^submodule\.")
        places = (repository.top / path / ".git", repository.own_path("modules") / key.removeprefix("submodule."))
        copies = [Repository(place.parent if place.name == ".git" else place) for place in places if place.exists()]
    own = next((copy for copy in copies if copy.commit(commit)), None)
    if own is None and described.get(f"{key}.update") == "none":
        return
    url = _absolute_url(described.get(f"{key}.url", ""), address)
    if own is None and not url:
        raise UserError(f"its submodule {path} has no address in .gitmodules, and no copy here has {commit[:12]}")
    try:
        export(own, url, commit, top / path)
    except GitError as error:
        raise UserError(f"its submodule {path} cannot be fetched: {error}") from None


def export(repository: Repository | None, address: str, commit: str, folder: Path) -> None:
    """Writes a commit's tree into a folder. If no repository here has the commit, it comes from the address."""
    borrow_history(repository, commit, folder)
    variables = _fetching_variables(repository)
    if repository is None:
        git(folder, "fetch", "--quiet", "--end-of-options", address, commit)
    # Unlike `checkout`, this fails if a file's content cannot be had.
    plain = ("-c", "core.autocrlf=false", "-c", "core.sparseCheckout=false", "-c", "submodule.recurse=false")
    git(folder, *plain, "read-tree", "--reset", "-u", commit, variables=variables)
    git(folder, "update-ref", "--no-deref", "HEAD", commit)
    for line in filter(None, git(folder, "ls-files", "--stage", "-z").split("\0")):
        facts, _, path = line.partition("\t")
        mode, target, _ = facts.split()
        if mode == GITLINK:
            export_submodule(repository, address, folder, path, target)
