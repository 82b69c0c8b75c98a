"""Turns images and labels, in the shapes and number types that people save, into bytes of one layout."""

import math
import re
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

Bytes = NDArray[np.uint8]

ROLES = ("x_train", "y_train", "x_test", "y_test")
_WORDS = {"x": "x|images?|imgs?|data|inputs?|features", "y": "y|labels?|targets?"}
_MOST_CHANNELS = 4
_ROUNDING = 1e-3  # how far past its scale's ends a pixel may lie, as after resizing
_USUAL_SHAPES = "save the images as (count, rows, columns), or in colour as (count, rows, columns, 3)"


def names_for(role: str, names: Iterable[str]) -> list[str]:
    """Those names that mean this role, as X_train, trainX and train_images all mean x_train."""
    kind, split = _WORDS[role[0]], f"{role[2:]}(ing)?"
    return [x for x in names if re.fullmatch(rf"({kind})[-_ ]?{split}|{split}[-_ ]?({kind})", x, re.IGNORECASE)]


def _whole(array: NDArray[Any]) -> bool:
    return array.dtype.kind != "f" or bool((array == np.rint(array)).all())


def _has_rows_of(array: NDArray[Any], columns: int) -> bool:
    """Whether flat images have this many columns: a pixel is then most like the one that many places on."""
    sample = array[:: max(1, len(array) // 200)].astype(np.float32)
    shifts = range(max(2, columns // 2), min(_MOST_CHANNELS * columns + 1, array.shape[1]))
    return columns == min(shifts, key=lambda shift: np.abs(sample[:, shift:] - sample[:, :-shift]).mean())


def _unflattened(array: NDArray[Any]) -> NDArray[Any]:
    """Gives square grey images, from one row of pixels each. Any other row does not tell its layout."""
    width = array.shape[1]
    if (side := math.isqrt(width)) ** 2 == width > 1 and _has_rows_of(array, side):
        return array.reshape(-1, side, side)
    for channels in range(_MOST_CHANNELS, 1, -1):
        if channels * (side := math.isqrt(width // channels)) ** 2 == width > channels:
            raise ValueError(
                f"has flat rows of {width} values, which do not tell their layout; save x.reshape(-1, {channels}, "
                f"{side}, {side}) if all red comes first, as in CIFAR's files, x.reshape(-1, {side}, {side}, "
                f"{channels}) if each pixel's colours are together, or x.reshape(-1, ROWS, COLUMNS) if they are grey"
            )
    raise ValueError(f"has flat rows of {width} values; {_USUAL_SHAPES}, as with x.reshape(-1, ROWS, COLUMNS)")


def _refuse_flat_channels(array: NDArray[Any]) -> None:
    short, long = sorted(array.shape[1:])
    if short <= _MOST_CHANNELS < long:
        side = f"{math.isqrt(long)}, {math.isqrt(long)}" if math.isqrt(long) ** 2 == long else "ROWS, COLUMNS"
        shape = f"{side}, {short}" if array.shape[2] == short else f"{short}, {side}"
        raise ValueError(
            f"has the shape {array.shape}, so its {short} could be channels; if so save x.reshape(-1, {shape}), "
            "or x[:, None] if the images are grey and really that narrow"
        )


def _channels_first(array: NDArray[Any]) -> NDArray[Any]:
    """Moves the channels of a four-dimensional array before its rows, and drops that axis if there is only one."""
    first, last = array.shape[1], array.shape[3]
    if 1 in (last, first):
        return array[..., 0] if last == 1 else array[:, 0]
    if min(first, last) > _MOST_CHANNELS:
        raise ValueError(
            f"has the shape {array.shape}, with no axis of 1 to {_MOST_CHANNELS} channels before or after "
            f"the rows and columns; {_USUAL_SHAPES}"
        )
    if max(first, last) <= _MOST_CHANNELS:
        raise ValueError(
            f"has the shape {array.shape}, so its channels could be first or last; "
            f"pad the images to more than {_MOST_CHANNELS} rows and columns"
        )
    return np.moveaxis(array, 3, 1) if last < first else array


def without_opaque_alpha(splits: list[Bytes]) -> list[Bytes]:
    """Turns RGBA into RGB, unless the fourth channel says something in one of the splits."""
    if any(x[:, 3].min() < 255 for x in splits if image_shape(x)[0] == 4):
        return splits
    return [x[:, :3] if image_shape(x)[0] == 4 else x for x in splits]


def image_shape(images: Bytes) -> tuple[int, ...]:
    """The channels, rows and columns of what `as_images` gave."""
    return images.shape[1:] if images.ndim == 4 else (1, *images.shape[1:])


def _as_bytes(array: NDArray[Any]) -> Bytes:
    """Gives pixels from 0 to 255, from that scale or from the one that ends at 1."""
    low, high = float(array.min()), float(array.max())
    if not (low >= -_ROUNDING and high <= 255 + _ROUNDING):
        raise ValueError(
            f"runs from {low:g} to {high:g}; save pixels from 0 to 255 or from 0 to 1, not standardised, "
            "as with (x - x.min()) / np.ptp(x)"
        )
    white = 1 if high <= 1 + _ROUNDING else 255
    if high < white / 2:
        raise ValueError(
            f"has no pixel brighter than {high:g}, so its scale is unclear; "
            "save pixels from 0 to 255 or from 0 to 1, as with x / x.max()"
        )
    if white == 255 and array.dtype.kind in "iu":
        return array.astype(np.uint8, copy=False)
    pixels = array.astype(np.float32)
    if white == 1:
        pixels *= 256 if high < 1 and _whole(pixels * 256) else 255
    return np.rint(pixels, out=pixels).astype(np.uint8)


def as_images(array: NDArray[Any]) -> Bytes:
    """Gives pixels from 0 to 255, as (count, rows, columns) or, in colour, (count, channels, rows, columns)."""
    if array.dtype.kind not in "biuf":
        raise ValueError(f"holds {array.dtype}, and not numbers")
    array = _as_bytes(array)
    if array.ndim == 2:
        return _unflattened(array)
    if array.ndim == 3:
        _refuse_flat_channels(array)
        return array
    if array.ndim == 4:
        return _channels_first(array)
    raise ValueError(f"has the shape {array.shape}; {_USUAL_SHAPES}")


def as_labels(array: NDArray[Any]) -> Bytes:
    """Class numbers, from a row or a column of them, or from one-hot rows."""
    if array.dtype.kind in "US" and np.char.isdigit(array).all():
        array = array.astype(np.float64)
    if array.dtype.kind not in "biuf":
        raise ValueError(f"holds {array.dtype}; number the classes from 0")
    if array.ndim == 2 and 1 in array.shape:
        array = array.ravel()
    elif array.ndim == 2 and ((array == 0) | (array == 1)).all() and (array.sum(axis=1) == 1).all():
        array = array.argmax(axis=1)
    if array.ndim != 1:
        raise ValueError(f"has the shape {array.shape}; save one class number, or one one-hot row, for each image")
    if not (array.min() >= 0 and array.max() <= 255 and _whole(array)):
        raise ValueError("must hold whole numbers from 0 to 255")
    return array.astype(np.uint8, copy=False)
