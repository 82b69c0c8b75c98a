"""Keras on PyTorch. Keras takes the GPU if there is one, unless KERAS_TORCH_DEVICE is set."""

from collections.abc import Iterator
from typing import Any

import keras
import torch
from model import Keras

from samestep_kit import Floats, Indices, Setup, serve


class KerasOnTorch(Keras):
    backend_version = torch.__version__

    def __init__(self, setup: Setup) -> None:
        torch.set_num_threads(setup.threads)
        precision = "tf32" if setup.precision == "tf32" else "ieee"
        torch.backends.cuda.matmul.fp32_precision = torch.backends.cudnn.conv.fp32_precision = precision
        torch.backends.cudnn.benchmark = True
        super().__init__(setup)
        self.labels = torch.as_tensor(setup.labels, dtype=torch.int64, device=self.images.device)
        if self.images.is_cuda:
            self.device, self.device_name = "cuda", torch.cuda.get_device_name()
        elif self.images.is_mps:
            self.device = "metal"

    def take(self, data: torch.Tensor, batches: Indices) -> Iterator[torch.Tensor]:
        if self.setup.shuffle:
            return (data.index_select(0, rows) for rows in torch.as_tensor(batches, device=data.device))
        return (data[self.setup.rows(rows)] for rows in batches)

    def train(self, batches: Indices) -> None:
        for batch in zip(self.take(self.images, batches), self.take(self.labels, batches), strict=True):
            self.model.train_step(batch)
        if self.device != "cpu":
            torch.accelerator.synchronize()

    @torch.no_grad()
    def infer(self, batches: Indices) -> list[Floats]:
        logits = [self.model.predict_step((x,)) for x in self.take(self.images, batches)]
        return [batch.float().numpy(force=True) for batch in logits]

    @torch.no_grad()
    def call(self, inputs: list[Any]) -> list[Any]:
        return self.model(list(map(keras.ops.convert_to_tensor, inputs)))

    def device_memory(self) -> int | None:
        return torch.cuda.max_memory_allocated() if self.device == "cuda" else torch.mps.driver_allocated_memory()


serve(KerasOnTorch)
