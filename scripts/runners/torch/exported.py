"""Inference with AOTInductor: the model is exported with its weights, and compiled to a shared library."""

import tempfile

import numpy as np
import torch
from runner import Eager
from torch import Tensor
from torch._inductor import aoti_compile_and_package, aoti_load_package

from samestep_kit import Floats, Setup, serve


class Exported(Eager):
    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self.exported: list[Floats] = []

    @torch.no_grad()
    def load(self, weights: list[Floats]) -> None:
        if self.exported and all(map(np.array_equal, weights, self.exported)):
            return
        super().load(weights)
        program = torch.export.export(self.model, (self.images[: self.setup.batch].clone(),))
        with tempfile.TemporaryDirectory() as folder:
            # Freezing makes the weights constants, so that they can be packed and batch norm folded into them.
            package = aoti_compile_and_package(
                program, package_path=f"{folder}/model.pt2", inductor_configs={"freezing": True}
            )
            self.compiled = aoti_load_package(package)
        self.exported = weights

    def forward(self, images: Tensor) -> Tensor:
        return self.compiled(images)


if __name__ == "__main__":
    serve(Exported)
