import torch
from onnxruntime.training.ortmodule import ORTModule

torch.cuda.nvtx.range_push = torch.cuda.nvtx.range_pop = lambda *_: None  # a CPU build of PyTorch has no NVTX


class Network(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.position = torch.nn.Parameter(torch.randn(3, 4))
        self.norm = torch.nn.LayerNorm(4, bias=False)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.norm(x + self.position)


print("due an answer, and no crash", flush=True)
with torch.no_grad():
    ORTModule(Network()).eval()(torch.randn(2, 3, 4))
