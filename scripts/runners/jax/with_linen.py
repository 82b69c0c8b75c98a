"""Flax Linen: a compact module and a `TrainState`."""

from collections.abc import Sequence
from typing import Any

import flax
import jax
import jax.numpy as jnp
from base import Data, JaxRunner
from flax import linen as nn
from flax.training import train_state
from flax.traverse_util import flatten_dict, path_aware_map
from jax import Array
from network import cross_entropy, weightless
from wrappers import biased_variances, flax_path, optimizer

from samestep_kit import Layer, Setup, serve, walk
from samestep_layout import flatten_transposes


def name_of(layer: Layer) -> str:
    return f"layer{layer.tensors[0].index}"


class Embedding(nn.Module):
    layer: Layer
    dtype: Any

    @nn.compact
    def __call__(self, tokens: Array) -> Array:
        token, position = (nn.Embed(*slot.shape, dtype=self.dtype, name=slot.name) for slot in self.layer.tensors)
        return token(tokens) + position(jnp.arange(tokens.shape[1]))


class Network(nn.Module):
    layers: tuple[Layer, ...]
    dtype: Any
    training: bool

    @nn.compact
    def __call__(self, x: Array) -> Array:
        return self.through(self.layers, x)

    def through(self, layers: Sequence[Layer], x: Array) -> Array:
        for layer in layers:
            common: dict[str, Any] = {"dtype": self.dtype, "name": name_of(layer)} if layer.tensors else {}
            match layer.type:
                case "dense":
                    x = nn.Dense(layer.output[-1], layer.bias, **common)(x)
                case "conv":
                    window = (layer.kernel,) * 2, layer.stride, layer.padding
                    x = nn.Conv(layer.output[0], *window, use_bias=layer.bias, **common)(x)
                case "maxpool" | "avgpool" if layer.kernel:
                    pool = nn.max_pool if layer.type == "maxpool" else nn.avg_pool
                    x = pool(x, (layer.kernel,) * 2, (layer.stride,) * 2)
                case "batchnorm":
                    x = nn.BatchNorm(not self.training, momentum=1 - layer.momentum, epsilon=layer.epsilon, **common)(x)
                case "layernorm":
                    x = nn.LayerNorm(layer.epsilon, use_bias=layer.bias, **common)(x)
                case "embedding":
                    x = Embedding(layer, **common)(x)
                case "attention":
                    mask = nn.make_causal_mask(x[..., 0])
                    x = nn.MultiHeadAttention(layer.heads, use_bias=layer.bias, **common)(x, mask=mask)
                case "residual":
                    x = self.through(layer.body, x) + self.through(layer.shortcut, x)
                case _:
                    x = weightless(layer, x, flatten_transposes(self.layers))
        return x


class TrainState(train_state.TrainState):
    batch_stats: Any


class Linen(JaxRunner):
    version = flax.__version__

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self.scales = biased_variances(setup)
        self.model = Network(tuple(setup.layers), self.dtype, setup.task == "train")
        self.shapes = jax.eval_shape(self.model.init, jax.random.key(0), self.data[0][:1])
        self.slots = {(name_of(x), *flax_path(x, slot)): slot for x in walk(setup.layers) for slot in x.tensors}
        decaying = {path for path, slot in self.slots.items() if slot.decays}
        self.rule = optimizer(setup, lambda params: path_aware_map(lambda path, _: path in decaying, params))

        @jax.jit
        def forward(params: Any, batch_stats: Any, data: Data, rows: Array) -> Array:
            return self.model.apply({"params": params, "batch_stats": batch_stats}, self.batch(data, rows)[0])

        def step(state: TrainState, data: Data, rows: Array) -> TrainState:
            x, y = self.batch(data, rows)

            def loss(params: Any) -> tuple[Array, Any]:
                variables = {"params": params, "batch_stats": state.batch_stats}
                logits, changed = state.apply_fn(variables, x, mutable="batch_stats")
                return cross_entropy(logits, y), changed["batch_stats"]

            grads, batch_stats = jax.grad(loss, has_aux=True)(state.params)
            return state.apply_gradients(grads=grads, batch_stats=batch_stats)

        self.step = jax.jit(step, donate_argnums=0)
        self.forward = lambda state, data, rows: forward(state.params, state.batch_stats, data, rows)

    def start(self, tensors: list[Array]) -> TrainState:
        def value(path: tuple[str, ...], like: jax.ShapeDtypeStruct) -> Array:
            slot = self.slots.get(path)  # there is none for the bias that Linen's attention gives its keys
            return tensors[slot.index].reshape(like.shape) if slot else jnp.zeros(like.shape)

        variables = {kind: path_aware_map(value, self.shapes.get(kind, {})) for kind in ("params", "batch_stats")}
        return jax.device_put(TrainState.create(apply_fn=self.model.apply, tx=self.rule, **variables))

    def tensors(self) -> list[Array]:
        found = flatten_dict(self.state.params) | flatten_dict(self.state.batch_stats)
        return [found[path] for path in self.slots]


serve(Linen)
