"""`samestep clean`: shows and frees the user cache."""

import contextlib
import os
import shutil
import uuid
from pathlib import Path
from typing import Annotated

import typer

from samestep import paths
from samestep.errors import UserError, unknown

# Only these are ever removed, in case SAMESTEP_CACHE is a folder that holds other things too.
_PARTS = {
    "envs": "environments",
    "downloads": "packages, which environments share through hard links",
    "cargo": "Cargo's target folder",
    "builds": "built runners",
    "checkouts": "copies of checkouts and git revisions",
    "homes": "what frameworks compiled",
    "reference": "the reference's answers",
    "data": "data sets",
    "weights": "checkpoints in fp32; their downloads lie in Hugging Face's own cache",
}


def _size(folder: Path, counted: set[int]) -> int:
    """The bytes below a folder, less the files in `counted`. Another process may be changing it."""
    size = 0
    for path in (Path(parent, name) for parent, _, names in os.walk(folder) for name in names):
        with contextlib.suppress(OSError):
            stat = path.lstat()
            size += 0 if stat.st_ino in counted else stat.st_blocks * 512
            counted.add(stat.st_ino)
    return size


def _remove(folder: Path) -> None:
    """Moves a part aside before removing it, so that an interruption leaves no entry that looks complete."""
    with contextlib.suppress(FileNotFoundError):
        folder.rename(folder.with_name(f".{folder.name}.removed-{uuid.uuid4().hex}"))
    for doomed in folder.parent.glob(f".{folder.name}.removed*"):
        shutil.rmtree(doomed, ignore_errors=True)
        if doomed.exists():
            print(f"{doomed} is in use or protected, and is left for the next `samestep clean {folder.name}`.")


def clean(
    parts: Annotated[
        list[str] | None, typer.Argument(help="Parts of the cache to remove, or all of it; or history.")
    ] = None,
) -> None:
    """Show what the cache holds, or remove parts of it. Results are not in it, and all of it can be rebuilt.

    `history` is no part of the cache, nor of `all`: it drops from results/records/ all that the report does not show.
    """
    from samestep.hardware.lock import hold_machine

    for part in set(parts or ()) - {*_PARTS, "all", "history"}:
        raise UserError(unknown("part of the cache", part, [*_PARTS, "all", "history"]))
    if parts and "history" in parts:
        from samestep.store.moving import drop_history
        from samestep.workflow.state import all_chosen

        entries, rounds = drop_history(all_chosen())
        print(f"Dropped from {paths.RECORDS}: {entries} earlier entries, and {rounds} rounds that no longer counted.")
        if not (parts := [part for part in parts if part != "history"]):
            return
    if parts:
        with hold_machine("cleaning the cache", alone=True):  # so that no job is using them
            for part in _PARTS if "all" in parts else parts:
                _remove(paths.cache() / part)
    print(paths.cache())
    counted: set[int] = set()
    for part, about in _PARTS.items():
        print(f"{_size(paths.cache() / part, counted) / 2**30:7.2f} GiB  {part:10} {about}")
    if not parts:
        print("To free space: samestep clean PART..., or samestep clean all")
