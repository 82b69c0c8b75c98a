"""The protocol's verbs, spoken to one live runner (docs/protocol.md)."""

import contextlib
import functools
import math
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np
from pydantic import BaseModel, ValidationError

from samestep import protocol
from samestep.checkpoints.files import fetch
from samestep.driver.channel import Channel
from samestep.driver.launch import launch
from samestep.errors import CellError
from samestep.network.optimizers import MOMENTUM
from samestep.plan.cells import Cell, Problem
from samestep.prepare.builds import install
from samestep.prepare.data import Split, write_raw
from samestep.reference import inputs
from samestep.reference.model import Array, Weights
from samestep.store.rounds import Slice

M = TypeVar("M", bound=BaseModel)


class Assignment(Protocol):
    """A problem with the data that a runner is given for it."""

    @property
    def problem(self) -> Problem: ...

    def handed_over(self, scratch: Path) -> Split: ...


Opener = Callable[[Cell, Assignment], AbstractContextManager["Session"]]


def setup_request(cell: Cell, data: Split) -> protocol.Setup:
    """The request that opens a session."""
    assert cell.program
    problem, network, checkpoint = cell.problem, cell.problem.network, cell.problem.network.checkpoint
    return protocol.Setup(
        protocol=cell.program.setup.protocol,
        runner=cell.runner,
        options=cell.program.setup.options,
        device=cell.device,
        precision=problem.precision,
        threads=cell.threads,
        task=network.task,
        batch=problem.batch,
        batch_varies=cell.extra == "varying-batch",
        shuffle=problem.shuffle,
        learning_rate=network.learning_rate,
        momentum=MOMENTUM,
        images=str(data.images_path),
        labels=str(data.labels_path),
        count=data.count,
        shape=data.shape,
        classes=network.layers[-1].output[-1],
        layers=protocol.layer_tree(network.layers),
        parameters=list(network.parameters.values()),
        optimizer=network.runners_optimizer,
        context=network.context,
        prompt=network.prompt,
        checkpoint=str(fetch(checkpoint, *checkpoint.files)) if checkpoint else None,
    )


def _read(reply: dict[str, Any], kind: type[M], complaint: str) -> M:
    try:
        return kind.model_validate(reply)
    except ValidationError:
        raise CellError("failed", complaint) from None


class Generation(NamedTuple):
    """What a runner has generated since its last prompt."""

    batch: Array  # the indices of the prompts
    tokens: Array  # for each of them, the token chosen after it and after each step

    @property
    def steps(self) -> int:
        return int(self.tokens.shape[1]) - 1


