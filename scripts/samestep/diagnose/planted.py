"""The reference with a fault planted in it."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from samestep.network import layers
from samestep.network.layers import Layer, Tensor
from samestep.network.networks import Network
from samestep.network.rewriting import with_layers
from samestep.reference import model, parity, passes, rounding, updates
from samestep.reference.arithmetic import EXACT, Arithmetic, Array, Weights
from samestep.reference.attention import Attention
from samestep.reference.model import PASSES, Pass
from samestep.reference.passes import Own, Passed
from samestep.reference.scores import Trial
from samestep.reference.updates import State, Update


@dataclass(frozen=True)
class Planted:
    network: Network
    update: Update
    passes: Mapping[str, Pass] = field(default_factory=dict)  # in place of the right ones
    arithmetic: Arithmetic = EXACT
    pixels: Callable[[Array], Array] = np.asarray
    taken: Callable[[Array], Array] = np.asarray  # what it uses of a request's batches
    frozen: tuple[int, ...] = ()  # the places of tensors that it never changes
    forgets: bool = False  # the optimiser's state, between requests
    remembers: bool = False  # the optimiser's state, across `load`

    def infer(self, trial: Trial) -> Weights:
        images, passes = self.pixels(trial.samples.images), PASSES | dict(self.passes)
        return parity.outputs(self.network, trial.weights, images, self.arithmetic, passes)

    def train(self, trials: Sequence[tuple[Trial, list[int]]]) -> Weights:
        """Gives the weights after the last of one process's trials. Each comes with its cuts into requests."""
        states = None
        for trial, cuts in trials if self.remembers else trials[-1:]:
            start, (images, labels) = trial.weights, trial.samples
            trainer = model.Trainer(self.network, start, self.arithmetic, self.update, PASSES | dict(self.passes))
            states = trainer.states = states or trainer.states
            for batches in np.split(trial.own_batches, cuts):
                if self.forgets:
                    trainer.states = list(map(self.update.start, trainer.weights))
                for batch in self.taken(batches):
                    trainer.step(self.pixels(images[batch]), labels[batch])
                    for at in self.frozen:
                        trainer.weights[at][...] = start[at]
        return trainer.weights

    def with_layers(self, change: Callable[[Layer], Iterable[Layer]]) -> "Planted":
        return replace(self, network=with_layers(self.network, change))


@dataclass(frozen=True)
class OtherSgd(updates.Sgd):
    nesterov: bool = False
    dampening: float = 0  # from the second step on, as in PyTorch

    def apply(self, tensor: Tensor, weight: Array, gradient: Array, state: State) -> None:
        state.first = self.momentum * state.first + (1 - self.dampening * (state.steps > 1)) * gradient
        weight -= self.rate * (gradient + self.momentum * state.first if self.nesterov else state.first)


@dataclass(frozen=True)
class OtherAdam(updates.AdamW):
    corrected: bool = True
    coupled: bool = False
    decays_all: bool = False

    def apply(self, tensor: Tensor, weight: Array, gradient: Array, state: State) -> None:
        decay = self.decay * (tensor.decays or self.decays_all)
        gradient = gradient + self.coupled * decay * weight
        weight *= 1 - (not self.coupled) * self.rate * decay
        super().apply(tensor._replace(shape=()), weight, gradient, state)

    def corrections(self, steps: int) -> list[float]:
        return super().corrections(steps) if self.corrected else [1, 1]


def sigmoid_gelu(x: Array, *_: object) -> Passed:
    gate = (1 + np.tanh(1.702 * x / 2)) / 2
    return x * gate, lambda dy: dy * gate * (1 + 1.702 * x * (1 - gate))


def flatten_channels_last(x: Array, layer: layers.Plain, _: Own) -> Passed:
    moved = x.transpose(1, 2, 0, 3)
    return moved.reshape(*layer.output, -1), lambda dy: dy.reshape(moved.shape).transpose(2, 0, 1, 3)


def flipped_conv(x: Array, layer: layers.Conv, own: Own) -> Passed:
    own.weights["weight"] = own.weights["weight"][..., ::-1, ::-1]
    y, backward = passes.conv(x, layer, own)

    def flipped_back(dy: Array) -> Array:
        dx = backward(dy)
        own.found["weight"] = own.found["weight"][..., ::-1, ::-1]
        return dx

    return y, flipped_back


def maxpool_to_every_tie(x: Array, layer: layers.Pool, own: Own, times_their_share: bool = False) -> Passed:
    y, _ = passes.maxpool(x, layer, own)
    ties = [y - tap < 1e-12 for tap in passes.pool_windows(x, layer)]
    factor = np.mean(ties, axis=0) if times_their_share else 1

    return y, lambda dy: passes.spread((dy * factor * tied for tied in ties), x, layer)


def biased_running_variance(x: Array, layer: layers.BatchNorm, own: Own) -> Passed:
    passed, rows = passes.batchnorm(x, layer, own), x.reshape(len(x), -1)
    own.found["running_var"] -= layer.momentum * rows.var(axis=1) / (own.copies * rows.shape[1] - 1)
    return passed


def with_rounded_weights(narrow: Callable[[Array], Array]) -> dict[str, Pass]:
    def rounded(x: Array, layer: Any, own: Own) -> Passed:
        own.weights |= {name: narrow(weight).astype(weight.dtype) for name, weight in own.weights.items()}
        return PASSES[layer.type](x, layer, own)

    return dict.fromkeys(PASSES, rounded)


class Unscaled(Attention):
    def scale(self, layer: layers.Attention) -> float:
        return 1


class TiledKeyHeads(Attention):
    def key_head_of(self, layer: layers.Attention) -> Array:
        return np.arange(layer.heads) % layer.key_heads


class InterleavedRotary(Attention):
    def rotated(self, x: Array, layer: layers.Attention, direction: int = 1) -> Array:
        halves = np.arange(layer.head_width).reshape(-1, 2).T.ravel()
        return super().rotated(x[..., halves], layer, direction)[..., np.argsort(halves)]


@dataclass
class ShiftedPositions(Attention):
    """The steps after the prompt are given the wrong positions."""

    prompt: int
    shift: int

    def positions(self, count: int) -> Array:
        return np.arange(count) + self.shift * (np.arange(count) >= self.prompt)

    def embedding(self, x: Array, layer: layers.Embedding, own: Own) -> Passed:
        if layer.positions:
            own.weights["position"] = own.weights["position"].take(self.positions(len(x)), axis=0, mode="clip")
        return passes.embedding(x, layer, own)


@dataclass
class HalfCache(Attention):
    """Keys and values are rounded to fp16, for the queries from the place `first` on."""

    first: int

    def mixed(self, query: Array, key: Array, value: Array, layer: layers.Attention, own: Own) -> tuple[Array, Array]:
        mixed, shares = super().mixed(query, key, value, layer, own)
        rounded, _ = super().mixed(query, rounding.fp16(key), rounding.fp16(value), layer, own)
        mixed[:, :, self.first :] = rounded[:, :, self.first :]
        return mixed, shares
