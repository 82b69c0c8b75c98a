"""The two updates written out, since JAX itself has no optimisers."""

from typing import Any

import jax
import jax.numpy as jnp
from network import Tensors

from samestep_kit import Setup


class Sgd:
    def __init__(self, setup: Setup) -> None:
        self.setup = setup

    def start(self, params: Tensors) -> Any:
        return jax.tree.map(jnp.zeros_like, params)

    def update(self, params: Tensors, grads: Tensors, velocity: Any) -> tuple[Tensors, Any]:
        velocity = jax.tree.map(lambda v, g: self.setup.momentum * v + g, velocity, grads)
        return jax.tree.map(lambda p, v: p - self.setup.learning_rate * v, params, velocity), velocity


class AdamW:
    def __init__(self, setup: Setup) -> None:
        self.rate, self.settings = setup.learning_rate, setup.optimizer
        self.decays = {slot.index: slot.decays for slot in setup.tensors if slot.trained}

    def start(self, params: Tensors) -> Any:
        return jnp.zeros((), jnp.int32), jax.tree.map(jnp.zeros_like, params), jax.tree.map(jnp.zeros_like, params)

    def update(self, params: Tensors, grads: Tensors, state: Any) -> tuple[Tensors, Any]:
        (steps, first, second), (beta1, beta2) = state, self.settings.betas
        steps += 1
        first = jax.tree.map(lambda m, g: beta1 * m + (1 - beta1) * g, first, grads)
        second = jax.tree.map(lambda v, g: beta2 * v + (1 - beta2) * g * g, second, grads)
        # 1 - beta**steps, in a form that loses no digits in float32
        share1, share2 = (-jnp.expm1(steps * jnp.log1p(beta - 1.0)) for beta in (beta1, beta2))

        def moved(p: jax.Array, m: jax.Array, v: jax.Array, decays: bool) -> jax.Array:
            change = m / share1 / (jnp.sqrt(v / share2) + self.settings.epsilon)
            return p - self.rate * (change + self.settings.weight_decay * p if decays else change)

        return jax.tree.map(moved, params, first, second, self.decays), (steps, first, second)