class Session:
    """Methods that make the runner work return the seconds from request to reply."""

    def __init__(
        self, cell: Cell, data: Split, request: protocol.Setup, channel: Channel, scratch: Path, opener: Opener
    ) -> None:
        """Sets a process up for a cell."""
        self.cell, self.data, self.channel = cell, data, channel
        reply, self.startup_s = self._ask(request)
        self.worked: list[Slice] = []  # each request to train, infer or generate
        self.generation: Generation | None = None
        self.prompts_s: list[float] = []
        self._loaded: Path | None = None
        self._scratch, self._opener = scratch, opener
        hello = _read(reply, protocol.Hello, "its reply to setup must give `version` and `device` as strings")
        self.version, self.device = hello.version[:80], hello.device[:80]
        self.device_name, self.details = hello.device_name, hello.details

    def _ask(self, request: protocol.Request) -> tuple[dict[str, Any], float]:
        return self.channel.ask(**request.model_dump())

    def again(self, cell: Cell, assignment: Assignment) -> "Session":
        """Sets the same process up for another network. Only `check --explore` does so, and never with protocol 1."""
        data = assignment.handed_over(self._scratch)
        return Session(cell, data, setup_request(cell, data), self.channel, self._scratch, self._opener)

    def another(self, assignment: Assignment) -> AbstractContextManager["Session"]:
        """Starts a second process of this runner, for another problem."""
        return self._opener(self.cell.model_copy(update={"problem": assignment.problem, "extra": None}), assignment)

    def _written(self, batches: Array) -> dict[str, Any]:
        write_raw(path := self._scratch / "batches.i32", batches.astype("<i4"))
        return {"path": str(path), "steps": len(batches), "batch": batches.shape[1]}

    def run(self, verb: str, batches: Array) -> tuple[dict[str, Any], float]:
        """Sends batches with a verb that the protocol does not have, to a benchmark's own runner."""
        return self.channel.ask(verb, **self._written(batches))

    def load(self, weights: Weights) -> None:
        """Sends weights, unless the runner has them already and cannot have changed them."""
        mapped = weights.path if isinstance(weights, inputs.MappedWeights) else None
        if mapped and mapped == self._loaded and not self.cell.problem.network.trains:
            return
        if not mapped:
            write_raw(self._scratch / "weights.f32", inputs.pack(weights))
        self._ask(protocol.Weights(verb="load", path=str(mapped or self._scratch / "weights.f32")))
        self._loaded, self.generation = mapped, None

    def _work(self, request: protocol.Batches | protocol.Infer) -> float:
        _, seconds = self._ask(request)
        self.worked.append((request.steps, seconds))
        return seconds

    def train(self, batches: Array) -> float:
        return self._work(protocol.Batches(verb="train", **self._written(batches)))

    def infer(self, batches: Array) -> float:
        """Infers, and leaves the logits with the runner."""
        return self._work(protocol.Infer(out=None, **self._written(batches)))

    def logits(self, batches: Array) -> tuple[Array, float]:
        _, seconds = self._ask(protocol.Infer(out=str(path := self._scratch / "logits.f32"), **self._written(batches)))
        return _take(path, (batches.size, *self.cell.problem.network.layers[-1].output), "logits"), seconds

    def _choose(self, request: protocol.Prompt | protocol.Generate, steps: int) -> tuple[Array, Array, float]:
        """Gives the tokens that a request chose, its logits if it asked for them, and its seconds."""
        reply, seconds = self._ask(request)
        batch, classes = self.cell.problem.batch, self.cell.problem.network.layers[-1].output[-1]
        tokens = _read(reply, protocol.Chosen, f"its reply to {request.verb} must list `tokens` for each step").tokens
        if len(tokens) != steps or any(len(row) != batch or max(row) >= classes for row in tokens):
            raise CellError(
                "wrong", f"asked for {steps} steps, it did not give one known token for each, so it skips some"
            )
        logits = _take(Path(request.out), (steps, batch, classes), "logits") if request.out else np.empty((steps, 0))
        return np.array(tokens).T, logits, seconds

    def _out(self, wanted: bool) -> str | None:
        return str(self._scratch / "logits.f32") if wanted else None

    def prompt(self, batch: Array, with_logits: bool = False) -> tuple[Array, float]:
        request = protocol.Prompt(path=self._written(batch[None])["path"], batch=len(batch), out=self._out(with_logits))
        tokens, logits, seconds = self._choose(request, 1)
        self.generation = Generation(batch, tokens)
        self.prompts_s.append(seconds)
        return logits[0], seconds

    def generate(self, steps: int, with_logits: bool = False) -> tuple[Array, float]:
        assert self.generation
        tokens, logits, seconds = self._choose(protocol.Generate(steps=steps, out=self._out(with_logits)), steps)
        self.generation = self.generation._replace(tokens=np.hstack([self.generation.tokens, tokens]))
        self.worked.append((steps, seconds))
        return logits, seconds

    def save_flat(self) -> tuple[Array, float]:
        _, seconds = self._ask(protocol.Weights(verb="save", path=str(path := self._scratch / "saved.f32")))
        return _take(path, (self.cell.problem.network.size,), "weights"), seconds

    def save(self) -> Weights:
        return inputs.unpack(self.cell.problem.network, self.save_flat()[0])

    def time_to_write(self, array: Array) -> float:
        """The seconds that it takes the harness to write this where the runner writes."""
        start = time.perf_counter()
        write_raw(self._scratch / "probe.f32", array)
        return time.perf_counter() - start

    def profile(self, batches: Array) -> dict[str, float]:
        """The seconds that each operation took, by the framework's own profiler."""
        reply, _ = self._ask(protocol.Batches(verb="profile", **self._written(batches)))
        return _read(reply, protocol.Profiled, "its reply to profile must map `operations` to seconds").operations

    def device_mb(self) -> float | None:
        return protocol.Figures.model_validate(self._ask(protocol.Memory())[0]).device_mb

    def peak(self, steps: int) -> tuple[float, float]:
        """The FLOP of so many blocks of the device's fastest arithmetic, and the seconds that they took."""
        reply, seconds = self._ask(protocol.Peak(steps=steps))
        return protocol.Figures.model_validate(reply).flop or 0, seconds

    def bandwidth(self, steps: int) -> tuple[float, float]:
        """The bytes of so many passes over a large buffer on the device, and the seconds that they took."""
        reply, seconds = self._ask(protocol.Peak(verb="bandwidth", steps=steps))
        return protocol.Figures.model_validate(reply).bytes or 0, seconds


def _take(path: Path, shape: tuple[int, ...], what: str) -> Array:
    """Reads a runner's file and removes it, so that it cannot pass for the answer to a later request."""
    size = path.stat().st_size if path.is_file() else 0
    if size != 4 * math.prod(shape):
        raise CellError("failed", f"it wrote {size} bytes of {what}, where {4 * math.prod(shape)} were due")
    array = np.fromfile(path, "<f4").reshape(shape)
    path.unlink()
    return array


@contextlib.contextmanager
def open_session(
    cell: Cell,
    assignment: Assignment,
    log: Path,
    timeout: float,
    home: Path | None = None,
    any_device: bool = False,
) -> Iterator[Session]:
    """A fresh process, set up for the cell. Without a `home`, it starts with empty compilation caches."""
    assert cell.program
    installed = install(cell.program, log)
    with tempfile.TemporaryDirectory(prefix="samestep-", ignore_cleanup_errors=True) as folder:
        scratch = Path(folder)
        request = setup_request(cell, data := assignment.handed_over(scratch))
        channel = launch(cell.program, installed, cell.device, cell.threads, home or scratch / "home", log, timeout)
        with contextlib.closing(channel):
            opener = functools.partial(open_session, log=log, timeout=timeout, any_device=any_device)
            session = Session(cell, data, request, channel, scratch, opener)
            channel.family()
            if session.device != cell.device and not any_device:
                name = f" ({session.device_name})" if session.device_name else ""
                raise CellError("failed", f"it was asked for {cell.device}, but ran on {session.device}{name}")
            yield session
