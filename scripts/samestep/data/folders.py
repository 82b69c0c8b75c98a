"""Finds a data set's files, as libraries lay them out and as download sites pack them."""

import os
import re
from pathlib import Path

from samestep import limits
from samestep.data.arrays import ROLES, names_for
from samestep.data.conversions import advice_for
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


def _is_idx(path: Path) -> bool:
    return any(_is_named(path, name) for name in IDX_NAMES)


def _holds_a_part(folder: Path) -> bool:
    """Whether a folder is named for one file of a data set, or for one split."""
    return folder.name.lower() in ("train", "test") or _is_idx(folder)


def _files_of(folder: Path) -> list[Path]:
    """Gives a folder's files, then those of its folders that hold a part of a data set."""
    entries = _listed(folder)
    entries += [path for part in entries if _holds_a_part(part) and part.is_dir() for path in _listed(part)]
    return [path for path in entries if path.is_file()]


def _several(folder: Path, found: list[Path]) -> UserError:
    names = ", ".join(str(path.relative_to(folder)) for path in found[:6])
    return UserError(f"{folder} holds more than one data set ({names}); keep one, or name it in data_dir")


def _four(folder: Path, found: list[list[Path]], names: tuple[str, ...]) -> tuple[Path, ...]:
    if not all(found):
        raise UserError(f"the data folder {folder} lacks {names[found.index([])]}")
    return tuple(paths[0] for paths in found)


def _prefix(path: Path) -> str:
    """Gives what tells an IDX file's data set from others in its folder, as `emnist-digits-` does."""
    return re.sub(r"(train|t10k|test)[-._](images|labels)[-._]idx.*", "", path.name.lower())


def _idx_files(folder: Path, files: list[Path]) -> tuple[Path, ...]:
    idx = [sorted((x for x in files if _is_named(x, name)), key=lambda x: x.suffix == ".gz") for name in IDX_NAMES]
    if len({_prefix(path) for found in idx for path in found}) > 1:
        raise _several(folder, list({_prefix(path): path for found in idx[::-1] for path in found}.values()))
    return _four(folder, idx, tuple(f"{name}, gzipped or not" for name in IDX_NAMES)) if any(idx) else ()


def _npy_files(folder: Path, files: list[Path]) -> tuple[Path, ...]:
    npy = [[x for x in files if x.suffix.lower() == ".npy" and names_for(role, [x.stem])] for role in ROLES]
    if doubled := next((found for found in npy if len(found) > 1), None):
        raise _several(folder, doubled)
    return _four(folder, npy, tuple(f"{role}.npy" for role in ROLES)) if any(npy) else ()


def _archive(folder: Path, files: list[Path]) -> tuple[Path, ...]:
    archives = [path for path in files if path.name == "mnist.npz"] or list(filter(is_archive, files))
    if len(archives) > 1:
        raise _several(folder, archives)
    return tuple(archives)


def _data_in(folder: Path) -> tuple[Path, ...]:
    files = _files_of(folder)
    return _idx_files(folder, files) or _archive(folder, files) or _npy_files(folder, files)


def _with_its_fellows(named: Path) -> tuple[Path, ...]:
    """Gives the data set that a file is part of, whatever others lie beside it."""
    if is_archive(named):
        return (named,)
    folder = named.absolute().parent
    if _holds_a_part(folder) and len(_files_of(folder)) < len(ROLES):
        folder = folder.parent
    if _is_idx(named):
        return _idx_files(folder, [path for path in _files_of(folder) if _prefix(path) == _prefix(named)])
    if named.suffix.lower() == ".npy" and any(names_for(role, [named.stem]) for role in ROLES):
        return _npy_files(folder, _files_of(folder))
    alike = [path for path in _listed(named.parent) if path.suffix == named.suffix and path != named]
    raise UserError(advice_for([named, *alike]) or f"{named} is no .npz, .npy or IDX file of a data set")


def _search(place: Path) -> tuple[Path, ...]:
    """Gives the data set that lies least deep below a folder."""
    level, searched, seen = [place], 0, []
    for _ in range(_DEPTH + 1):
        if (searched := searched + len(level)) > limits.DATA_FOLDERS.most:
            raise UserError(f"{place} is past the limit of {limits.DATA_FOLDERS}; name the data's own folder")
        found = {folder: files for folder in level if (files := _data_in(folder))}
        if len(found) > 1:
            raise _several(place, list(found))
        if found:
            return found.popitem()[1]
        entries = [path for folder in level for path in _listed(folder)]
        seen += entries
        level = [path for path in entries if path.is_dir() and os.access(path, os.R_OK)]
    raise UserError(
        advice_for(seen)
        or f"the data folder {place} holds neither {IDX_NAMES[0]} and its three fellows, nor an .npz, nor x_train.npy"
    )


def find_files(place: Path) -> tuple[Path, ...]:
    """Gives four IDX or .npy files, or one .npz."""
    if place.is_file():
        return _with_its_fellows(place)
    if not place.is_dir():
        raise UserError(f"the data folder {place} does not exist; fix data_dir or SAMESTEP_DATA")
    for folder in (place, place / "raw", place / "MNIST" / "raw"):  # torchvision keeps other data sets beside MNIST
        if folder.is_dir() and any(_is_named(path, IDX_NAMES[0]) for path in _files_of(folder)):
            return _data_in(folder)
    return _search(place)
