"""Finds a data set's files, as libraries lay them out and as download sites pack them."""

import os
import re
from pathlib import Path

from samestep import limits
from samestep.data.arrays import ROLES, names_for
from samestep.errors import UserError

IDX_NAMES = ("train-images-idx3-ubyte", "train-labels-idx1-ubyte", "t10k-images-idx3-ubyte", "t10k-labels-idx1-ubyte")
_DEPTH = 3


def is_archive(path: Path) -> bool:
    return path.suffix.lower() == ".npz"


def _listed(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if not path.name.startswith((".", "__MACOSX")))


def _is_named(path: Path, usual: str) -> bool:
    pattern = usual.replace("t10k", "(t10k|test)").replace("-", "[-._]")
    return bool(re.fullmatch(rf"(.*[-_])?{pattern}(\.gz)?", path.name.lower()))


def _files_of(folder: Path) -> list[Path]:
    """A folder's files, then those of its folders that hold one file of a data set, or one split."""
    entries = _listed(folder)
    parts = (x for x in entries if x.name.lower() in ("train", "test") or any(_is_named(x, n) for n in IDX_NAMES))
    entries += [path for part in parts if part.is_dir() for path in _listed(part)]
    return [path for path in entries if path.is_file()]


def _several(folder: Path, found: list[Path]) -> UserError:
    names = ", ".join(str(path.relative_to(folder)) for path in found[:6])
    return UserError(f"{folder} holds more than one data set ({names}); keep one, or name it in data_dir")


def _four(folder: Path, found: list[list[Path]], names: tuple[str, ...]) -> tuple[Path, ...]:
    if not all(found):
        raise UserError(f"the data folder {folder} lacks {names[found.index([])]}")
    return tuple(paths[0] for paths in found)


def _data_in(folder: Path) -> tuple[Path, ...]:
    files = _files_of(folder)
    idx = [sorted((x for x in files if _is_named(x, name)), key=lambda x: x.suffix == ".gz") for name in IDX_NAMES]
    for found in idx:
        if len({re.split("train|t10k|test", path.name.lower())[0] for path in found}) > 1:
            raise _several(folder, found)
    if any(idx):
        return _four(folder, idx, tuple(f"{name}, gzipped or not" for name in IDX_NAMES))
    archives = [path for path in files if path.name == "mnist.npz"] or list(filter(is_archive, files))
    if len(archives) > 1:
        raise _several(folder, archives)
    npy = [[x for x in files if x.suffix.lower() == ".npy" and names_for(role, [x.stem])] for role in ROLES]
    if archives or not any(npy):
        return tuple(archives)
    if doubled := next((found for found in npy if len(found) > 1), None):
        raise _several(folder, doubled)
    return _four(folder, npy, tuple(f"{role}.npy" for role in ROLES))


def _search(place: Path) -> tuple[Path, ...]:
    """The data set that lies least deep below a folder."""
    level, searched = [place], 0
    for _ in range(_DEPTH + 1):
        if (searched := searched + len(level)) > limits.DATA_FOLDERS.most:
            raise UserError(f"{place} is past the limit of {limits.DATA_FOLDERS}; name the data's own folder")
        found = {folder: files for folder in level if (files := _data_in(folder))}
        if len(found) > 1:
            raise _several(place, list(found))
        if found:
            return found.popitem()[1]
        level = [path for folder in level for path in _listed(folder) if path.is_dir() and os.access(path, os.R_OK)]
    raise UserError(
        f"the data folder {place} holds neither {IDX_NAMES[0]} and its three fellows, nor an .npz, nor x_train.npy; "
        "if the data is in a zip or tar file, unpack it"
    )


def find_files(place: Path) -> tuple[Path, ...]:
    """Four IDX or .npy files, or one .npz."""
    if place.is_file():
        files = (place,) if is_archive(place) else _data_in(place.parent) if _is_part(place) else ()
        if not files:
            raise UserError(f"{place} is no .npz, .npy or IDX file of a data set; if it is an archive, unpack it")
        return files
    if not place.is_dir():
        raise UserError(f"the data folder {place} does not exist; fix data_dir or SAMESTEP_DATA")
    for folder in (place, place / "raw", place / "MNIST" / "raw"):  # torchvision keeps other data sets beside MNIST
        if folder.is_dir() and any(_is_named(path, IDX_NAMES[0]) for path in _files_of(folder)):
            return _data_in(folder)
    return _search(place)


def _is_part(path: Path) -> bool:
    return any(_is_named(path, name) for name in IDX_NAMES) or any(names_for(role, [path.stem]) for role in ROLES)
