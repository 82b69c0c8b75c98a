"""The data set in the user cache, in the layout that runners read."""

import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from samestep.checkpoints.files import TOKENIZER, fetch
from samestep.checkpoints.reading import refusals_of
from samestep.data.datasets import Dataset, describe
from samestep.data.files import Arrays, read_arrays
from samestep.data.made_up import random_samples, tokenised_samples
from samestep.data.texts import describe_text, read_bytes, windows
from samestep.errors import CellError
from samestep.prepare import cache
from samestep.prepare.download import download_mnist, download_shakespeare


@dataclass(frozen=True)
class Split:
    """The training or the test part of a data set."""

    images_path: Path
    labels_path: Path
    shape: tuple[int, ...]

    @property
    def images(self) -> NDArray[np.float32]:
        return np.asarray(np.memmap(self.images_path, "<f4", "r")).reshape(-1, *self.shape)

    @property
    def labels(self) -> NDArray[np.int32]:
        return np.fromfile(self.labels_path, "<i4").reshape(-1, *self._label_shape)

    @property
    def _label_shape(self) -> tuple[int, ...]:
        """An image has one label, and a window of text one for each place."""
        return self.shape if len(self.shape) == 1 else ()

    @property
    def count(self) -> int:
        return self.labels_path.stat().st_size // (4 * math.prod(self._label_shape))


def write_raw(path: Path, array: NDArray[np.generic]) -> None:
    """Writes an array's bytes. NumPy's `tofile` would not say that the disk is full."""
    path.unlink(missing_ok=True)  # ext4 flushes a file that is overwritten, and would do so during a timed request
    path.write_bytes(np.ascontiguousarray(array).data)


def split_in(folder: Path, name: str, shape: tuple[int, ...]) -> Split:
    return Split(folder / f"{name}-images.f32", folder / f"{name}-labels.i32", shape)


def write_split(folder: Path, images: NDArray[np.float32], labels: NDArray[np.int32]) -> Split:
    split = split_in(folder, "data", images.shape[1:])
    write_raw(split.images_path, images.astype("<f4"))
    write_raw(split.labels_path, labels.astype("<i4"))
    return split


def _read(dataset: Dataset, log: Path) -> tuple[Arrays, Dataset]:
    """The arrays, and what they turn out to be."""
    if not dataset.is_text:
        arrays = read_arrays(dataset.files) if dataset.files else download_mnist(log)
        return arrays, describe(arrays)
    text, (context,) = _text(dataset), dataset.shape
    found = describe_text(text, context)
    return windows(text, context), found


def _text(dataset: Dataset) -> bytes:
    return read_bytes(dataset.files[0]) if dataset.files else download_shakespeare()


def _ensure_made_up(dataset: Dataset) -> Split:
    def fill(folder: Path) -> None:
        if not (checkpoint := dataset.tokenizer):
            write_split(folder, *random_samples(dataset))
            return
        with refusals_of(checkpoint.origin):
            tokenizer = fetch(checkpoint, TOKENIZER) / TOKENIZER
        write_split(folder, *tokenised_samples(dataset, _text(dataset), tokenizer))

    return split_in(cache.ensure(cache.entry("data", f"{dataset.name}-{dataset.digest}"), fill), "data", dataset.shape)


def ensure_data(dataset: Dataset, log: Path) -> tuple[Split, Split]:
    """The training and test splits."""
    if not dataset.scored:
        return (split := _ensure_made_up(dataset)), split
    folder = cache.entry("data", f"{dataset.name}-{dataset.digest}")
    train, test = (split_in(folder, name, dataset.shape) for name in ("train", "test"))

    def fill(_: Path) -> None:
        arrays, found = _read(dataset, log)
        if found.digest != dataset.digest:
            raise CellError("failed", "the data files changed during the run; run again")
        for split, images, labels in ((train, *arrays[:2]), (test, *arrays[2:])):
            write_raw(split.images_path, np.divide(images, 1 if dataset.is_text else 255, dtype=np.float32))
            write_raw(split.labels_path, labels.astype("<i4"))

    def lacking(_: Path) -> list[str]:
        files = (path for split in (train, test) for path in (split.images_path, split.labels_path))
        return [path.name for path in files if not path.is_file()]

    cache.ensure(folder, fill, lacking)
    return train, test
