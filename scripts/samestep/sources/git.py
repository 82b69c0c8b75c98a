"""Reads a user's git repository, and never writes to it."""

import os
import subprocess
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from samestep.credentials import redact
from samestep.errors import UserError

# These could point git at another repository, as they do in a hook.
_REDIRECTING = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_OBJECT_DIRECTORY", "GIT_NAMESPACE")
_OPTIONS = (
    "--no-optional-locks",
    "--no-replace-objects",
    "-c",
    "core.fsmonitor=false",
    "-c",
    "core.hooksPath=/dev/null",
)


class GitError(UserError):
    """What git said when it failed."""


def without_redirection(variables: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in variables.items() if name not in _REDIRECTING}


def git(folder: Path, *arguments: str, variables: Mapping[str, str] | None = None) -> str:
    """Runs git in a folder, and gives what it prints."""
    env = without_redirection(os.environ) | {"GIT_TERMINAL_PROMPT": "0", "LC_ALL": "C"} | dict(variables or {})
    try:
        done = subprocess.run(["git", *_OPTIONS, "-C", str(folder), *arguments], env=env, capture_output=True)
    except FileNotFoundError:
        raise UserError("git is not installed, and samestep needs it to read a checkout") from None
    if done.returncode:
        raise GitError(redact(" ".join(os.fsdecode(done.stderr).split()))[:400])
    return os.fsdecode(done.stdout).removesuffix("\n")


@dataclass(frozen=True)
class Repository:
    """A repository, by its working tree or, if it is bare, by its own folder."""

    top: Path
    bare: bool = False

    @classmethod
    def around(cls, folder: Path) -> "Repository | None":
        """Finds the repository that a folder lies in. One that git refuses to read is named with git's reason."""
        try:
            if git(folder, "rev-parse", "--is-inside-work-tree") == "true":
                return cls(Path(git(folder, "rev-parse", "--show-toplevel")))
            return cls(Path(git(folder, "rev-parse", "--absolute-git-dir")), bare=True)
        except GitError as error:
            if "not a git repository" in str(error) or not folder.is_dir():
                return None
            raise GitError(f"git cannot read {folder.name}: {error}") from None

    def read(self, *arguments: str) -> str:
        """Runs git here. A partial clone must not fetch what it lacks, since that would write to it."""
        return git(self.top, *arguments, variables={"GIT_NO_LAZY_FETCH": "1", "GIT_ALLOW_PROTOCOL": ""})

    def lookup(self, *arguments: str) -> str | None:
        """Gives git's answer, or None if it has none."""
        try:
            return self.read(*arguments)
        except GitError:
            return None

    def commit(self, name: str) -> str | None:
        return self.lookup("rev-parse", "--verify", "--quiet", "--end-of-options", f"{name}^{{commit}}")

    def tracks(self, path: Path) -> bool:
        """Whether git tracks this file, or any file below this folder."""
        return bool(self.lookup("--literal-pathspecs", "ls-files", "--", str(path)))

    def own_path(self, name: str) -> Path:
        """Gives the place of one of the repository's own files, such as `objects`."""
        return self.top / self.read("rev-parse", "--git-path", name)

    def settings(self, pattern: str, *where: str) -> list[tuple[str, str]]:
        """Gives the keys and values of its own configuration that match a pattern."""
        listing = self.lookup("config", *(where or ("--local", "--includes")), "-z", "--get-regexp", pattern) or ""
        pairs = (item.partition("\n") for item in listing.split("\0") if item)
        return [(key, value) for key, _, value in pairs]
