"""The protocol's verbs, spoken to one live runner (docs/protocol.md)."""

import contextlib
import functools
import math
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, Protocol, TypeVar

import numpy as np
from pydantic import BaseModel, ValidationError

from samestep import protocol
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
    problem, network = cell.problem, cell.problem.network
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
        classes=problem.dataset.classes,
        layers=protocol.layer_tree(network.layers),
        parameters=list(network.parameters.values()),
        optimizer=network.runners_optimizer,
        context=network.context,
    )


def _read(reply: dict[str, Any], kind: type[M], complaint: str) -> M:
    try:
        return kind.model_validate(reply)
    except ValidationError:
        raise CellError("failed", complaint) from None


class Session:
    """Methods that make the runner work return the seconds from request to reply."""

    def __init__(
        self, cell: Cell, channel: Channel, scratch: Path, reply: dict[str, Any], startup_s: float, opener: Opener
    ) -> None:
        self.cell, self.channel, self.startup_s = cell, channel, startup_s
        self.worked: list[Slice] = []  # each request to train or infer
        self._scratch, self._opener = scratch, opener
        hello = _read(reply, protocol.Hello, "its reply to setup must give `version` and `device` as strings")
        self.version, self.device = hello.version[:80], hello.device[:80]
        self.device_name, self.details = hello.device_name, hello.details

    def _ask(self, request: protocol.Request) -> tuple[dict[str, Any], float]:
        return self.channel.ask(**request.model_dump())

    def again(self, cell: Cell, assignment: Assignment) -> "Session":
        """Sets the same process up for another network. Only `check --explore` does so, and never with protocol 1."""
        reply, seconds = self._ask(setup_request(cell, assignment.handed_over(self._scratch)))
        return Session(cell, self.channel, self._scratch, reply, seconds, self._opener)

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
        write_raw(path := self._scratch / "weights.f32", inputs.pack(weights))
        self._ask(protocol.Weights(verb="load", path=str(path)))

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
        request = setup_request(cell, assignment.handed_over(scratch))
        start = time.perf_counter()
        channel = launch(cell.program, installed, cell.device, cell.threads, home or scratch / "home", log, timeout)
        with contextlib.closing(channel):
            hello, _ = channel.ask(**request.model_dump())
            opener = functools.partial(open_session, log=log, timeout=timeout, any_device=any_device)
            session = Session(cell, channel, scratch, hello, time.perf_counter() - start, opener)
            channel.family()
            if session.device != cell.device and not any_device:
                name = f" ({session.device_name})" if session.device_name else ""
                raise CellError("failed", f"it was asked for {cell.device}, but ran on {session.device}{name}")
            yield session
