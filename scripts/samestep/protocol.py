"""The messages between the harness and a runner. docs/protocol.md says what each means."""

import itertools
import math
from collections.abc import Iterable, Iterator
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, Field, StrictStr

from samestep.network.layers import Branches, Layer, Shape
from samestep.network.optimizers import Optimizer
from samestep.schema import Frozen
from samestep.terms import Device, Precision, TaskName

_IN_EVERY_LAYER = {"kernel": 0, "stride": 0, "padding": 0}


class Setup(Frozen):
    verb: Literal["setup"] = "setup"
    protocol: int  # the manifest's own number
    runner: str
    options: dict[str, str]
    device: Device
    precision: Precision
    threads: int
    task: TaskName
    batch: int
    batch_varies: bool
    shuffle: bool
    learning_rate: float
    momentum: float
    images: str
    labels: str
    count: int
    shape: Shape
    classes: int
    layers: list[dict[str, Any]]
    parameters: list[Shape]
    optimizer: Optimizer
    context: int
    prompt: int
    checkpoint: str | None


class Slot(Frozen):
    """One tensor of a layer."""

    name: str
    shape: Shape
    index: int
    trained: bool
    decays: bool


def layer_tree(layers: Iterable[Layer], indices: Iterator[int] | None = None) -> list[dict[str, Any]]:
    """Writes out the layers: each with its fields, and with its tensors numbered in order."""
    indices, tree = indices or itertools.count(), []
    for layer in layers:
        slots = [
            Slot(name=x.name, shape=x.shape, index=next(indices), trained=x.trained, decays=x.decays).model_dump()
            for x in layer.tensors
        ]
        tree.append(_IN_EVERY_LAYER | layer.model_dump() | {"tensors": slots})
        if isinstance(layer, Branches):
            tree[-1] |= {"body": layer_tree(layer.body, indices), "shortcut": layer_tree(layer.shortcut, indices)}
    return tree


class Weights(Frozen):
    verb: Literal["load", "save"]
    path: str


class Batches(Frozen):
    verb: Literal["train", "profile"]
    path: str
    steps: int
    batch: int


class Infer(Frozen):
    verb: Literal["infer"] = "infer"
    path: str
    steps: int
    batch: int
    out: str | None


class Prompt(Frozen):
    verb: Literal["prompt"] = "prompt"
    path: str
    batch: int
    out: str | None


class Generate(Frozen):
    verb: Literal["generate"] = "generate"
    steps: int
    out: str | None


class Memory(Frozen):
    verb: Literal["memory"] = "memory"


class Peak(Frozen):
    verb: Literal["peak", "bandwidth"] = "peak"
    steps: int


Request = Setup | Weights | Batches | Infer | Prompt | Generate | Memory | Peak


def _number_or_none(value: object) -> object:
    return value if isinstance(value, int | float) and math.isfinite(value) else None


def _few_strings(details: object) -> dict[str, str]:
    pairs = list(details.items())[:20] if isinstance(details, dict) else []
    return {str(key)[:80]: str(value)[:200] for key, value in pairs}


class Hello(BaseModel):
    """The reply to `setup`. Like the other replies, it may hold keys that the harness does not know."""

    version: StrictStr
    device: StrictStr
    device_name: Annotated[str, BeforeValidator(lambda name: str(name or "")[:120])] = ""
    details: Annotated[dict[str, str], BeforeValidator(_few_strings)] = Field(default_factory=dict)


class Profiled(BaseModel):
    operations: dict[str, Annotated[float, Field(strict=True, allow_inf_nan=False)]]


class Chosen(BaseModel):
    """The reply to `prompt` or `generate`."""

    tokens: list[list[Annotated[int, Field(strict=True, ge=0)]]]  # by step and sample


class Figures(BaseModel):
    """The reply to `memory`, `peak` or `bandwidth`."""

    device_mb: Annotated[float | None, BeforeValidator(_number_or_none)] = None
    flop: Annotated[float | None, BeforeValidator(_number_or_none)] = None
    bytes: Annotated[float | None, BeforeValidator(_number_or_none)] = None
