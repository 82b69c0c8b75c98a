"""The cache's copies of users' sources. Each is named by its content, appears whole, and never changes."""

import filecmp
import os
import shutil
import stat
import tempfile
from collections.abc import Callable
from pathlib import Path

from samestep import paths


def store() -> Path:
    return paths.cache() / "checkouts"


def ensure_copy(name: str, fill: Callable[[Path], None]) -> Path:
    """Gives the copy of this name. If there is none, `fill` writes it into an empty folder."""
    copy = store() / name
    if not copy.exists():
        store().mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".", dir=store()) as scratch:
            (folder := Path(scratch, name)).mkdir()
            fill(folder)
            if not copy.exists():  # another run may have been quicker
                folder.rename(copy)
    return copy


def _remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def _is_same_file(path: Path, other: Path) -> bool:
    if other.is_symlink() or not other.is_file() or (path.stat().st_mode ^ other.stat().st_mode) & stat.S_IXUSR:
        return False
    filecmp.clear_cache()  # it goes by sizes and times
    return filecmp.cmp(path, other, shallow=False)


def synchronise(copy: Path, workplace: Path) -> None:
    """Makes a folder in which a build may write equal to a copy. Files that are right already keep their times."""
    workplace.mkdir(parents=True, exist_ok=True)
    for name in set(os.listdir(workplace)) - set(os.listdir(copy)):
        _remove(workplace / name)
    for path in copy.iterdir():
        place = workplace / path.name
        if path.is_symlink():
            _remove(place)
            place.symlink_to(path.readlink())
        elif path.is_dir():
            if place.is_symlink() or not place.is_dir():
                _remove(place)
            synchronise(path, place)
        elif not _is_same_file(path, place):
            _remove(place)
            shutil.copyfile(path, place)
            place.chmod(path.stat().st_mode | stat.S_IWUSR)
