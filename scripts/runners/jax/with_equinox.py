"""Equinox: under `filter_jit`, partitioned into arrays and the rest, or flattened to a list of arrays."""

from collections.abc import Sequence
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import shifted
from base import Data, JaxRunner
from equinox_layers import BATCH_AXIS, sequential
from jax import Array
from network import cross_entropy
from wrappers import biased_variances, optimizer

from samestep_kit import Floats, Setup, serve

# Equinox divides running statistics by 1 - momentum**steps, as if they began at zero. After so many, that is 1.
MANY_STEPS = 2**20


def arrays(model: eqx.nn.Sequential) -> list[Array]:
    """Gives the parameters, whose order in the tree is that of a weights file."""
    return jax.tree.leaves(eqx.filter(model, eqx.is_array))


def batch_norms(model: eqx.nn.Sequential) -> list[eqx.nn.BatchNorm]:
    nodes = jax.tree.leaves(model, is_leaf=lambda node: isinstance(node, eqx.nn.BatchNorm))
    return [node for node in nodes if isinstance(node, eqx.nn.BatchNorm)]


class Equinox(JaxRunner):
    """The state is the model, its running statistics and the optimiser's state. Subclasses pass it in cheaper forms."""

    version = eqx.__version__

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self.scales = biased_variances(setup)
        model, running = eqx.nn.make_with_state(sequential)(setup.layers, jax.random.key(0), shifted.is_wanted(setup))
        self.model = eqx.nn.inference_mode(model, setup.task == "infer")
        self.running = running if model.is_stateful() else None
        decays = [slot.decays for slot in setup.tensors if slot.trained]
        self.rule = optimizer(setup, lambda params: jax.tree.unflatten(jax.tree.structure(params), decays))
        self.compile()

    def logits(self, model: eqx.nn.Sequential, running: Any, x: Array) -> tuple[Array, Any]:
        model = jax.tree.map(lambda leaf: leaf.astype(self.dtype) if eqx.is_array(leaf) else leaf, model)
        batched = jax.vmap(model, in_axes=(0, None), out_axes=(0, None), axis_name=BATCH_AXIS)
        return batched(x if self.setup.context else x.transpose(0, 3, 1, 2), running)

    def loss(self, model: eqx.nn.Sequential, running: Any, x: Array, y: Array) -> tuple[Array, Any]:
        logits, running = self.logits(model, running, x)
        return cross_entropy(logits, y), running

    def update(self, state: Any, data: Data, rows: Array) -> Any:
        model, running, moments = self.unpack(state)
        grads, running = eqx.filter_grad(self.loss, has_aux=True)(model, running, *self.batch(data, rows))
        updates, moments = self.rule.update(grads, moments, eqx.filter(model, eqx.is_array))
        return self.pack((eqx.apply_updates(model, updates), running, moments))

    def predict(self, state: Any, data: Data, rows: Array) -> Array:
        model, running, _ = self.unpack(state)
        return self.logits(model, running, self.batch(data, rows)[0])[0]

    def compile(self) -> None:
        update = eqx.filter_jit(lambda inputs, state: self.update(state, *inputs), donate="all-except-first")
        self.step = lambda state, data, rows: update((data, rows), state)
        self.forward = eqx.filter_jit(self.predict)

    def pack(self, state: Any) -> Any:
        return state

    def unpack(self, state: Any) -> Any:
        return state

    def laid_out(self, weights: list[Floats]) -> list[Floats]:
        return weights

    def restored(self, tensors: Sequence[Array]) -> Sequence[Array]:
        return tensors

    def start(self, tensors: list[Array]) -> Any:
        params = (tensors[slot.index] for slot in self.setup.tensors if slot.trained)
        statistics = (tensors[slot.index] for slot in self.setup.tensors if not slot.trained)
        model = jax.tree.map(lambda leaf: next(params).reshape(leaf.shape) if eqx.is_array(leaf) else leaf, self.model)
        running = jax.tree.map(jnp.copy, self.running)
        for norm in batch_norms(model):
            running = running.set(norm.batch_state_index, (next(statistics), next(statistics)))
            running = running.set(norm.batch_counter, jnp.array(MANY_STEPS))
        moments = self.rule.init(eqx.filter(model, eqx.is_array)) if self.setup.task == "train" else None
        return self.pack((model, running, moments))

    def tensors(self) -> list[Array]:
        model, running, _ = self.unpack(self.state)
        params = iter(arrays(model))
        statistics = (tensor for norm in batch_norms(model) for tensor in running.get(norm.batch_state_index))
        return [next(params if slot.trained else statistics) for slot in self.setup.tensors]


class Partition(Equinox):
    def compile(self) -> None:
        self.step, self.forward = jax.jit(self.update, donate_argnums=0), jax.jit(self.predict)

    def pack(self, state: Any) -> Any:
        dynamic, self.static = eqx.partition(state, eqx.is_array)
        return dynamic

    def unpack(self, state: Any) -> Any:
        return eqx.combine(state, self.static)


class Flat(Partition):
    def pack(self, state: Any) -> list[Array]:
        leaves, self.structure = jax.tree.flatten(super().pack(state))
        return leaves

    def unpack(self, state: list[Array]) -> Any:
        return super().unpack(jax.tree.unflatten(self.structure, state))


serve(lambda setup: {"filtered": Equinox, "partition": Partition, "flat": Flat}[setup.options["form"]](setup))
