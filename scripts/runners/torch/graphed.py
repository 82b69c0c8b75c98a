"""The eager or the compiled step, batch assembly included, captured once as a CUDA graph and replayed."""

import torch
from compiled import Compiled
from runner import Eager
from torch import Tensor

from samestep_kit import Floats, Indices, Setup, serve

WARM_UP_STEPS = 3  # cuBLAS and cuDNN choose and allocate on their first calls, which a capture does not allow


class Graphed(Eager):
    capturable = True

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        # A graph reads fixed addresses, so even consecutive batches are gathered, through this buffer.
        self.rows = torch.zeros(setup.batch, dtype=torch.int32, device=self.place)
        side = torch.cuda.Stream()
        side.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(side):
            for _ in range(WARM_UP_STEPS):
                self.work()
        torch.cuda.current_stream().wait_stream(side)
        self.optimiser.zero_grad()
        self.graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(self.graph):
            self.logits = self.work()

    def work(self) -> Tensor | None:
        images = self.images.index_select(0, self.rows)
        if self.setup.task == "infer":
            with torch.no_grad():
                return self.forward(images)
        self.step(images, self.labels.index_select(0, self.rows))
        return None

    def replay(self, rows: Tensor) -> Tensor:
        self.rows.copy_(rows)
        self.graph.replay()
        return self.logits

    def train(self, batches: Indices) -> None:
        for rows in torch.from_numpy(batches).to(self.place):
            self.replay(rows)
        torch.cuda.synchronize()

    def infer(self, batches: Indices) -> Floats:
        logits = [self.replay(rows).clone() for rows in torch.from_numpy(batches).to(self.place)]
        return torch.stack(logits).cpu().numpy()


class CompiledAndGraphed(Graphed, Compiled):
    pass


if __name__ == "__main__":
    serve(lambda setup: (CompiledAndGraphed if setup.options.get("step") == "compiled" else Graphed)(setup))
