"""Keras on JAX, whose steps are pure functions of the model's state."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from model import Keras
from shifted import ShiftedConv, ShiftedMaxPool

from samestep_kit import Floats, Indices, Setup, serve


class KerasOnJax(Keras):
    backend_version = jax.__version__

    def __init__(self, setup: Setup) -> None:
        jax.config.update("jax_default_matmul_precision", "tensorfloat32" if setup.precision == "tf32" else "float32")
        if setup.options.get("conv") == "shifted":
            self.conv, self.max_pool = ShiftedConv, ShiftedMaxPool
        super().__init__(setup)
        self.labels = jnp.asarray(setup.labels)
        self.processor = self.images.device
        if self.processor.platform == "gpu":
            self.device, self.device_name = "cuda", self.processor.device_kind

        def take(data: jax.Array, rows: jax.Array) -> jax.Array:
            return data[rows] if setup.shuffle else jax.lax.dynamic_slice_in_dim(data, rows[0], len(rows))

        def step(state: Any, images: jax.Array, labels: jax.Array, rows: jax.Array) -> Any:
            return self.model.train_step(state, (take(images, rows), take(labels, rows)))[1]

        def predict(state: Any, images: jax.Array, rows: jax.Array) -> jax.Array:
            return self.model.predict_step(state, (take(images, rows),))[0]

        def call(weights: Any, tokens_and_places: list[jax.Array], caches: list[jax.Array]) -> list[jax.Array]:
            return self.model.stateless_call(*weights, tokens_and_places + caches)[0]

        self.step, self.predict = jax.jit(step, donate_argnums=0), jax.jit(predict)
        self.compiled_call = jax.jit(call, donate_argnums=2)
        model = self.model
        self.variables = (
            model.trainable_variables,
            model.non_trainable_variables,
            model.optimizer.variables if setup.task == "train" else [],
            model.metrics_variables,
        )

    def state(self) -> tuple[list[jax.Array], ...]:
        return tuple([variable.value for variable in group] for group in self.variables)

    def train(self, batches: Indices) -> None:
        state = self.state()
        for rows in batches:
            state = self.step(state, self.images, self.labels, rows)
        for group, values in zip(self.variables, jax.block_until_ready(state), strict=True):
            for variable, value in zip(group, values, strict=True):
                variable.assign(value)

    def infer(self, batches: Indices) -> list[Floats]:
        state = self.state()[:2]
        logits = [self.predict(state, self.images, rows) for rows in batches]
        return [np.asarray(batch) for batch in logits]

    def load(self, weights: list[Floats]) -> None:
        super().load(weights)
        self.loaded = self.state()[:2]

    def call(self, inputs: list[Any]) -> list[Any]:
        return self.compiled_call(self.loaded, inputs[:2], inputs[2:])

    def device_memory(self) -> int | None:
        return (self.processor.memory_stats() or {}).get("peak_bytes_in_use")


serve(KerasOnJax)
