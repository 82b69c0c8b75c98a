"""Data for networks that bring their own shape: random samples or tokens, or the text in a checkpoint's own tokens."""

import math
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from samestep import limits
from samestep.data.datasets import Dataset
from samestep.data.texts import identify_text
from samestep.errors import UserError
from samestep.files import digest
from samestep.network.networks import Checkpoint, Network

NAME = "made-up"
_USUAL_COUNT, _USUAL_VALUES = 256, 2**23  # there are fewer samples if they are large
_BYTES_A_TOKEN = 16  # more than any tokenizer takes on average

Samples = tuple[NDArray[np.float32], NDArray[np.int32]]


def describe_made_up(network: Network, batch: int, text: Path | None, tokenizer: Checkpoint | None) -> Dataset:
    first = network.layers[0]
    size = math.prod(first.input)
    count = max(2 * batch, min(_USUAL_COUNT, _USUAL_VALUES // size))
    if count * size > limits.ARRAY_BYTES.most:
        raise UserError(f"network {network.name}: two batches of its input are past the limit of {limits.ARRAY_BYTES}")
    classes, vocabulary = network.layers[-1].output[-1], getattr(first, "vocabulary", 0)
    source = identify_text(text, 1) if tokenizer else None
    return Dataset(
        name=source.name if source else NAME,
        digest=digest(
            first.input, count, classes, vocabulary, source and source.digest, tokenizer and tokenizer.digest
        ),
        shape=first.input,
        classes=classes,
        train_count=count,
        test_count=count,
        files=source.files if source else (),
        scored=False,
        vocabulary=vocabulary,
        tokenizer=tokenizer,
    )


def _as_samples(windows: NDArray[np.int64], dataset: Dataset) -> Samples:
    """A network with no head has fewer outputs than there are tokens, so its labels wrap around."""
    return windows[:, :-1].astype(np.float32), (windows[:, 1:] % dataset.classes).astype(np.int32)


def random_samples(dataset: Dataset) -> Samples:
    random, count = np.random.RandomState(0), dataset.train_count
    if dataset.is_text:
        return _as_samples(random.randint(dataset.vocabulary, size=(count, dataset.shape[0] + 1)), dataset)
    samples = random.standard_normal((count, *dataset.shape)).astype(np.float32)
    return samples, random.randint(dataset.classes, size=count).astype(np.int32)


def tokenised_samples(dataset: Dataset, text: bytes, tokenizer_file: Path) -> Samples:
    """Gives windows that are spread evenly over the start of the text."""
    from tokenizers import Tokenizer

    count, length = dataset.train_count, dataset.shape[0] + 1
    try:
        tokenizer = Tokenizer.from_file(str(tokenizer_file)).compile()
    except Exception as error:  # the library has no narrower one
        raise UserError(f"the checkpoint's {tokenizer_file.name} cannot be read: {error}") from None
    start = text[: _BYTES_A_TOKEN * count * length].decode(errors="ignore")
    tokens = np.array(tokenizer.encode(start, add_special_tokens=False, padding=None, truncation=None).ids, np.int64)
    if len(tokens) < length:
        raise UserError(f"the text has {len(tokens)} of this checkpoint's tokens, and a window needs {length}")
    if tokens.max() >= dataset.vocabulary:
        raise UserError(f"the checkpoint's tokenizer gives token {tokens.max()}, which its embedding lacks")
    starts = np.linspace(0, len(tokens) - length, count).astype(int)
    return _as_samples(tokens[starts[:, None] + np.arange(length)], dataset)
