"""A network as people write it, and the same fitted to its data."""

import math
from collections import Counter
from collections.abc import Iterable
from typing import Annotated, Self

from pydantic import AfterValidator, Field, PositiveInt, field_validator, model_validator

from samestep import limits
from samestep.errors import UserError
from samestep.files import digest
from samestep.network import grammar
from samestep.network.grammar import Layers, LayerSpec
from samestep.network.layers import Attention, Conv, Dense, Embedding, Layer, Shape, Tensor, Unembedding, walk
from samestep.network.optimizers import Optimizer, Sgd
from samestep.schema import AnyCase, Frozen, Many, Size, Written
from samestep.terms import BASIC_LAYER_TYPES, Convention, TaskName


def slug_of(name: str) -> str:
    """Gives a model's name as one part of a path."""
    return name.replace("./", "folder/").replace("/", "--")


def _uses_hidden(specs: Iterable[LayerSpec]) -> bool:
    return any("hidden" in vars(spec).values() or _uses_hidden(spec.inner) for spec in specs)


USUAL_PROMPT, USUAL_TOKENS = 64, 32
_USUAL_RATE = 0.001  # where nothing is to be learnt


class NetworkSpec(Written):
    layers: Layers = ()
    checkpoint: Annotated[str, Field(min_length=1)] | None = None  # a folder or a name on the Hub, in place of layers
    revision: Annotated[str, Field(min_length=1, coerce_numbers_to_str=True)] | None = None
    learning_rate: Annotated[float, Field(gt=0, allow_inf_nan=False)] | None = None
    task: AnyCase[TaskName] | None = None  # None: `train`, or what a checkpoint is for
    optimizer: Optimizer = Sgd()
    context: Size | None = None  # makes it a model of the text
    prompt: Size | None = None
    tokens: Size | None = None
    input: Many[Size] | None = None  # made-up samples of this shape, in place of the images
    vocabulary: Size | None = None  # made-up tokens, in place of the text
    batch: Size | None = None
    steps: Annotated[PositiveInt, AfterValidator(limits.STEPS.check)] | None = None

    @field_validator("layers")
    @classmethod
    def _not_too_many(cls, layers: Layers) -> Layers:
        limits.LAYERS.check(grammar.count(layers))
        return layers

    @model_validator(mode="after")
    def _keys_go_together(self) -> Self:
        if bool(self.layers) == bool(self.checkpoint):
            raise ValueError("give its `layers` or a `checkpoint`, and not both")
        if self.revision and not self.checkpoint:
            raise ValueError("`revision` is that of a `checkpoint`, and there is none")
        if self.checkpoint:  # its other keys are judged once it has been read
            return self
        if not (self.learning_rate or self.input or self.vocabulary or self.task == "generate"):
            raise ValueError("learning_rate: this key is required")
        if self.input and (len(self.input) not in (1, 3) or self.windows or self.vocabulary):
            raise ValueError(
                "`input` is [channels, rows, columns] or [width]; for text, give `context` and `vocabulary`"
            )
        if self.vocabulary and not self.windows:
            raise ValueError("`vocabulary` needs a `context`, such as 64")
        if self.task == "generate" and self.context:
            raise ValueError("to `generate`, give `prompt` and `tokens`, and no `context`")
        if self.task != "generate" and (self.prompt or self.tokens):
            raise ValueError("`prompt` and `tokens` are for `task: generate`")
        if self.steps and (self.input or self.vocabulary):
            raise ValueError("made-up data has nothing to learn, so there is no full training; leave out `steps`")
        return self

    @property
    def windows(self) -> int:
        """The length of its windows of text, or 0 if it takes images."""
        if self.task == "generate":
            return (self.prompt or USUAL_PROMPT) + (self.tokens or USUAL_TOKENS)
        return self.context or 0

    @property
    def uses_hidden(self) -> bool:
        return _uses_hidden(self.layers)


class Checkpoint(Frozen):
    """Where a network's weights come from."""

    origin: str  # a name on the Hub, or a folder's whole path
    commit: str = ""  # empty for a folder
    files: tuple[str, ...]  # those that are read
    digest: str  # of the commit, or of those files


