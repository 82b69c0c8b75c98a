"""Revisions of a user's git checkout. Each is built from a copy in the cache, and the checkout is only ever read."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from samestep import paths
from samestep.errors import UserError
from samestep.sources.source import Revision, Source


def _git(folder: Path, *arguments: str) -> str | None:
    """What git prints, or None if it fails. Its variables could point it at another repository, as in a hook."""
    env = {
        name: value for name, value in os.environ.items() if name not in ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")
    }
    command = ["git", "--no-optional-locks", "-C", str(folder), *arguments]
    done = subprocess.run(command, env=env, capture_output=True, text=True, errors="replace", check=False)
    return None if done.returncode else done.stdout.strip()


class Checkout:
    """A git repository, or a folder in one."""

    def __init__(self, path: Path) -> None:
        self.path = path.expanduser().resolve()
        if not (top := _git(self.path, "rev-parse", "--show-toplevel")):
            raise UserError(f"{path} is not in a git repository, so it has no revisions")
        self.top = Path(top)

    def commit(self, name: str) -> str:
        if not (found := _git(self.top, "rev-parse", "--verify", "--quiet", "--end-of-options", f"{name}^{{commit}}")):
            raise UserError(f"{self.top.name} has no revision {name!r}; in a shallow clone, fetch it first")
        return found

    def subject(self, commit: str) -> str:
        return _git(self.top, "log", "-1", "--format=%s", commit) or ""

    def require_committed(self) -> None:
        if _git(self.top, "status", "--porcelain", "--untracked-files=no"):
            raise UserError(f"{self.top.name} has uncommitted edits, which no revision holds; commit or stash them")

    def between(self, old: str, new: str) -> list[str]:
        """The commits from `old` to `new`, both included, along first parents, so that a merge counts as one."""
        first, last = self.commit(old), self.commit(new)
        if first == last or _git(self.top, "merge-base", "--is-ancestor", first, last) is None:
            raise UserError(f"{old} does not come before {new} in {self.top.name}; name the older revision first")
        return [first, *(_git(self.top, "rev-list", "--first-parent", "--reverse", f"{first}..{last}") or "").split()]

    def _copy(self, commit: str) -> Path:
        """A clone and not an archive, since builds ask git for their version."""
        if not (copy := paths.cache() / "checkouts" / commit).exists():
            copy.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=copy.parent) as scratch:
                clone = Path(scratch, "clone")
                _git(self.top, "clone", "--quiet", "--shared", "--no-checkout", str(self.top), str(clone))
                if _git(clone, "checkout", "--quiet", "--detach", commit) is None:
                    raise UserError(f"git cannot copy commit {commit[:12]} of {self.top.name} into the cache")
                if not copy.exists():  # another run may have been quicker
                    shutil.move(clone, copy)
        return copy

    def source(self, name: str) -> Source:
        commit = self.commit(name)
        ancestors = (_git(self.top, "rev-list", "--first-parent", commit) or commit).split()
        copy = self._copy(commit)
        return Source(
            path=copy / self.path.relative_to(self.top),
            digest=f"{commit}:{self.path.relative_to(self.top)}",
            label=f"commit {commit[:12]}",
            revision=Revision(lineage=ancestors[-1][:12], place=(len(ancestors),)),
            copied=(self.top, copy),
        )
