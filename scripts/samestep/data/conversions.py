"""Names the forms of data that samestep does not read, each with the line of Python that converts it."""

import fnmatch
import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple


class Form(NamedTuple):
    patterns: tuple[str, ...]  # of its files' names
    what: str
    load: str = ""  # Python that defines `load(split)`, which gives the images and the labels
    folders_up: int = 0  # from its files to the folder in which that Python runs


_FORMS = (
    Form(
        ("data_batch_?.bin", "test_batch.bin"),
        "a binary batch of CIFAR-10",
        "rows = lambda split: np.concatenate([np.fromfile(f, 'u1') for f in sorted(glob("
        "'data_batch_?.bin' if split == 'train' else 'test_batch.bin'))]).reshape(-1, 3073); "
        "load = lambda split: (rows(split)[:, 1:].reshape(-1, 3, 32, 32), rows(split)[:, 0])",
    ),
    Form(
        ("data_batch_?", "test_batch"),
        "a pickled batch of CIFAR-10, and a pickle can run any code, so convert only a copy that you trust",
        "import pickle; part = lambda split, key: np.concatenate([pickle.load(open(f, 'rb'), encoding='latin1')[key] "
        "for f in sorted(glob('data_batch_?' if split == 'train' else 'test_batch'))]); "
        "load = lambda split: (part(split, 'data').reshape(-1, 3, 32, 32), part(split, 'labels'))",
    ),
    Form(
        ("*train*.csv", "*test*.csv"),
        "a table. This line takes one CSV file of each split, with the label first, and skips a heading",
        "table = lambda split: np.genfromtxt(glob(f'*{split}*.csv')[0], delimiter=',', dtype='f4'); "
        "rows = lambda split: (a := table(split))[np.isfinite(a[:, 1])]; "
        "load = lambda split: ((a := rows(split))[:, 1:], a[:, 0])",
    ),
    Form(
        ("*.png", "*.jpg", "*.jpeg", "*.bmp"),
        "an image. This line takes images of one size, laid out as train/CLASS/NAME and test/CLASS/NAME",
        "from PIL import Image; files = lambda split: sorted(glob(split + '*/*/*.*')); "
        "load = lambda split: (np.stack([Image.open(f) for f in files(split)]), "
        "np.unique([f.split('/')[1] for f in files(split)], return_inverse=True)[1])",
        folders_up=2,
    ),
    Form(("*.pkl", "*.pkl.gz", "*.pickle", "*.pt", "*.pth"), "a pickle, which can run any code"),
    Form(("*.csv", "*.tsv", "*.parquet", "*.arrow", "*.h5", "*.hdf5", "*.mat", "*.tfrecord*"), "in another format"),
)
_ARCHIVES = ("*.zip", "*.tar", "*.tar.*", "*.tgz", "*.7z", "*.rar")
_SAVE = "np.savez('data.npz', x_train=a, y_train=b, x_test=c, y_test=d)"


def _first(files: Sequence[Path], patterns: tuple[str, ...]) -> Path | None:
    return next((x for x in files if any(fnmatch.fnmatch(x.name.lower(), pattern) for pattern in patterns)), None)


def advice_for(files: Sequence[Path]) -> str:
    """Says what these files are and how to convert them, or nothing if they are of no known form."""
    for form in _FORMS:
        if not (path := _first(files, form.patterns)):
            continue
        cause = f"samestep cannot read {path}, which is {form.what}."
        if not form.load:
            return f"{cause} Load its images and labels yourself, and save them with {_SAVE}"
        code = f"import numpy as np; from glob import glob; {form.load}; a, b, c, d = *load('train'), *load('test')"
        folder = path.absolute().joinpath(*[".."] * (1 + form.folders_up))
        return f'{cause} In {os.path.normpath(folder)}, run: python -c "{code}; {_SAVE}"'
    archive = _first(files, _ARCHIVES)
    return f"{archive} is an archive; unpack it" if archive else ""
