"""What all runners in this folder share: the device, the data set on it, and the loops over batches."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import profiling
from jax import Array, lax
from numpy.typing import ArrayLike

from samestep_kit import Floats, Indices, Runner, Setup
from samestep_layout import from_channels_last, to_channels_last

Data = tuple[Array, Array]  # images or windows of text, and labels


class JaxRunner(Runner):
    """A subclass keeps all that training changes in `state`, and defines `start`, `tensors`, `step` and `forward`."""

    version = jax.__version__
    state: Any
    step: Callable[[Any, Data, Any], Any]  # from the state, the data set and a batch's indices to the next state
    forward: Callable[[Any, Data, Any], Array]  # from the same to the logits

    def __init__(self, setup: Setup) -> None:
        self.setup = setup
        self.dtype = {"bf16": jnp.bfloat16, "fp16": jnp.float16}.get(setup.precision, jnp.float32)
        self.processor = jax.devices()[0]
        self.device = self.processor.platform.lower()
        if self.device == "gpu":
            self.device = "rocm" if "rocm" in self.processor.client.platform_version.lower() else "cuda"
            if setup.precision == "fp32":  # the default is TF32, where the card has it
                jax.config.update("jax_default_matmul_precision", "highest")
        if self.device != "cpu":
            self.device_name = self.processor.device_kind
        samples = setup.images if setup.context else setup.images.transpose(0, 2, 3, 1)
        self.data = jax.block_until_ready((jnp.asarray(samples), jnp.asarray(setup.labels)))
        self.scales: dict[int, float] = {}  # for each tensor that is kept as a multiple of the protocol's, the factor

    def start(self, tensors: list[Array]) -> Any:
        """Makes the state from the network's tensors, with the optimiser's part at zero."""
        raise NotImplementedError

    def tensors(self) -> Sequence[Array]:
        """Gives the tensors in the state, in the order in which `start` took them."""
        raise NotImplementedError

    def laid_out(self, weights: list[Floats]) -> list[Floats]:
        return to_channels_last(self.setup.layers, weights)

    def restored(self, tensors: Sequence[Array]) -> Sequence[ArrayLike]:
        """Undoes `laid_out`."""
        return from_channels_last(self.setup.layers, tensors)

    def batch(self, data: Data, rows: Array) -> Data:
        """Part of the compiled step. The data set is an argument, or it would be compiled in as a constant."""
        if self.setup.shuffle:
            x, y = (array.at[rows].get(mode="promise_in_bounds") for array in data)
        else:
            x, y = (lax.dynamic_slice_in_dim(array, rows[0], len(rows)) for array in data)
        return x if self.setup.context else x.astype(self.dtype), y

    def wait(self) -> None:
        jax.block_until_ready(self.state)

    def load(self, weights: list[Floats]) -> None:
        weights = [w * self.scales[index] if index in self.scales else w for index, w in enumerate(weights)]
        self.state = self.start([jnp.array(w) for w in self.laid_out(weights)])
        self.wait()

    def train(self, batches: Indices) -> None:
        for rows in batches:
            self.state = self.step(self.state, self.data, rows)
        self.wait()

    def infer(self, batches: Indices) -> ArrayLike | Sequence[ArrayLike]:
        return jax.device_get([self.forward(self.state, self.data, rows) for rows in batches])

    def save(self) -> Sequence[ArrayLike]:
        return [np.asarray(w) / self.scales.get(index, 1) for index, w in enumerate(self.restored(self.tensors()))]

    def profile(self, batches: Indices) -> dict[str, float]:
        return profiling.operations(lambda: getattr(self, self.setup.task)(batches))

    def device_memory(self) -> int | None:
        return (self.processor.memory_stats() or {}).get("peak_bytes_in_use")

    def details(self) -> dict[str, str]:
        return {"jax": jax.__version__}
