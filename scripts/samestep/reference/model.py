"""The reference: a whole network in plain NumPy, in float64 unless told otherwise."""

import math
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from typing import Any, TypeVar

import numpy as np
from threadpoolctl import threadpool_limits

from samestep.network.layers import Branches, Layer
from samestep.network.networks import Network
from samestep.reference import passes
from samestep.reference.arithmetic import EXACT as EXACT
from samestep.reference.arithmetic import Arithmetic as Arithmetic
from samestep.reference.arithmetic import Array as Array
from samestep.reference.arithmetic import Weights as Weights
from samestep.reference.attention import Attention
from samestep.reference.passes import Backward, Own, Passed
from samestep.reference.updates import Update, update_of

T = TypeVar("T")

Pass = Callable[[Array, Any, Own], Passed]
_SINGLE_LAYERS = (
    *("dense", "conv", "maxpool", "avgpool", "upsample", "relu", "tanh", "gelu", "gelu-tanh", "silu", "flatten"),
    *("layernorm", "rmsnorm", "batchnorm", "embedding", "unembedding"),
)
PASSES: dict[str, Pass] = {kind: getattr(passes, kind.replace("-", "_")) for kind in _SINGLE_LAYERS}
PASSES["attention"] = Attention()

# Most products are small, and idle BLAS threads would spin on a runner's time.
threadpool_limits(1)

_TIE = 1e-12  # values this close are one value that BLAS summed in two orders
_CHUNK = 2**22  # values of all layers together, for samples that are scored at once


def in_parallel(work: Callable[[Any], T], items: Iterable[object]) -> list[T]:
    """Maps over a few threads, with overflow left for the caller to find."""
    with ThreadPoolExecutor(min(3, os.cpu_count() or 1)) as pool:
        return list(pool.map(lambda item: np.errstate(all="ignore")(work)(item), items))


def all_threads() -> AbstractContextManager[object]:
    """Lets the BLAS use every CPU, for a large network whose answers are worked out while no runner is being timed."""
    return threadpool_limits(os.cpu_count())


class _Tape:
    """One pass through a network, which hands each layer its weights in turn."""

    def __init__(
        self, weights: Sequence[Array], arithmetic: Arithmetic, training: bool, passes: Mapping[str, Pass] = PASSES
    ) -> None:
        self._weights, self._arithmetic, self._training, self._passes = iter(weights), arithmetic, training, passes
        self._copies = 1
        self.owns: list[Own] = []  # of the layers that have weights; of the first alone, unless it trains

    def run(self, network: Network, images: Array, copies: int = 1) -> Passed:
        """`copies` says how often each of these samples stands in the batch."""
        self._copies = copies
        return self._through(network.layers, np.ascontiguousarray(np.moveaxis(images, 0, -1), self._arithmetic.dtype))

    def _through(self, layers: Iterable[Layer], x: Array) -> Passed:
        backwards: list[Backward] = []
        for layer in layers:
            x, backward = self._branches(x, layer) if isinstance(layer, Branches) else self._single(x, layer)
            backwards += [backward] if self.owns and self._training else []

        def all_backward(dy: Array) -> Array | None:
            for backward in reversed(backwards):
                dy = backward(dy)
            return dy

        return x, all_backward

    def _single(self, x: Array, layer: Layer) -> Passed:
        if layer.type == "unembedding":
            return self._passes[layer.type](x, layer, self.owns[0])
        weights: dict[str, Array] = {
            x.name: np.asarray(next(self._weights), self._arithmetic.dtype) for x in layer.tensors
        }
        own = Own(weights, self._arithmetic, self._training, deeper=bool(self.owns), copies=self._copies)
        if weights and (self._training or not self.owns):
            self.owns.append(own)
        return self._passes[layer.type](x, layer, own)

    def _branches(self, x: Array, layer: Branches) -> Passed:
        deeper = bool(self.owns)
        (body, body_backward), (shortcut, shortcut_backward) = (
            self._through(p, x) for p in (layer.body, layer.shortcut)
        )

        def backward(dy: Array) -> Array | None:
            d_body, d_shortcut = dy, dy
            if layer.type == "gated":
                d_body, d_shortcut = dy * shortcut, dy * body
            elif layer.type == "concat":
                d_body, d_shortcut = np.split(dy, [len(body)])
            parts = body_backward(d_body), shortcut_backward(d_shortcut)
            return parts[0] + parts[1] if deeper else None

        if layer.type == "concat":
            return np.concatenate([body, shortcut]), backward
        return self._arithmetic.results(body * shortcut) if layer.type == "gated" else body + shortcut, backward


