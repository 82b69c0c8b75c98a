"""Revisions of a user's git repository. Each is built from a complete copy in the cache."""

from pathlib import Path

from samestep.errors import UserError
from samestep.sources.copies import ensure_copy
from samestep.sources.exporting import address_of, export
from samestep.sources.git import Repository
from samestep.sources.source import Revision, Source


class Checkout:
    """A git repository, or a folder in one."""

    def __init__(self, path: Path) -> None:
        self.path = path.expanduser().resolve()
        if not self.path.is_dir():
            raise UserError(f"there is no folder {path}, so it has no revisions")
        if not (repository := Repository.around(self.path)):
            raise UserError(f"{path} is not in a git repository, so it has no revisions")
        self._repository, self.top = repository, repository.top

    @property
    def _advice_if_shallow(self) -> str:
        shallow = self._repository.read("rev-parse", "--is-shallow-repository") == "true"
        return "; it is a shallow clone, so fetch what it lacks first" if shallow else ""

    def commit(self, name: str) -> str:
        """Finds a revision. As `git checkout` does, it also finds a branch that only a remote has."""
        if found := self._repository.commit(name):
            return found
        remotes = self._repository.read("remote").split()
        branches = {f"{remote}/{name}": self._repository.commit(f"refs/remotes/{remote}/{name}") for remote in remotes}
        commits = {commit: branch for branch, commit in branches.items() if commit}
        if len(commits) > 1:
            raise UserError(f"{name!r} could be {' or '.join(commits.values())} in {self.top.name}; name one")
        if not commits:
            raise UserError(f"{self.top.name} has no revision {name!r}{self._advice_if_shallow}")
        return next(iter(commits))

    def subject(self, commit: str) -> str:
        return self._repository.read("log", "-1", "--no-show-signature", "--format=%s", commit)

    def day(self, commit: str) -> str:
        return self._repository.read("log", "-1", "--no-show-signature", "--format=%cs", commit)

    def require_committed(self) -> None:
        if self._repository.bare:
            return
        if self._repository.read("status", "--porcelain", "--no-renames", "--untracked-files=no"):
            raise UserError(f"{self.top.name} has uncommitted edits, which no revision holds; commit or stash them")

    def between(self, old: str, new: str) -> list[str]:
        """Lists `old`, and its descendants among the first parents of `new`. So a merge counts as one commit."""
        first, last = self.commit(old), self.commit(new)
        descendants = set(self._repository.read("rev-list", "--ancestry-path", f"{first}..{last}").split())
        if not descendants:
            advice = self._advice_if_shallow or "; name the older revision first"
            raise UserError(f"{old} does not come before {new} in {self.top.name}{advice}")
        line = self._repository.read("rev-list", "--first-parent", "--reverse", f"{first}..{last}").split()
        return [first, *(commit for commit in line if commit in descendants)]

    def source(self, name: str) -> Source:
        repository, commit = self._repository, self.commit(name)
        tree = repository.read("log", "-1", "--no-show-signature", "--format=%T", commit)
        try:
            copy = ensure_copy(f"tree-{tree}", lambda x: export(repository, address_of(repository), commit, x))
        except UserError as error:
            raise UserError(f"commit {commit[:12]} of {self.top.name} cannot be copied whole: {error}") from None
        inside = Path() if repository.bare else self.path.relative_to(self.top)
        root = repository.read("rev-list", "--first-parent", "--max-parents=0", commit)
        return Source(
            path=copy / inside,
            digest=f"{tree}:{inside}",
            label=f"commit {commit[:12]}",
            revision=Revision(lineage=root[:12], place=(int(repository.read("rev-list", "--count", commit)),)),
            copied=(self.top, copy),
        )
