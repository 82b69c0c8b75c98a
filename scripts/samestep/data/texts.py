"""Text as a data set: its distinct bytes are the vocabulary, and a sample is a window of them."""

import hashlib
import math
from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from samestep import limits
from samestep.data.datasets import Dataset
from samestep.data.files import Arrays
from samestep.errors import UserError
from samestep.files import digest
from samestep.schema import read_text

SHAKESPEARE_SHA256 = "86c4e6aa9db7c042ec79f339dcb96d42b0075e16b8fc2e86bf0ca57e2dc565ed"
_SHAKESPEARE = (SHAKESPEARE_SHA256, 1_115_394, 65)  # its length and its distinct bytes
_ENOUGH = 1024  # windows; those of a shorter text overlap
_MOST_TESTED = 2**17  # tokens, or else twice enough windows; those of a longer text leave gaps


def read_bytes(path: Path) -> bytes:
    """The text in UTF-8 with plain line ends, however it was saved."""
    text = read_text(path, limits.TEXT_BYTES)
    if "\0" in text:
        raise UserError(f"{path} holds null bytes, so it is not UTF-8 text; save it as UTF-8")
    return text.replace("\r\n", "\n").replace("\r", "\n").encode()


def _starts(length: int, context: int) -> tuple[range, range]:
    """Gives where the training windows start, and the test windows in the last tenth. One more byte follows each."""
    cut = length - length // 10
    train, test = (
        range(low, high - context, max(1, min(context, (high - low - context) // _ENOUGH)))
        for low, high in ((0, cut), (cut, length))
    )
    most = max(2 * _ENOUGH, _MOST_TESTED // context)
    return train, test[:: max(1, math.ceil(len(test) / most))]


def windows(text: bytes, context: int) -> Arrays:
    """The windows' tokens in place of images, and the tokens that follow in place of labels."""
    tokens = np.searchsorted(sorted(set(text)), np.arange(256)).astype(np.uint8)[np.frombuffer(text, np.uint8)]
    every = sliding_window_view(tokens, context + 1)
    train, test = (every[x.start : x.stop : x.step] for x in _starts(len(text), context))
    return Arrays(train[:, :-1], train[:, 1:], test[:, :-1], test[:, 1:])


def describe_text(text: bytes | None, context: int, path: Path | None = None) -> Dataset:
    """Describes a text, or tiny Shakespeare if there is none."""
    facts = _SHAKESPEARE if text is None else (hashlib.sha256(text).hexdigest(), len(text), len(set(text)))
    (content, length, distinct), origin = facts, path or "tiny Shakespeare"
    train, test = _starts(length, context)
    if not test:
        raise UserError(
            f"{origin} is too short for a context of {context}: it has {length:,} bytes, and needs "
            f"{10 * (context + 1):,}, so that its last tenth holds one window"
        )
    if distinct < 2:
        raise UserError(f"{origin} repeats one character, so there is nothing to learn")
    return Dataset(
        name="tinyshakespeare" if content == SHAKESPEARE_SHA256 else f"text-{content[:8]}",
        digest=digest(content, context, len(test)) if test.step > context else digest(content, context),
        shape=(context,),
        classes=distinct,
        train_count=len(train),
        test_count=len(test),
        files=(path.absolute(),) if path else (),
    )


def identify_text(path: Path | None, context: int) -> Dataset:
    return describe_text(read_bytes(path) if path else None, context, path)
