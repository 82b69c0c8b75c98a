"""Flax NNX: objects passed to `nnx.jit`, or split once and merged inside `jax.jit`."""

from collections.abc import Iterator, Sequence
from functools import reduce
from typing import Any

import flax
import jax
import jax.numpy as jnp
import shifted
from base import Data, JaxRunner
from flax import nnx
from jax import Array
from network import cross_entropy, weightless
from wrappers import biased_variances, flax_path, optimizer

from samestep_kit import Layer, Setup, serve
from samestep_layout import flatten_transposes


class Embedding(nnx.Module):
    def __init__(self, layer: Layer, **common: Any) -> None:
        self.token = nnx.Embed(layer.vocabulary, layer.output[1], **common)
        self.position = nnx.Embed(*layer.output, **common)

    def __call__(self, tokens: Array) -> Array:
        return self.token(tokens) + self.position(jnp.arange(tokens.shape[1]))


class CausalAttention(nnx.MultiHeadAttention):
    def __init__(self, layer: Layer, **common: Any) -> None:
        super().__init__(layer.heads, layer.input[1], use_bias=layer.bias, decode=False, **common)
        self.key = nnx.LinearGeneral(self.in_features, (self.num_heads, self.head_dim), use_bias=False, **common)

    def __call__(self, x: Array) -> Array:
        return super().__call__(x, is_causal=True)


class Residual(nnx.Module):
    def __init__(self, body: nnx.Sequential, shortcut: nnx.Sequential) -> None:
        self.body, self.shortcut = body, shortcut

    def __call__(self, x: Array) -> Array:
        return self.body(x) + self.shortcut(x)


def sequential(layers: Sequence[Layer], transposes: bool, shifts: bool, **common: Any) -> nnx.Sequential:
    def module(layer: Layer) -> Any:
        match layer.type:
            case "dense":
                return nnx.Linear(layer.input[-1], layer.output[-1], use_bias=layer.bias, **common)
            case "conv":
                sizes = layer.input[0], layer.output[0], (layer.kernel,) * 2, layer.stride
                conv = nnx.Conv(*sizes, padding=layer.padding, use_bias=layer.bias, **common)
                if shifts and shifted.suits(layer):
                    conv.conv_general_dilated = lambda x, weight, *_, **__: shifted.weighted_shifts(layer, x, weight)
                return conv
            case "maxpool" if shifts:
                return lambda x: shifted.max_pool(x, layer.kernel)
            case "maxpool" | "avgpool" if layer.kernel:
                pool = nnx.max_pool if layer.type == "maxpool" else nnx.avg_pool
                return lambda x: pool(x, (layer.kernel,) * 2, (layer.stride,) * 2)
            case "batchnorm":
                return nnx.BatchNorm(layer.input[0], momentum=1 - layer.momentum, epsilon=layer.epsilon, **common)
            case "layernorm":
                return nnx.LayerNorm(layer.input[-1], epsilon=layer.epsilon, use_bias=layer.bias, **common)
            case "embedding":
                return Embedding(layer, **common)
            case "attention":
                return CausalAttention(layer, **common)
            case "residual":
                parts = (layer.body, layer.shortcut)
                return Residual(*(sequential(part, transposes, shifts, **common) for part in parts))
        return lambda x: weightless(layer, x, transposes)

    return nnx.Sequential(*map(module, layers))


def variables(layers: Sequence[Layer], model: nnx.Sequential) -> Iterator[nnx.Variable]:
    """Yields the model's variables in the order of a weights file."""
    for layer, module in zip(layers, model.layers, strict=True):
        yield from (reduce(getattr, flax_path(layer, slot), module) for slot in layer.tensors)
        if layer.type == "residual":
            yield from variables(layer.body, module.body)
            yield from variables(layer.shortcut, module.shortcut)


class Nnx(JaxRunner):
    version = flax.__version__

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self.scales = biased_variances(setup)
        transposes, shifts = flatten_transposes(setup.layers), shifted.is_wanted(setup)
        self.model = sequential(setup.layers, transposes, shifts, dtype=self.dtype, rngs=nnx.Rngs(0))
        if setup.task == "infer":
            self.model.eval()
        own = zip(variables(setup.layers, self.model), setup.tensors, strict=True)
        decaying = {id(variable) for variable, slot in own if slot.decays}
        paths = {path for path, node in nnx.iter_graph(self.model) if id(node) in decaying}
        self.rule = optimizer(setup, lambda params: nnx.map_state(lambda path, _: path in paths, params))
        self.compile()

    def update(self, model: nnx.Sequential, optimizer: nnx.Optimizer, data: Data, rows: Array) -> None:
        x, y = self.batch(data, rows)
        optimizer.update(model, nnx.grad(lambda model: cross_entropy(model(x), y))(model))

    def compile(self) -> None:
        update = nnx.jit(self.update, donate_argnums=(0, 1))
        forward = nnx.jit(lambda model, data, rows: model(self.batch(data, rows)[0]))

        def step(state: Any, data: Data, rows: Array) -> Any:
            update(*state, data, rows)
            return state

        self.step, self.forward = step, lambda state, data, rows: forward(state[0], data, rows)

    def start(self, tensors: list[Array]) -> Any:
        for variable, value in zip(variables(self.setup.layers, self.model), tensors, strict=True):
            variable.set_value(value.reshape(variable.shape))  # attention's have an axis for the heads
        return self.model, nnx.Optimizer(self.model, self.rule, wrt=nnx.Param)

    def tensors(self) -> list[Array]:
        return [variable[...] for variable in variables(self.setup.layers, self.model)]


class Split(Nnx):
    def compile(self) -> None:
        def step(state: nnx.State, data: Data, rows: Array) -> nnx.State:
            model, optimizer = nnx.merge(self.graph, state)
            self.update(model, optimizer, data, rows)
            return nnx.state((model, optimizer))

        self.step = jax.jit(step, donate_argnums=0)
        self.forward = jax.jit(lambda state, data, rows: nnx.merge(self.graph, state)[0](self.batch(data, rows)[0]))

    def start(self, tensors: list[Array]) -> nnx.State:
        self.graph, state = nnx.split(super().start(tensors))
        return state

    def tensors(self) -> list[Array]:
        nnx.update(self.model, self.state[0])
        return super().tensors()


serve(lambda setup: {"objects": Nnx, "split": Split}[setup.options["form"]](setup))
