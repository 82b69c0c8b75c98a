"""Git repositories for tests: a toy framework with a history, and ways to see that a repository was left alone."""

import hashlib
import os
import shutil
import subprocess
from pathlib import Path

from samestep import paths

_SETTINGS = ("user.name=test", "user.email=test@invalid", "protocol.file.allow=always", "gc.auto=0")
_PYPROJECT = """\
[build-system]
requires = ["setuptools"]
build-backend = "setuptools.build_meta"
[project]
name = "toyfw"
version = "1.0"
[tool.setuptools]
packages = ["toyfw"]
"""


def git(folder, *words):
    options = [word for setting in _SETTINGS for word in ("-c", setting)]
    done = subprocess.run(["git", *options, *map(str, words)], cwd=folder, capture_output=True, text=True)
    assert not done.returncode, done.stderr
    return done.stdout.strip()


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def commit(folder, subject, files=None):
    write(folder, files or {})
    git(folder, "add", "-A")
    git(folder, "commit", "-q", "--allow-empty", "-m", subject)
    return git(folder, "rev-parse", "HEAD")


def new_repository(folder, files):
    folder.mkdir(parents=True)
    git(folder, "init", "-q", "-b", "main")
    git(folder, "config", "uploadpack.allowFilter", "true")
    commit(folder, "Begin", files)
    return folder.resolve()


def clone(origin, folder, *options):
    git(origin, "clone", "-q", *options, origin.as_uri(), folder.absolute())
    return folder.resolve()


def files_in(folder, skip=(".git",)):
    """What each file below a folder holds, and whether it is a program; or where it leads, if it is a link."""
    found = {}
    for path in folder.rglob("*"):
        name = path.relative_to(folder)
        if set(skip) & set(name.parts):
            continue
        if path.is_symlink():
            found[str(name)] = os.readlink(path)
        elif path.is_file():
            found[str(name)] = (hashlib.sha256(path.read_bytes()).hexdigest(), bool(path.stat().st_mode & 0o100))
    return found


def state_of(folder):
    """Every file of a repository, git's own and ignored ones included."""
    return files_in(folder, skip=())


def toy_framework(folder):
    """A package whose SCALE should be 1. It is so from `v1.0.1`, on a side branch, until the last commit."""
    folder = new_repository(folder, {"pyproject.toml": _PYPROJECT, "toyfw/__init__.py": "SCALE = 2\n"})
    git(folder, "checkout", "-qb", "fix")
    commit(folder, "Fix the old bug", {"toyfw/__init__.py": "SCALE = 1\n"})
    git(folder, "tag", "v1.0.1")
    git(folder, "checkout", "-q", "main")
    commit(folder, "Only the README", {"README": "a"})
    git(folder, "merge", "-q", "--no-ff", "fix", "-m", "Merge the fix")
    fallback = "try:\n    from toyfw.fast import SCALE\nexcept ImportError:\n    SCALE = 3\n"
    commit(folder, "Add fast.py", {"toyfw/__init__.py": fallback, "toyfw/fast.py": "SCALE = 1\n"})
    git(folder, "tag", "v2")
    (folder / "toyfw" / "fast.py").unlink()
    commit(folder, "The culprit")
    return folder


def toy_runner(folder):
    """The runner `toy`, whose gradient is right if the toy framework's SCALE is 1."""
    own = Path(shutil.copytree(paths.WORKFLOW / "docs" / "example" / "my-numpy", folder / "toy"))
    for name, old, new in (
        ("runner.py", "d /= len(d)", "d /= len(d) * __import__('toyfw').SCALE"),
        ("runner.yaml", "[numpy]", "[toyfw]"),
    ):
        (own / name).write_text((own / name).read_text().replace(old, new))
    return folder
