"""The reference: a whole network in plain NumPy, in float64 unless told otherwise."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import numpy as np
from threadpoolctl import threadpool_limits

from samestep.network.layers import Layer, Residual
from samestep.network.networks import Network
from samestep.reference.arithmetic import EXACT as EXACT
from samestep.reference.arithmetic import Arithmetic as Arithmetic
from samestep.reference.arithmetic import Array as Array
from samestep.reference.arithmetic import Weights as Weights
from samestep.reference.passes import PASSES, Backward, Own, Pass, Passed, taps
from samestep.reference.updates import Update, update_of

T = TypeVar("T")

# The products are small, and idle BLAS threads would spin on a runner's time.
threadpool_limits(1)

_TIE = 1e-12  # values this close are one value that BLAS summed in two orders
_CHUNK = 2**22  # values of all layers together, for samples that are scored at once


def in_parallel(work: Callable[[Any], T], items: Iterable[object]) -> list[T]:
    """Maps over a few threads, with overflow left for the caller to find."""
    with ThreadPoolExecutor(min(3, os.cpu_count() or 1)) as pool:
        return list(pool.map(lambda item: np.errstate(all="ignore")(work)(item), items))


class _Tape:
    """One pass through a network, which hands each layer its weights in turn."""

    def __init__(
        self, weights: Sequence[Array], arithmetic: Arithmetic, training: bool, passes: Mapping[str, Pass] = PASSES
    ) -> None:
        self._weights, self._arithmetic, self._training, self._passes = iter(weights), arithmetic, training, passes
        self.owns: list[Own] = []  # of the layers that have weights

    def run(self, network: Network, images: Array) -> Passed:
        return self._through(network.layers, np.ascontiguousarray(np.moveaxis(images, 0, -1), self._arithmetic.dtype))

    def _through(self, layers: Iterable[Layer], x: Array) -> Passed:
        backwards: list[Backward] = []
        for layer in layers:
            x, backward = self._residual(x, layer) if isinstance(layer, Residual) else self._single(x, layer)
            backwards += [backward] if self.owns and self._training else []

        def all_backward(dy: Array) -> Array | None:
            for backward in reversed(backwards):
                dy = backward(dy)
            return dy

        return x, all_backward

    def _single(self, x: Array, layer: Layer) -> Passed:
        weights: dict[str, Array] = {
            x.name: np.asarray(next(self._weights), self._arithmetic.dtype) for x in layer.tensors
        }
        own = Own(weights, self._arithmetic, self._training, deeper=bool(self.owns))
        self.owns += [own] if weights else []
        return self._passes[layer.type](x, layer, own)

    def _residual(self, x: Array, layer: Residual) -> Passed:
        deeper = bool(self.owns)
        (body, body_backward), (shortcut, shortcut_backward) = (
            self._through(p, x) for p in (layer.body, layer.shortcut)
        )

        def backward(dy: Array) -> Array | None:
            parts = body_backward(dy), shortcut_backward(dy)
            return parts[0] + parts[1] if deeper else None

        return body + shortcut, backward


def logits(
    network: Network,
    weights: Sequence[Array],
    images: Array,
    arithmetic: Arithmetic = EXACT,
    passes: Mapping[str, Pass] = PASSES,
) -> Array:
    """The network's outputs as `infer` gives them, with the samples on the first axis."""
    size = max(1, min(128, _CHUNK // network.scratch))
    chunks = (images[start : start + size] for start in range(0, len(images), size))
    parts = in_parallel(lambda chunk: _Tape(weights, arithmetic, False, passes).run(network, chunk)[0].T, chunks)
    return np.concatenate(parts).reshape(len(images), *network.layers[-1].output)


def loss_and_gradients(
    network: Network,
    weights: Sequence[Array],
    images: Array,
    labels: Array,
    arithmetic: Arithmetic = EXACT,
    passes: Mapping[str, Pass] = PASSES,
) -> tuple[float, Weights]:
    """The batch's loss, and each tensor's gradient. A running statistic has its next value in place of one."""
    tape = _Tape(weights, arithmetic, True, passes)
    output, backward = tape.run(network, images)
    shifted = output - output.max(axis=0)
    log_p = shifted - np.log(np.exp(shifted).sum(axis=0))
    correct = (labels.ravel(), np.arange(labels.size))
    dy = np.exp(log_p)
    dy[correct] -= 1
    backward(dy / labels.size)
    return -float(log_p[correct].mean()), [own.found[name] for own in tape.owns for name in own.weights]


def margins(network: Network, weights: Sequence[Array], images: Array) -> Array:
    """Each sample's distance from the nearest ReLU or pooling switch. Exact ties are harmless, and do not count."""
    nearest = np.full(len(images), np.inf)

    def watched(x: Array, layer: Any, own: Own) -> Passed:
        y, backward = PASSES[layer.type](x, layer, own)
        gaps = [np.abs(x)] if layer.type == "relu" else (y - tap for tap in taps(x, layer))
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
