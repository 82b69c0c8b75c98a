"""Reads image data as people have it: IDX files, gzipped or not, or NumPy's .npz and .npy."""

import gzip
import math
import struct
import tokenize
import zipfile
import zlib
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from samestep import limits
from samestep.data.arrays import ROLES, Bytes, as_images, as_labels, image_shape, names_for, without_opaque_alpha
from samestep.data.folders import IDX_NAMES as IDX_NAMES
from samestep.data.folders import find_files as find_files
from samestep.data.folders import is_archive
from samestep.errors import UserError


class Arrays(NamedTuple):
    train_images: Bytes
    train_labels: Bytes
    test_images: Bytes
    test_labels: Bytes


def _check_size(shape: tuple[int, ...], itemsize: int = 1) -> None:
    if not 0 < math.prod(shape) * itemsize <= limits.ARRAY_BYTES.most:
        raise ValueError(f"its header claims the shape {shape}; the limit is 1 to {limits.ARRAY_BYTES}")


def _parse_idx(file: IO[bytes] | gzip.GzipFile) -> Bytes:
    magic = file.read(4)
    if magic == b"vers":
        raise ValueError("it is a Git LFS pointer, not IDX data; run `git lfs pull`")
    if magic.lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"<"):
        raise ValueError("it is a web page, not IDX data; download it again")
    if len(magic) < 4 or magic[:3] != b"\0\0\x08" or not 1 <= magic[3] <= 3:
        raise ValueError("it is not an IDX file of unsigned bytes")
    shape = struct.unpack(f">{magic[3]}I", file.read(4 * magic[3]))
    _check_size(shape)
    body = file.read(math.prod(shape))
    if len(body) < math.prod(shape):
        raise ValueError(f"it is truncated: its header promises {math.prod(shape)} bytes, and {len(body)} follow")
    if file.read(1):
        raise ValueError("it is longer than its header says")
    return np.frombuffer(body, np.uint8).reshape(shape)


def _parse_npy(file: IO[bytes]) -> NDArray[Any]:
    old = np.lib.format.read_magic(file) == (1, 0)
    shape, _, dtype = (np.lib.format.read_array_header_1_0 if old else np.lib.format.read_array_header_2_0)(file)
    if dtype.hasobject:
        raise ValueError("it holds pickled Python objects; save arrays of numbers")
    _check_size(shape, dtype.itemsize)
    file.seek(0)
    return np.lib.format.read_array(file, allow_pickle=False)


def _parse_npz(archive: zipfile.ZipFile, role: str) -> tuple[str, NDArray[Any]]:
    names = [name.removesuffix(".npy") for name in archive.namelist() if name.endswith(".npy")]
    found = [role] if role in names else names_for(role, names)
    if not found:
        raise ValueError(f"it has no array {role}, only {names[:8]}; save them as {', '.join(ROLES)}")
    if len(found) > 1:
        raise ValueError(f"both {found[0]} and {found[1]} could be {role}; keep one")
    with archive.open(f"{found[0]}.npy") as file:
        return found[0], _parse_npy(file)


def _parse(path: Path, role: str) -> tuple[str, NDArray[Any]]:
    """An array, and what to call it."""
    if is_archive(path):
        with zipfile.ZipFile(path) as archive:
            return _parse_npz(archive, role)
    with path.open("rb") as file:
        if path.suffix.lower() == ".npy":
            return "it", _parse_npy(file)
        # Browsers unpack a download and keep its name, so the content decides.
        return "it", _parse_idx(gzip.GzipFile(fileobj=file) if file.peek(2)[:2] == b"\x1f\x8b" else file)


def _read(path: Path, role: str) -> Bytes:
    try:
        name, array = _parse(path, role)
    except (EOFError, struct.error):
        raise UserError(f"{path}: it is truncated; download it again") from None
    except (zipfile.BadZipFile, zlib.error, tokenize.TokenError, SyntaxError, RuntimeError) as error:
        raise UserError(f"{path}: it is damaged or incomplete ({error}); save or download it again") from None
    except (ValueError, OSError) as error:
        raise UserError(f"{path}: {error}") from None
    try:
        return as_images(array) if role.startswith("x") else as_labels(array)
    except ValueError as error:
        raise UserError(f"{path}: {name} {error}") from None


def _in_words(images: Bytes) -> str:
    channels, rows, columns = image_shape(images)
    return f"{rows}x{columns} in {'grey' if channels == 1 else f'{channels} channels'}"


def read_arrays(files: tuple[Path, ...]) -> Arrays:
    files = files * 4 if len(files) == 1 else files
    arrays = [_read(path, role) for path, role in zip(files, ROLES, strict=True)]
    for at in (0, 2):
        if (images := len(arrays[at])) != (labels := len(arrays[at + 1])):
            raise UserError(f"{files[at]} has {images} images, but {files[at + 1].name} has {labels} labels")
    arrays[::2] = without_opaque_alpha(arrays[::2])
    if (train := _in_words(arrays[0])) != (test := _in_words(arrays[2])):
        raise UserError(f"{files[2]}: the test images are {test}, but the training images are {train}; save both alike")
    if arrays[1].min() == arrays[1].max():
        raise UserError(f"{files[1]}: all labels are the same, so there is nothing to learn")
    return Arrays(*arrays)
