"""What a family makes of a config: layers as people write them, and where each of their tensors lies."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from samestep import limits
from samestep.terms import TaskName

Array = NDArray[Any]

_ACTIVATIONS = {
    **dict.fromkeys(("gelu_new", "gelu_fast", "gelu_pytorch_tanh"), "gelu-tanh"),
    **dict.fromkeys(("silu", "swish"), "silu"),
    **{name: name for name in ("gelu", "relu", "tanh")},
}


class Refusal(Exception):
    """A checkpoint cannot be used. The message follows its name."""


class Config:
    """A checkpoint's config.json."""

    def __init__(self, values: Mapping[str, Any]) -> None:
        self._values = values

    def get(self, key: str, default: Any = None) -> Any:
        value = self._values.get(key)
        return default if value is None else value

    def size(self, key: str, default: int | None = None) -> int:
        value = self.get(key, default)
        if type(value) is not int or value < 1:
            raise Refusal(f"needs a whole number above 0 for `{key}` in its config.json, and not {value!r}")
        return value

    def depth(self, key: str) -> int:
        """Gives a number of blocks, and refuses one that no network may have."""
        if (count := self.size(key)) > limits.LAYERS.most:
            raise Refusal(f"is past the limit of {limits.LAYERS}")
        return count

    def depths(self, key: str, default: Sequence[int] | None = None) -> list[int]:
        counts = self.sizes(key, default)
        Config({key: sum(counts)}).depth(key)
        return counts

    def sizes(self, key: str, default: Sequence[int] | None = None) -> list[int]:
        values = self.get(key, default)
        return [Config({key: value}).size(key) for value in (values if isinstance(values, list | tuple) else [None])]

    def part(self, key: str) -> "Config":
        if not isinstance(values := self.get(key, {}), dict):
            raise Refusal(f"needs a mapping for `{key}` in its config.json")
        return Config(values)

    def choice(self, key: str, implemented: Sequence[Any]) -> Any:
        """Gives an option's value, or refuses one that is not implemented. The first is the default."""
        if (value := self.get(key, implemented[0])) not in implemented:
            raise Refusal(f"has the option {key}={str(value)[:80]}, which is not implemented")
        return value

    def require(self, **only_values: Any) -> None:
        for key, value in only_values.items():
            self.choice(key, [value])

    def only_has(self, keys: Collection[str]) -> None:
        self.require(**dict.fromkeys(self._values.keys() - set(keys)))

    def activation(self, key: str, default: str) -> str:
        return _ACTIVATIONS[self.choice(key, [default, *_ACTIVATIONS])]


class Source(NamedTuple):
    """One of the network's tensors, made from some of the checkpoint's."""

    names: tuple[str, ...]
    convert: Callable[..., Array] = np.asarray


@dataclass
class Blueprint:
    task: TaskName  # what it is for
    prefix: str = ""  # that its tensors' names have if it was saved with a head
    unused: str = "$^"  # matches the names of tensors that cannot change its output
    heads: str = "$^"  # matches those of a head that is left out
    input: tuple[int, ...] | None = None
    vocabulary: int | None = None
    longest_context: int | None = None
    layers: list[object] = field(default_factory=list)
    sources: list[Source] = field(default_factory=list)  # in the order of the layers' tensors

    def take(self, module: str, *tensors: str) -> None:
        """Takes the next tensors as they are: by default a module's weight and its bias."""
        self.sources += [Source((f"{module}.{name}",)) for name in tensors or ("weight", "bias")]
