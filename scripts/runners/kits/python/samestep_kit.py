"""The runner protocol for Python (docs/protocol.md). It needs only NumPy 1.26 or later."""

from __future__ import annotations

import itertools
import json
import math
import os
import sys
import traceback
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from samestep_setup import Floats, Indices, Layer, Optimizer, Setup, Slot, read_setup, walk

__all__ = [
    "Floats",
    "Indices",
    "Layer",
    "Optimizer",
    "Runner",
    "Setup",
    "Slot",
    "Unavailable",
    "Unsupported",
    "serve",
    "walk",
]


class Unsupported(Exception):
    """The framework cannot do this cell."""


class Unavailable(Exception):
    """This host cannot do this cell."""


class Runner:
    """Subclass this, with a constructor that takes a Setup. Every method returns once the device has finished."""

    version: str
    device = "cpu"
    device_name = ""

    def load(self, weights: list[Floats]) -> None:
        """Takes these weights, and sets the optimiser's state to zero."""
        raise NotImplementedError

    def train(self, batches: Indices) -> None:
        """One step for each row of indices."""
        raise Unsupported("this runner does not train")

    def infer(self, batches: Indices) -> ArrayLike | Sequence[ArrayLike]:
        """The logits of each row of indices, in host memory."""
        raise Unsupported("this runner does not infer")

    def decode(self, tokens: Indices, position: int) -> ArrayLike:
        """Reads (batch, count) tokens into the key-value cache, from `position` on. Gives the last one's logits.

        At position 0 the tokens are a new prompt, and the cache starts afresh. After that they come one at a time.
        """
        raise Unsupported("this runner does not generate")

    def generate(self, tokens: Indices, position: int, steps: int) -> tuple[Sequence[ArrayLike], Sequence[ArrayLike]]:
        """Gives each step's likeliest tokens, and its logits. Replace this to choose the tokens on the device."""
        chosen, all_logits = [], []
        for _ in range(steps):
            all_logits.append(logits := np.asarray(self.decode(tokens, position)))
            chosen.append(logits.argmax(axis=-1).astype(np.int32))
            tokens, position = chosen[-1][:, None], position + tokens.shape[1]
        return chosen, all_logits

    def save(self) -> Sequence[ArrayLike]:
        """The weights, in the order and layout in which they were loaded."""
        raise NotImplementedError

    def profile(self, batches: Indices) -> dict[str, float]:
        """Does the task's work under the framework's profiler, and gives the seconds spent in each operation."""
        raise Unsupported("this runner has no profiler")

    def peak(self, steps: int) -> float:
        """Does this many equal blocks of the device's fastest float32 arithmetic, and gives their FLOP."""
        raise Unsupported("this runner does not measure a peak")

    def bandwidth(self, steps: int) -> float:
        """Reads a large buffer on the device this many times, and gives the bytes that it read."""
        raise Unsupported("this runner does not measure a bandwidth")

    def device_memory(self) -> int | None:
        """Peak bytes on the accelerator, if the framework tells."""
        return None

    def details(self) -> dict[str, str]:
        """Facts for the record, such as which BLAS kernel runs."""
        return {}


class _Sequence:
    """Where a generation stands."""

    tokens: Indices
    position = 0

    def go_on(self, runner: Runner, setup: Setup, request: dict[str, Any]) -> dict[str, Any]:
        if request["verb"] == "prompt":
            self.tokens, self.position = setup.images[np.fromfile(request["path"], "<i4"), : setup.prompt], 0
        steps = request.get("steps", 1)
        chosen, logits = runner.generate(self.tokens, self.position, steps)
        self.position += self.tokens.shape[1] + steps - 1
        self.tokens = np.asarray(chosen[-1], np.int32)[:, None]
        if request["out"]:
            np.asarray(logits, "<f4").tofile(request["out"])
        return {"tokens": np.asarray(chosen).tolist()}


def _mapped(path: str, shapes: Sequence[tuple[int, ...]]) -> list[Floats]:
    """Gives a weights file's tensors. They share its pages with other processes, until they are written to."""
    flat = np.asarray(np.memmap(path, "<f4", "c")) if shapes else np.empty(0, np.float32)
    ends = itertools.accumulate(map(math.prod, shapes))
    return [flat[end - math.prod(shape) : end].reshape(shape) for end, shape in zip(ends, shapes, strict=True)]


def _answer(runner: Runner, setup: Setup, sequence: _Sequence, request: dict[str, Any]) -> dict[str, Any]:
    verb = request["verb"]
    if verb == "load":
        runner.load(_mapped(request["path"], setup.parameters))
    elif verb in ("prompt", "generate"):
        return sequence.go_on(runner, setup, request)
    elif verb == "bandwidth":
        return {"bytes": runner.bandwidth(request["steps"])}
    elif verb == "save":
        with open(request["path"], "wb") as file:
            file.writelines(np.asarray(tensor, "<f4").tobytes() for tensor in runner.save())
    elif verb == "peak":
        return {"flop": runner.peak(request["steps"])}
    elif verb == "memory":
        used = runner.device_memory()
        return {} if used is None else {"device_mb": used / 2**20}
    elif verb in ("train", "infer", "profile"):
        batches = np.fromfile(request["path"], "<i4").reshape(request["steps"], request["batch"])
        result = getattr(runner, verb)(batches)
        if verb == "profile":
            return {"operations": result}
        if verb == "infer" and request["out"]:
            np.asarray(result, "<f4").tofile(request["out"])
    else:
        raise Unsupported(f"unknown verb {verb!r}")
    return {}


def serve(make_runner: Callable[[Setup], Runner]) -> None:
    """Answers the harness until it closes the channel."""
    for line in sys.stdin:
        request = json.loads(line)
        reply: dict[str, Any]
        try:
            if request["verb"] == "setup":
                setup = read_setup(request)
                runner, sequence = make_runner(setup), _Sequence()
                reply = {name: str(getattr(runner, name)) for name in ("version", "device", "device_name")}
                reply["details"] = runner.details()
            else:
                reply = _answer(runner, setup, sequence, request)
        except Unsupported as error:
            reply = {"unsupported": str(error)}
        except Unavailable as error:
            reply = {"unavailable": str(error)}
        except Exception as error:
            traceback.print_exc()
            reply = {"error": f"{type(error).__name__}: {error}"}
        print(json.dumps(reply), file=_CHANNEL, flush=True)


# The channel is taken on import, and standard output joins standard error. What a framework printed before the kit was
# imported still reaches the harness, which logs it and waits for the reply to `setup`.
_CHANNEL = os.fdopen(os.dup(1), "w")
os.dup2(2, 1)
