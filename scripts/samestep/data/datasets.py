"""Identifies a data set by its content."""

import contextlib
import hashlib
import struct
from pathlib import Path

from samestep import paths
from samestep.data.arrays import image_shape
from samestep.data.files import Arrays, find_files, read_arrays
from samestep.files import digest, write_atomically
from samestep.network.networks import Checkpoint
from samestep.schema import Frozen

_READING = 2  # raise this when the same files are to be read in another way


class Dataset(Frozen):
    name: str
    digest: str
    shape: tuple[int, ...]
    classes: int
    train_count: int
    test_count: int
    files: tuple[Path, ...] = ()  # none: MNIST or tiny Shakespeare, from the cache or by download
    scored: bool = True  # false: it is only there to be computed on, so nothing trains to the end or has an accuracy
    vocabulary: int = 0  # of text that is not scored
    tokenizer: Checkpoint | None = None  # whose tokens that text is in; without one, they are random

    @property
    def is_text(self) -> bool:
        return len(self.shape) == 1


# SHA-256 of the uncompressed IDX files, since sources gzip them differently.
_MNIST_HASHES = [
    "ba891046e6505d7aadcbbe25680a0738ad16aec93bde7f9b65e87a2fc25776db",
    "65a50cbbf4e906d70832878ad85ccda5333a97f0f4c3dd2ef09a8a9eef7101c5",
    "0fa7898d509279e482958e8ce81c8e77db3f2f8254e26661ceb7762c4d494ce7",
    "ff7bcfd416de33731a308c3f266cc351222c34898ecbeaf847f06e48f7ec33f2",
]
MNIST = Dataset(
    name="mnist", digest=digest(_MNIST_HASHES), shape=(1, 28, 28), classes=10, train_count=60000, test_count=10000
)


def describe(arrays: Arrays) -> Dataset:
    headers = [struct.pack(f">4B{array.ndim}I", 0, 0, 8, array.ndim, *array.shape) for array in arrays]
    content = digest(
        [hashlib.sha256(h + array.tobytes()).hexdigest() for h, array in zip(headers, arrays, strict=True)]
    )
    return Dataset(
        name="mnist" if content == MNIST.digest else f"other-{content[:8]}",
        digest=content,
        shape=image_shape(arrays.train_images),
        classes=int(max(arrays.train_labels.max(), arrays.test_labels.max())) + 1,
        train_count=len(arrays.train_images),
        test_count=len(arrays.test_images),
    )


def identify(folder: Path | None) -> Dataset:
    """Reads the files once, and again whenever one of them has been touched."""
    if folder is None:
        return MNIST
    files = tuple(path.absolute() for path in find_files(folder))
    stats = [(str(path), path.stat().st_size, path.stat().st_mtime_ns, path.stat().st_ctime_ns) for path in files]
    memo = paths.cache() / "data" / "seen" / f"{digest(_READING, stats)}.json"
    with contextlib.suppress(OSError, ValueError):
        return Dataset.model_validate_json(memo.read_bytes())
    dataset = describe(read_arrays(files)).model_copy(update={"files": files})
    with contextlib.suppress(OSError):  # it only saves time
        write_atomically(memo, dataset.model_dump_json())
    return dataset
