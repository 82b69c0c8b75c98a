"""A network as people write it, and the same fitted to its data."""

import math
from collections import Counter
from collections.abc import Iterable
from typing import Annotated

from pydantic import AfterValidator, Field, PositiveInt, field_validator

from samestep import limits
from samestep.errors import UserError
from samestep.files import digest
from samestep.network import grammar
from samestep.network.grammar import Layers, LayerSpec
from samestep.network.layers import Conv, Dense, Layer, Shape, Tensor, walk
from samestep.network.optimizers import Optimizer, Sgd
from samestep.schema import AnyCase, Frozen, Size, Written
from samestep.terms import BASIC_LAYER_TYPES, Convention, TaskName


def _uses_hidden(specs: Iterable[LayerSpec]) -> bool:
    return any("hidden" in vars(spec).values() or _uses_hidden(spec.inner) for spec in specs)


class NetworkSpec(Written):
    layers: Layers = Field(min_length=1)
    learning_rate: float = Field(gt=0, allow_inf_nan=False)
    task: AnyCase[TaskName] = "train"
    optimizer: Optimizer = Sgd()
    context: Size | None = None  # makes it a model of the text
    batch: Size | None = None
    steps: Annotated[PositiveInt, AfterValidator(limits.STEPS.check)] | None = None

    @field_validator("layers")
    @classmethod
    def _not_too_many(cls, layers: Layers) -> Layers:
        limits.LAYERS.check(grammar.count(layers))
        return layers

    @property
    def uses_hidden(self) -> bool:
        return _uses_hidden(self.layers)


class Network(Frozen):
    name: str
    hidden: int | None
    task: TaskName
    learning_rate: float
    layers: tuple[Layer, ...]
    optimizer: Optimizer = Sgd()
    context: int = 0
    steps: int | None = None  # of the full training, in place of the setting `epochs`
    training_batch: int | None = None  # for `infer`: the batch with which the reference trains its weights
    conventions: tuple[Convention, ...] = ()  # the runner's; they do not make it another network

    @property
    def label(self) -> str:
        return f"{self.name}({self.hidden})" if self.hidden else self.name

    @property
    def kinds(self) -> set[str]:
        """The types of its layers."""
        return {layer.type for layer in walk(self.layers)}

    @property
    def lacks_a_bias(self) -> bool:
        return not all(getattr(layer, "bias", True) for layer in walk(self.layers))

    @property
    def trains(self) -> bool:
        """Whether its task updates the weights, and so needs gradients and an optimiser."""
        return self.task == "train"

    @property
    def runners_optimizer(self) -> Optimizer:
        """The optimiser that a runner must have. One that only infers needs none, and is told of the plain one."""
        return self.optimizer if self.trains else Sgd()

    def following(self, conventions: Iterable[Convention]) -> "Network":
        """Gives the network with those of a runner's conventions that concern it."""
        concerned = {"epsilon-hat": self.runners_optimizer.name == "adamw"}
        return self.model_copy(update={"conventions": tuple(name for name in conventions if concerned[name])})

    @property
    def is_plain(self) -> bool:
        """Whether it has only the basic layers, with their biases, and needs no optimiser but SGD."""
        return self.kinds <= set(BASIC_LAYER_TYPES) and not self.lacks_a_bias and self.runners_optimizer == Sgd()

    @property
    def key(self) -> str:
        """A digest of what it computes."""
        training = self.model_dump(exclude={"name", "hidden", "layers", "conventions"}, exclude_defaults=True)
        return digest(training | {"layers": [layer.model_dump() for layer in self.layers]})

    @property
    def named_layers(self) -> dict[str, Layer]:
        """Each layer by its name, such as `conv2`, in the order of the forward pass."""
        seen, named = Counter[str](), {}
        for layer in walk(self.layers):
            seen[layer.type] += 1
            named[f"{layer.type}{seen[layer.type]}"] = layer
        return named

    @property
    def tensors(self) -> dict[str, Tensor]:
        """Each tensor by its full name, such as `conv2.bias`, in the order of a weights file."""
        return {f"{name}.{x.name}": x for name, layer in self.named_layers.items() for x in layer.tensors}

    @property
    def parameters(self) -> dict[str, Shape]:
        return {name: tensor.shape for name, tensor in self.tensors.items()}

    @property
    def size(self) -> int:
        return sum(math.prod(shape) for shape in self.parameters.values())

    @property
    def scratch(self) -> int:
        """How many values the reference keeps for one sample."""
        return sum(layer.scratch for layer in walk(self.layers))

    @property
    def forward_flop(self) -> int:
        return sum(layer.flop for layer in walk(self.layers))

    @property
    def flop(self) -> int:
        """Per sample, by the dense count. Training adds two gradients a product, but none for the images."""
        first = next(layer for layer in walk(self.layers) if layer.tensors)
        saved = first.flop if isinstance(first, Dense | Conv) else 0
        return 3 * self.forward_flop - saved if self.trains else self.forward_flop


def resolve(name: str, spec: NetworkSpec, shape: Shape, classes: int, hidden: int) -> Network:
    """Fits a network to data of this shape, or says at which layer that fails."""
    try:
        layers = grammar.fit(spec.layers, shape, grammar.Sizes(hidden, classes, bool(spec.context)))
    except grammar.Misfit as error:
        raise UserError(f"network {name}: {error}") from None
    output, wanted = layers[-1].output if layers else shape, (*shape, classes) if spec.context else (classes,)
    if output != wanted or not isinstance(layers[-1], Dense):
        raise UserError(
            f"network {name}: layer {len(spec.layers)} ({spec.layers[-1].type}) gives shape {output}, but the last "
            f"layer must be dense with shape {wanted}, one logit for each class of the data"
        )
    return Network(
        name=name,
        hidden=hidden if spec.uses_hidden else None,
        layers=tuple(layers),
        context=spec.context or 0,
        training_batch=None if spec.task == "train" else spec.batch,
        **spec.model_dump(include={"task", "learning_rate", "optimizer", "steps"}),
    )
