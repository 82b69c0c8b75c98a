"""tinygrad, with the whole step under TinyJit."""

from collections.abc import Iterator
from functools import partial
from importlib.metadata import version

import numpy as np
import profiling
import releases
from devices import processor_name
from network import Network, Style
from tinygrad import Context, Device, Tensor, TinyJit, Variable, nn
from tinygrad.uop.ops import UOp

from samestep_kit import Floats, Indices, Runner, Setup, serve


def optimiser(network: Network, setup: Setup) -> nn.optim.OptimizerGroup:
    """Each optimiser also gets the running statistics that are among its tensors, and its step computes them."""
    tensors, given = nn.state.get_parameters(network.layers), setup.optimizer
    if given.name == "sgd":
        return nn.optim.OptimizerGroup(nn.optim.SGD(tensors, setup.learning_rate, setup.momentum))
    decaying = {id(network.tensors[slot.index]) for slot in setup.tensors if slot.decays}
    groups: dict[float, list[Tensor]] = {}
    for tensor in tensors:
        groups.setdefault(given.weight_decay if id(tensor) in decaying else 0, []).append(tensor)
    return nn.optim.OptimizerGroup(
        *(
            nn.optim.AdamW(group, setup.learning_rate, *given.betas, given.epsilon, decay)
            for decay, group in groups.items()
        )
    )


def first_state(optimiser: nn.optim.Optimizer) -> list[tuple[Tensor, float]]:
    """Gives each tensor of an optimiser's state, with its value before the first step."""
    if isinstance(optimiser, nn.optim.LARS):
        return [(velocity, 0) for velocity in optimiser.b]
    return [(optimiser.b1_t, 1), (optimiser.b2_t, 1), *((moment, 0) for moment in optimiser.m + optimiser.v)]


class Tinygrad(Runner):
    version = version("tinygrad")

    def __init__(self, setup: Setup) -> None:
        releases.configure(setup.threads, tf32=setup.precision == "tf32")
        self.setup = setup
        self.images, self.labels = Tensor(setup.images).realize(), Tensor(setup.labels).realize()
        self.order = Tensor(np.zeros(len(setup.labels), np.int32)).realize()
        self.device, self.device_name = self.images.device.lower(), processor_name(self.images.device)
        dtype = {"bf16": "bfloat16", "fp16": "float16"}.get(setup.precision, "float32")
        self.style = Style(dtype, setup.options.get("results") == "contiguous", setup.batch if setup.prompt else 0)
        self.network = Network(setup.layers, self.style)
        if setup.task == "train":
            self.optimiser = optimiser(self.network, setup)
        work = {"train": self.step, "infer": self.logits, "generate": self.last_logits}[setup.task]
        self.read_prompt = TinyJit(partial(self.last_logits, position=0))
        self.compiled, self.profiled = TinyJit(work), TinyJit(work)

    def starts(self, batches: Indices) -> Iterator[UOp]:
        """Where each batch begins, in the data set or in `order`. The JIT takes it as a symbolic argument."""
        count, size = len(self.setup.labels), self.setup.batch
        start = Variable("start", 0, count - size)
        if not self.setup.shuffle:
            yield from (start.bind(int(batch[0])) for batch in batches)
            return
        for first in range(0, len(batches), count // size):
            part = batches[first : first + count // size]
            self.order.assign(Tensor(np.resize(part, count))).realize()
            yield from map(start.bind, range(0, part.size, size))

    def take(self, data: Tensor, start: UOp) -> Tensor:
        rows = slice(start, start + self.setup.batch)
        return data[self.order[rows]].contiguous() if self.setup.shuffle else data[rows]

    def logits(self, start: UOp) -> Tensor:
        return self.take(self.images, start).sequential(self.network.layers).float()

    def step(self, start: UOp) -> None:
        with releases.training():
            self.optimiser.zero_grad()
            self.logits(start).sparse_categorical_crossentropy(self.take(self.labels, start)).backward()
            self.optimiser.step()

    def last_logits(self, tokens: Tensor, position: int | UOp) -> Tensor:
        self.style.position = position
        *trunk, head = self.network.layers
        return head(tokens.sequential(trunk)[:, -1]).float()

    def decode(self, tokens: Indices, position: int) -> Floats:
        on_device = Tensor(np.ascontiguousarray(tokens)).realize()
        if not position:
            return self.read_prompt(on_device).numpy()
        return self.compiled(on_device, Variable("position", 1, self.setup.context - 1).bind(position)).numpy()

    def load(self, weights: list[Floats]) -> None:
        optimisers = self.optimiser.optimizers if self.setup.task == "train" else []
        state = [pair for part in optimisers for pair in first_state(part)]
        values = [(tensor, np.full(tensor.shape, value, np.float32)) for tensor, value in state]
        for tensor, value in [*zip(self.network.tensors, weights, strict=True), *values]:
            tensor.assign(Tensor(value)).realize()

    def train(self, batches: Indices) -> None:
        for start in self.starts(batches):
            self.compiled(start)
        Device.default.synchronize()

    def infer(self, batches: Indices) -> list[Floats]:
        return [self.compiled(start).numpy() for start in self.starts(batches)]

    def save(self) -> list[Floats]:
        return [tensor.numpy() for tensor in self.network.tensors]

    def profile(self, batches: Indices) -> dict[str, float]:
        with Context(JIT=2):  # captures the step without joining its kernels into a graph, which has only one time
            while self.profiled.cnt < 3:
                self.profiled(next(self.starts(batches)))
        return profiling.kernels(lambda: list(map(self.profiled, self.starts(batches))))

    def device_memory(self) -> int:
        return releases.memory_used()  # the JIT keeps all its buffers, so this is the peak


serve(Tinygrad)