class Network(Frozen):
    name: str
    hidden: int | None
    task: TaskName
    learning_rate: float
    layers: tuple[Layer, ...]
    optimizer: Optimizer = Sgd()
    context: int = 0
    prompt: int = 0  # for `generate`: the part of the context that is given; the rest is generated
    checkpoint: Checkpoint | None = None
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
    def needs(self) -> set[str]:
        """What a manifest must list under `layers`: their types, and any special forms of them."""
        forms = {form for layer in walk(self.layers) if (form := layer.form)}
        return self.kinds | forms | (set() if self.has_a_head else {"any-output"})

    @property
    def has_a_head(self) -> bool:
        return isinstance(self.layers[-1], Dense | Unembedding)

    @property
    def slug(self) -> str:
        return slug_of(self.name)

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
        return self.needs <= set(BASIC_LAYER_TYPES) and not self.lacks_a_bias and self.runners_optimizer == Sgd()

    @property
    def key(self) -> str:
        """A digest of what it computes."""
        training = self.model_dump(exclude={"name", "hidden", "layers", "conventions"}, exclude_defaults=True)
        if self.checkpoint:
            training["checkpoint"] = self.checkpoint.digest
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
        """Per sample or token, by the dense count. Training adds two gradients a product, but none for the images."""
        if self.prompt:
            return self.forward_flop // self.context
        first = next((layer for layer in walk(self.layers) if layer.tensors), None)
        saved = first.flop if isinstance(first, Dense | Conv) else 0
        return 3 * self.forward_flop - saved if self.trains else self.forward_flop

    @property
    def weights_a_token(self) -> int:
        """How many weights generating a token must read: all but the embedding's tables, unless the head shares one."""
        tables = [math.prod(x.shape) for layer in self.layers if isinstance(layer, Embedding) for x in layer.tensors]
        return self.size - sum(tables[1:] if "unembedding" in self.kinds else tables)


def resolve(
    name: str, spec: NetworkSpec, shape: Shape, classes: int, hidden: int, checkpoint: Checkpoint | None = None
) -> Network:
    """Fits a network to data of this shape, or says at which layer that fails."""
    sizes, task = grammar.Sizes(hidden, classes, bool(spec.windows)), spec.task or "train"
    try:
        layers = grammar.fit(spec.layers, shape, sizes)
    except grammar.Misfit as error:
        raise UserError(f"network {name}: {error}") from None
    output, wanted = layers[-1].output if layers else shape, (*shape, classes) if spec.windows else (classes,)
    any_output = layers and (spec.input or spec.vocabulary or checkpoint) and task != "generate"
    if not any_output and (output != wanted or not isinstance(layers[-1], Dense | Unembedding)):
        advice = "" if task == "generate" else f"; for any other output, give it made-up {_made_up(spec)}"
        raise UserError(
            f"network {name}: layer {len(spec.layers)} ({spec.layers[-1].type}) gives shape {output}, but the last "
            f"layer must be dense with shape {wanted}, one logit for each class of the data{advice}"
        )
    if task == "train" and not any(layer.tensors for layer in walk(layers)):
        raise UserError(f"network {name} has no weights to train; give it `task: infer`")
    if task == "generate" and not all(layer.causal for layer in walk(layers) if isinstance(layer, Attention)):
        raise UserError(f"network {name} cannot generate, since its attention is not causal")
    return Network(
        name=name,
        hidden=hidden if spec.uses_hidden else None,
        layers=(*layers, *grammar.flattened(output)),
        context=spec.windows,
        prompt=spec.prompt or USUAL_PROMPT if task == "generate" else 0,
        checkpoint=checkpoint,
        training_batch=None if task == "train" else spec.batch,
        task=task,
        learning_rate=spec.learning_rate or _USUAL_RATE,
        optimizer=spec.optimizer,
        steps=spec.steps,
    )


def _made_up(spec: NetworkSpec) -> str:
    return "tokens, as in `vocabulary: 1000`" if spec.windows else "data, as in `input: [3, 32, 32]`"