def copies_in(*arrays: Array) -> int:
    """Gives how often each sample stands in a row. Such a batch has the same gradients as one copy of each."""
    count = len(arrays[0])
    changes = (at for at in range(1, count) if not all(np.array_equal(x[at], x[at - 1]) for x in arrays))
    for at in changes:
        if (count := math.gcd(count, at)) == 1:
            break
    return count


def logits(
    network: Network,
    weights: Sequence[Array],
    images: Array,
    arithmetic: Arithmetic = EXACT,
    passes: Mapping[str, Pass] = PASSES,
) -> Array:
    """The network's outputs as `infer` gives them, with the samples on the first axis."""
    size, copies = max(1, min(128, _CHUNK // network.scratch)), copies_in(images)
    images = images[::copies]
    chunks = (images[start : start + size] for start in range(0, len(images), size))
    parts = in_parallel(lambda chunk: _Tape(weights, arithmetic, False, passes).run(network, chunk)[0].T, chunks)
    return np.concatenate(parts).reshape(len(images), *network.layers[-1].output).repeat(copies, axis=0)


def loss_and_gradients(
    network: Network,
    weights: Sequence[Array],
    images: Array,
    labels: Array,
    arithmetic: Arithmetic = EXACT,
    passes: Mapping[str, Pass] = PASSES,
) -> tuple[float, Weights]:
    """The batch's loss, and each tensor's gradient. A running statistic has its next value in place of one."""
    tape, copies = _Tape(weights, arithmetic, True, passes), copies_in(images, labels)
    output, backward = tape.run(network, images[::copies], copies)
    labels = labels[::copies].ravel()
    correct = (labels, np.arange(labels.size))
    shifted = output - output.max(axis=0)
    dy = np.exp(shifted)
    totals = dy.sum(axis=0)
    loss = float((np.log(totals) - shifted[correct]).mean())
    dy /= totals
    dy[correct] -= 1
    dy /= labels.size
    backward(dy)
    return loss, [own.found[name] for own in tape.owns for name in own.weights]


def margins(network: Network, weights: Sequence[Array], images: Array) -> Array:
    """Each sample's distance from the nearest ReLU or pooling switch. Exact ties are harmless, and do not count."""
    nearest = np.full(len(images), np.inf)

    def watched(x: Array, layer: Any, own: Own) -> Passed:
        y, backward = PASSES[layer.type](x, layer, own)
        gaps = [np.abs(x)] if layer.type == "relu" else (y - tap for tap in passes.pool_windows(x, layer))
        for gap in gaps:
            by_place = np.where(gap > _TIE, gap, np.inf).reshape(-1, x.shape[-1]).min(axis=0)
            np.minimum(nearest, by_place.reshape(len(images), -1).min(axis=1), out=nearest)
        return y, backward

    if network.kinds & {"relu", "maxpool"}:
        _Tape(weights, EXACT, True, PASSES | {"relu": watched, "maxpool": watched}).run(network, images)
    return nearest


class Trainer:
    """Trains with the network's optimiser. Another `update`, or other `passes`, plant a fault."""

    def __init__(
        self,
        network: Network,
        weights: Iterable[Array],
        arithmetic: Arithmetic = EXACT,
        update: Update | None = None,
        passes: Mapping[str, Pass] = PASSES,
    ) -> None:
        self.network, self.arithmetic = network, arithmetic
        self._update, self._passes, self._tensors = update or update_of(network), passes, network.tensors.values()
        self.weights: Weights = [np.array(weight, arithmetic.dtype) for weight in weights]
        self.states = [self._update.start(weight) for weight in self.weights]

    def step(self, images: Array, labels: Array) -> None:
        _, found = loss_and_gradients(self.network, self.weights, images, labels, self.arithmetic, self._passes)
        for tensor, weight, state, gradient in zip(self._tensors, self.weights, self.states, found, strict=True):
            if tensor.trained:
                state.steps += 1
                self._update.apply(tensor, weight, gradient, state)
            else:
                weight[...] = gradient

    def run(self, images: Array, labels: Array, batches: Array) -> Weights:
        for batch in batches:
            self.step(images[batch], labels[batch])
        return self.weights
