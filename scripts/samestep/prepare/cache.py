"""Entries of the user cache: built once, under a file lock, and trusted only when marked complete."""

import contextlib
import os
import shutil
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from filelock import FileLock, Timeout

from samestep import paths
from samestep.errors import CellError
from samestep.hardware.lock import share_machine, stepping_aside

_COMPLETE = ".complete"


def entry(kind: str, name: str) -> Path:
    return paths.cache() / kind / name


def is_complete(folder: Path) -> bool:
    return (folder / _COMPLETE).exists()


def lock_of(folder: Path) -> FileLock:
    folder.parent.mkdir(parents=True, exist_ok=True)
    return FileLock(f"{folder}.lock")


@contextlib.contextmanager
def lock(folder: Path) -> Iterator[None]:
    """Holds an entry. A job that must wait for it does not keep others from the machine meanwhile."""
    file_lock = lock_of(folder)
    with contextlib.ExitStack() as stack:
        try:
            stack.enter_context(file_lock.acquire(blocking=False))
        except Timeout:
            with stepping_aside():
                stack.enter_context(file_lock)
        yield


def ensure(folder: Path, fill: Callable[[Path], None], lacking: Callable[[Path], Sequence[str]] = lambda _: ()) -> Path:
    """Fills the entry unless it is complete. It is filled in place, since conda prefixes cannot be moved.

    `lacking` quickly names what is missing from an entry. A new one is then refused, and an old one is filled again.
    """
    if is_complete(folder) and not lacking(folder):
        return folder
    with share_machine(f"preparing {folder.name}"), lock(folder):
        if not is_complete(folder) or lacking(folder):
            (folder / _COMPLETE).unlink(missing_ok=True)
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir(parents=True, exist_ok=True)
            try:
                fill(folder)
                if absent := lacking(folder):
                    raise CellError(
                        "failed",
                        f"{', '.join(absent[:3])} did not arrive in the cache's {folder.name}; "
                        "look for a setting that installs elsewhere, such as `target` in your uv.toml",
                    )
            except BaseException:
                shutil.rmtree(folder, ignore_errors=True)
                raise
            os.sync()  # the mark must not reach the disk before the content does
            (folder / _COMPLETE).touch()
    return folder
