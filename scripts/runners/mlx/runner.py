"""MLX, lazy as it comes or with the whole step under mx.compile."""

import os

import mlx.core as mx
import numpy as np
from mlx import nn
from mlx.utils import tree_flatten
from network import Builder, channels_first, channels_last, dtype, is_reduced, paths
from update import Update

from samestep_kit import Floats, Indices, Runner, Setup, Unavailable, serve


class Mlx(Runner):
    version = mx.__version__

    def __init__(self, setup: Setup) -> None:
        self.setup = setup
        os.environ["MLX_ENABLE_TF32"] = str(int(setup.precision == "tf32"))  # on by default, and read at first use
        if setup.device != "cpu":
            if not mx.is_available(mx.gpu):
                raise Unavailable("MLX finds no GPU")
            # On a Mac, `metal` and `mlx` are two names for this one GPU.
            self.device = setup.device if mx.metal.is_available() else "cuda"
            self.device_name = mx.device_info(mx.gpu)["device_name"]
        mx.set_default_device(mx.cpu if setup.device == "cpu" else mx.gpu)
        self.images, self.labels = channels_last(mx.array(setup.images)), mx.array(setup.labels)
        self.dtype = dtype(setup)
        builder = Builder(setup)
        self.model, self.cursor = builder.sequential(setup.layers).train(setup.task == "train"), builder.cursor
        self.paths = [path for path, _ in paths(setup.layers)]
        self.state = [self.model.state]
        if setup.task == "train":
            self.update = Update(self.model, setup)
            self.state.append(self.update.state)
        mx.eval(self.images, self.labels)

        def loss(images: mx.array, labels: mx.array) -> mx.array:
            return nn.losses.cross_entropy(self.logits(images), labels, reduction="mean")

        def step(images: mx.array, labels: mx.array) -> None:
            self.update(gradient(images, labels)[1])

        gradient = nn.value_and_grad(self.model, loss)
        self.step, self.forward = step, self.logits
        if setup.options.get("step") == "compiled":
            self.step = mx.compile(step, inputs=self.state, outputs=self.state)
            self.forward = mx.compile(self.logits, inputs=self.model.state)

    def logits(self, images: mx.array) -> mx.array:
        if self.dtype == mx.float32:
            return self.model(images)
        weights = self.model.filter_and_map(is_reduced)
        self.model.apply(lambda weight: weight.astype(self.dtype), is_reduced)
        logits = self.model(images if self.setup.context else images.astype(self.dtype))
        self.model.update(weights)
        return logits.astype(mx.float32)

    def rows(self, batch: Indices) -> mx.array | slice:
        return mx.array(batch) if self.setup.shuffle else self.setup.rows(batch)

    def load(self, weights: list[Floats]) -> None:
        self.model.load_weights(
            [(path, channels_last(mx.array(x))) for path, x in zip(self.paths, weights, strict=True)]
        )
        if self.setup.task == "train":
            self.update.reset()
        if self.setup.prompt:  # a step reads every weight once, so they are kept in the narrow format
            self.model.set_dtype(self.dtype)
        mx.eval(self.state)

    def train(self, batches: Indices) -> None:
        for rows in map(self.rows, batches):
            self.step(self.images[rows], self.labels[rows])
            mx.async_eval(self.state)  # the next step's graph is built while this one runs
        mx.eval(self.state)

    def infer(self, batches: Indices) -> list[Floats]:
        logits = []
        for rows in map(self.rows, batches):
            logits.append(self.forward(self.images[rows]))
            mx.async_eval(logits[-1])
        return [np.asarray(batch) for batch in logits]

    def generate(self, tokens: Indices, position: int, steps: int) -> tuple[list[Indices], list[mx.array]]:
        """Chooses each token on the device, and builds the next step's graph meanwhile, as mlx-lm does."""
        *trunk, head = self.model.layers
        x, chosen, logits = mx.array(tokens), [], []
        for _ in range(steps):
            self.cursor.position, position = position, position + x.shape[1]
            for layer in trunk:
                x = layer(x)
            logits.append(head(x[:, -1]).astype(mx.float32))
            chosen.append(logits[-1].argmax(axis=-1))
            mx.async_eval(chosen[-1])
            x = chosen[-1][:, None]
        return [np.asarray(step) for step in chosen], logits

    def save(self) -> list[Floats]:
        weights = dict(tree_flatten(self.model.parameters()))
        return [np.array(channels_first(weights[path])) for path in self.paths]

    def device_memory(self) -> int:
        return mx.get_peak_memory()


serve(Mlx)
