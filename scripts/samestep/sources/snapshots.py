"""Copies a checkout as it stands into the cache, uncommitted edits included."""

import os
import shutil
import stat
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from samestep.errors import UserError
from samestep.files import digest, file_digest
from samestep.sources.copies import ensure_copy, store
from samestep.sources.exporting import address_of, borrow_history, export_submodule
from samestep.sources.git import Repository, git
from samestep.sources.listing import Lister


class _Item(NamedTuple):
    name: str  # its place in the copy
    origin: Path
    kind: str  # "file", "program" or "link"
    content: str  # a file's digest, or where a link leads


def _items(top: Path, files: list[Path], place: Path = Path(), followed: tuple[Path, ...] = ()) -> Iterator[_Item]:
    """Describes each file. A link that leads out of the tree stands for what it leads to, since that is built too."""
    for path in files:
        name, target = place / path.relative_to(top), Path(os.path.realpath(path))
        if path.is_symlink() and (target.is_relative_to(top) or not target.exists()):
            link = path.readlink()
            inside = link.is_absolute() and target.is_relative_to(top)
            yield _Item(str(name), path, "link", os.path.relpath(target, path.parent) if inside else str(link))
        elif target.is_file():
            kind = "program" if target.stat().st_mode & stat.S_IXUSR else "file"
            yield _Item(str(name), target, kind, file_digest(target))
        elif target.is_dir() and not any(folder.is_relative_to(target) for folder in (top, *followed)):
            (lister := Lister()).add_folder(target)
            yield from _items(target, lister.found.files, name, (top, *followed))


def _write(item: _Item, copy: Path) -> None:
    """Writes one file, as a hard link to the cache's one copy of its content. So an edit costs only what it changed."""
    place = copy / item.name
    place.parent.mkdir(parents=True, exist_ok=True)
    if item.kind == "link":
        place.symlink_to(item.content)
        return
    shared = store() / "files" / f"{item.content}.{item.kind}"
    if not shared.exists():
        shutil.copyfile(item.origin, place)
        if file_digest(place) != item.content:
            raise UserError(f"{item.name} changed while it was being copied; run again")
        place.chmod(0o555 if item.kind == "program" else 0o444)
        shared.parent.mkdir(exist_ok=True)
        place.replace(shared)
    place.hardlink_to(shared)


def snapshot(top: Path, repository: Repository | None) -> Path:
    """Gives the copy of a folder, which is the top of this repository if there is one. Its name is its digest."""
    lister = Lister()
    if repository:
        lister.add_repository(repository)
    else:
        lister.add_folder(top)
    items, unfilled = sorted(_items(top, lister.found.files)), lister.found.unfilled
    submodules = [(str((parent.top / path).relative_to(top)), commit) for parent, path, commit in unfilled]

    def fill(copy: Path) -> None:
        for item in items:
            _write(item, copy)
        if repository and (head := repository.commit("HEAD")):
            borrow_history(repository, head, copy)
            git(copy, "add", "--force", "--intent-to-add", ".")  # some builds package only what git lists
        for parent, path, commit in unfilled:
            export_submodule(parent, address_of(parent), copy / parent.top.relative_to(top), path, commit)

    return ensure_copy(digest([(item.name, item.kind, item.content) for item in items], submodules), fill)
