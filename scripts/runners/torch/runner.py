"""Eager PyTorch. The other variants in this folder replace parts of its step."""

from collections.abc import Iterator
from contextlib import nullcontext
from typing import Any

import devices
import torch
from attention import Cursor
from network import build, tensors
from torch import Tensor
from torch.nn.functional import cross_entropy

from samestep_kit import Floats, Indices, Runner, Setup, serve


def mean_loss(logits: Tensor, labels: Tensor) -> Tensor:
    """The cross-entropy over all images, or over all places of all windows."""
    return cross_entropy(logits.flatten(0, -2), labels.flatten())


class Eager(Runner):
    version = torch.__version__
    capturable = False  # AdamW counts its steps on the device, as a recorded step needs

    def __init__(self, setup: Setup, place: torch.device | None = None) -> None:
        self.setup = setup
        self.place = place or devices.open_device(setup)
        self.images = torch.from_numpy(setup.images).to(self.place)
        self.labels = torch.from_numpy(setup.labels).long().to(self.place)
        self.device, self.device_name = devices.describe(self.images.device)
        self.reduced = {"bf16": torch.bfloat16, "fp16": torch.float16}.get(setup.precision)
        self.cursor = Cursor(setup.batch, setup.context, self.place) if setup.prompt else None
        self.model = build(setup.layers, self.cursor).to(self.place).train(setup.task == "train")
        if self.cursor:  # a step reads every weight once, so they are kept in the narrow format
            *self.trunk, self.head = self.model.to(self.reduced or torch.float32)
        if setup.options.get("layout") == "channels-last":
            self.model.to(memory_format=torch.channels_last)
        self.tensors = list(tensors(self.model))
        self.optimiser: Any = None
        if setup.task == "train":
            self.optimise(*self.groups())

    def groups(self) -> tuple[list[Tensor], list[Tensor]]:
        """The parameters that decay, and the others."""
        decaying = {tensor for (tensor, _), slot in zip(self.tensors, self.setup.tensors, strict=True) if slot.decays}
        weights = list(self.model.parameters())
        return [x for x in weights if x in decaying], [x for x in weights if x not in decaying]

    def optimise(self, decaying: list[Tensor], others: list[Tensor]) -> None:
        rate, wanted = self.setup.learning_rate, self.setup.optimizer
        fused = self.setup.options.get("optimiser") == "fused" or None
        if wanted.name == "adamw":
            groups = [{"params": decaying, "weight_decay": wanted.weight_decay}, {"params": others, "weight_decay": 0}]
            self.optimiser = torch.optim.AdamW(
                groups, rate, wanted.betas, wanted.epsilon, fused=fused, capturable=self.capturable
            )
        else:
            self.optimiser = torch.optim.SGD(decaying + others, rate, self.setup.momentum, fused=fused)
        # An empty step makes the optimiser's state, so that the first real one is like any other.
        for weight in decaying + others:
            weight.grad = torch.zeros_like(weight)
        self.optimiser.step()
        self.optimiser.zero_grad()

    def autocast(self) -> torch.autocast | nullcontext[None]:
        return torch.autocast(self.place.type, self.reduced) if self.reduced else nullcontext()

    def forward(self, images: Tensor) -> Tensor:
        with self.autocast():
            return self.model(images).float()

    def step(self, images: Tensor, labels: Tensor) -> None:
        self.optimiser.zero_grad()
        mean_loss(self.forward(images), labels).backward()
        self.optimiser.step()

    def take(self, data: Tensor, batches: Indices) -> Iterator[Tensor]:
        if self.setup.shuffle:
            return (data.index_select(0, rows) for rows in torch.from_numpy(batches).to(self.place))
        return (data[self.setup.rows(batch)] for batch in batches)

    @torch.no_grad()
    def load(self, weights: list[Floats]) -> None:
        states = self.optimiser.state.values() if self.optimiser else ()
        moments = [tensor for state in states for tensor in state.values() if tensor is not None]
        for tensor in (*self.model.parameters(), *moments):  # no file holds the bias of attention's keys
            tensor.zero_()
        for (tensor, rows), weight in zip(self.tensors, weights, strict=True):
            tensor[rows] = torch.from_numpy(weight).to(self.place)

    def train(self, batches: Indices) -> None:
        for images, labels in zip(self.take(self.images, batches), self.take(self.labels, batches), strict=True):
            self.step(images, labels)
        devices.synchronize(self.place)

    @torch.inference_mode()
    def infer(self, batches: Indices) -> Floats | list[Floats]:
        return torch.stack([self.forward(images) for images in self.take(self.images, batches)]).cpu().numpy()

    def last_logits(self, x: Tensor) -> Tensor:
        for layer in self.trunk:
            x = layer(x)
        return self.head(x[:, -1]).float()

    @torch.inference_mode()
    def decode(self, tokens: Indices, position: int) -> Floats:
        assert self.cursor
        self.cursor.move(position, tokens.shape[1])
        return self.last_logits(torch.from_numpy(tokens).to(self.place)).cpu().numpy()

    def save(self) -> list[Floats]:
        return [tensor.detach().cpu().numpy()[rows] for tensor, rows in self.tensors]

    def profile(self, batches: Indices) -> dict[str, float]:
        with torch.profiler.profile() as profiler:
            getattr(self, self.setup.task)(batches)
        clock = "self_cpu_time_total" if self.device == "cpu" else "self_device_time_total"
        # A GPU's time is listed twice: by operation, and again by kernel.
        operations = (x for x in profiler.key_averages() if x.device_type == torch.profiler.DeviceType.CPU)
        return {x.key: getattr(x, clock) / 1e6 for x in operations if getattr(x, clock) > 0}

    def peak(self, steps: int) -> float:
        size = 4096
        square = torch.rand(size, size, device=self.place, dtype=self.reduced or torch.float32)
        product = torch.empty_like(square)
        for _ in range(steps):
            torch.mm(square, square, out=product)
        devices.synchronize(self.place)
        return 2 * size**3 * steps

    def bandwidth(self, steps: int) -> float:
        buffer = torch.empty(2**28, device=self.place)
        for _ in range(steps):
            buffer.sum()
        devices.synchronize(self.place)
        return steps * buffer.nbytes

    def device_memory(self) -> int:
        return devices.peak_memory(self.place)

    def details(self) -> dict[str, str]:
        return {"cpu_capability": torch.backends.cpu.get_cpu_capability()}


if __name__ == "__main__":
    serve(Eager)
