"""ORTModule: ONNX Runtime runs the forward and backward passes, and PyTorch the loss and the update."""

import onnxruntime
import torch
from biased import BiasedVariance
from onnxruntime.training.ortmodule import ORTModule

from samestep_kit import Floats, Indices, Setup, serve


class SharedCores(onnxruntime.SessionOptions):
    """Threads that would otherwise take every core, and spin there while PyTorch's work."""

    def __init__(self) -> None:
        super().__init__()
        self.intra_op_num_threads = torch.get_num_threads()
        self.add_session_config_entry("session.force_spinning_stop", "1")


class Wrapped(BiasedVariance):
    version = onnxruntime.__version__

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        onnxruntime.SessionOptions = SharedCores  # ORTModule takes no options for its sessions
        # ORTModule marks its work for NVIDIA's profiler, which raises an error in a CPU build of PyTorch.
        torch.cuda.nvtx.range_push = torch.cuda.nvtx.range_pop = lambda *_: None
        self.model = ORTModule(self.model).train(setup.task == "train")

    @torch.no_grad()
    def infer(self, batches: Indices) -> list[Floats]:
        return [self.forward(images).numpy() for images in self.take(self.images, batches)]


if __name__ == "__main__":
    serve(Wrapped)
