"""Plain JAX: op by op, one compiled step per call, or a compiled loop of steps."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import network
import numpy as np
import shifted
from base import Data, JaxRunner
from jax import Array, lax
from network import Tensors, cross_entropy
from optimizers import AdamW, Sgd

from samestep_kit import Floats, Indices, Setup, serve

State = tuple[Tensors, Tensors, Any]  # parameters, running statistics, and the optimiser's state
STEPS_PER_CALL = 64


class Eager(JaxRunner):
    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self.optimizer = AdamW(setup) if setup.optimizer.name == "adamw" else Sgd(setup)
        kernels = network.Kernels(shifted.conv, shifted.max_pool) if shifted.is_wanted(setup) else network.Kernels()
        predict = partial(network.predict, setup.layers, dtype=self.dtype, kernels=kernels)

        def loss(params: Tensors, running: Tensors, x: Array, y: Array) -> tuple[Array, Tensors]:
            logits, running = predict(params | running, x, training=True)
            return cross_entropy(logits, y), running

        def step(state: State, data: Data, rows: Array) -> State:
            params, running, moments = state
            grads, running = jax.grad(loss, has_aux=True)(params, running, *self.batch(data, rows))
            params, moments = self.optimizer.update(params, grads, moments)
            return params, running, moments

        def forward(state: State, data: Data, rows: Array) -> Array:
            return predict(state[0] | state[1], self.batch(data, rows)[0], training=False)[0]

        def next_logits(entries: Any, state: State, tokens: Array, position: Array) -> tuple[Array, Any]:
            cache = network.Cache(dict(entries), position)
            return predict(state[0], tokens, training=False, cache=cache)[0].astype(jnp.float32), cache.entries

        self.step, self.forward, self.next_logits = step, forward, jax.jit(next_logits, donate_argnums=0)
        self.cache = network.Cache.empty(setup.layers, setup.batch, self.dtype) if setup.prompt else {}

    def decode(self, tokens: Indices, position: int) -> Array:
        logits, self.cache = self.next_logits(self.cache, self.state, tokens, np.int32(position))
        return logits

    def start(self, tensors: list[Array]) -> State:
        if self.setup.prompt:  # a step reads every weight once, so they are kept in the narrow format
            tensors = [tensor.astype(self.dtype) for tensor in tensors]
        params = {slot.index: tensors[slot.index] for slot in self.setup.tensors if slot.trained}
        running = {index: tensor for index, tensor in enumerate(tensors) if index not in params}
        return params, running, self.optimizer.start(params) if self.setup.task == "train" else None

    def tensors(self) -> list[Array]:
        return [tensor for _, tensor in sorted((self.state[0] | self.state[1]).items())]


class Compiled(Eager):
    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self.step = jax.jit(self.step, donate_argnums=0)
        self.forward = jax.jit(self.forward)


def chunks(batches: Indices) -> Iterator[tuple[Indices, int]]:
    """Blocks of one shape, each with the number of its rows that count, so that a loop over them compiles once."""
    for first in range(0, len(batches), STEPS_PER_CALL):
        count = min(STEPS_PER_CALL, len(batches) - first)
        yield np.resize(batches[first : first + count], (STEPS_PER_CALL, batches.shape[1])), count


class Looped(Eager):
    """`fori_loop` in place of `scan`, whose number of steps is fixed when it is compiled."""

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)

        def steps(state: State, data: Data, chunk: Array, count: Array) -> State:
            return lax.fori_loop(0, count, lambda i, state: self.step(state, data, chunk[i]), state)

        def forwards(state: State, data: Data, chunk: Array, count: Array) -> Array:
            logits = jnp.zeros((*chunk.shape, *setup.layers[-1].output), self.dtype)
            return lax.fori_loop(0, count, lambda i, out: out.at[i].set(self.forward(state, data, chunk[i])), logits)

        self.steps, self.forwards = jax.jit(steps, donate_argnums=0), jax.jit(forwards)

    def train(self, batches: Indices) -> None:
        for chunk, count in chunks(batches):
            self.state = self.steps(self.state, self.data, chunk, count)
        self.wait()

    def infer(self, batches: Indices) -> Floats:
        logits = [self.forwards(self.state, self.data, chunk, count) for chunk, count in chunks(batches)]
        return np.concatenate(jax.device_get(logits))[: len(batches)]


serve(lambda setup: {"eager": Eager, "compiled": Compiled, "looped": Looped}[setup.options["form"]](setup))
