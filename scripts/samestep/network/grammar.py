"""Layers as people write them, each with the rule that gives its output's shape."""

import math
from collections.abc import Iterable
from typing import Annotated, Any, ClassVar, Literal, NamedTuple, get_args

from pydantic import AfterValidator, BeforeValidator, Field, NonNegativeInt

from samestep import limits
from samestep.errors import unknown
from samestep.network import layers
from samestep.network.layers import Layer, Shape
from samestep.schema import AnyCase, Size, Written

Padding = Annotated[NonNegativeInt, AfterValidator(limits.SIZE.check)]
Epsilon = Annotated[float, Field(gt=0, le=1)]
Width = Size | AnyCase[Literal["hidden", "classes"]]


class Sizes(NamedTuple):
    """What the settings and the data say of a network."""

    hidden: int
    classes: int
    text: bool
    embedding: Shape = ()  # the shape of its table of tokens, once there is one

    def width(self, width: int | str) -> int:
        return getattr(self, width) if isinstance(width, str) else width


class Misfit(Exception):
    """A layer does not fit its input. The message starts with its position."""


def _need(shape: Shape, what: str, *ranks: int) -> None:
    if len(shape) not in ranks:
        kind = {1: "flat", 2: "a sequence", 3: "an image"}[len(shape)]
        raise ValueError(f"needs {what}, but its input is {kind}, of shape {shape}")


def _windows(shape: Shape, kernel: int, stride: int, padding: int = 0) -> Shape:
    _need(shape, "channels, rows and columns", 3)
    if kernel > min(shape[1:]) + 2 * padding:
        raise ValueError(f"has a {kernel}x{kernel} window, which does not fit its input of shape {shape}")
    return tuple((side + 2 * padding - kernel) // stride + 1 for side in shape[1:])


def flattened(shape: Shape) -> list[Layer]:
    return [layers.Plain(type="flatten", input=shape, output=(math.prod(shape),))] if len(shape) == 3 else []


class Spec(Written):
    bare: ClassVar[str] = ""  # the key that a bare value sets, as in `dense: 64`

    @property
    def inner(self) -> tuple["LayerSpec", ...]:
        return ()


class Plain(Spec):
    type: layers.PlainType

    def fit(self, shape: Shape, _: Sizes) -> list[Layer]:
        if self.type != "flatten":
            return [layers.Plain(type=self.type, input=shape, output=shape)]
        _need(shape, "an image", 1, 3)
        return flattened(shape)


class Dense(Spec):
    bare = "units"
    type: Literal["dense"]
    units: Width
    bias: bool = True

    def fit(self, shape: Shape, sizes: Sizes) -> list[Layer]:
        shape = before[0].output if (before := flattened(shape)) else shape
        return [*before, layers.Dense(input=shape, output=(*shape[:-1], sizes.width(self.units)), bias=self.bias)]


class Conv(Spec):
    bare = "channels"
    type: Literal["conv"]
    channels: Size
    kernel: Size = 3
    stride: Size = 1
    padding: Padding = 0
    groups: Size = 1
    bias: bool = True

    def fit(self, shape: Shape, _: Sizes) -> list[Layer]:
        output = (self.channels, *_windows(shape, self.kernel, self.stride, self.padding))
        if shape[0] % self.groups or self.channels % self.groups:
            raise ValueError(
                f"has {self.groups} groups, which must divide both {shape[0]} and {self.channels} channels"
            )
        return [layers.Conv(input=shape, output=output, **self.model_dump(exclude={"channels"}))]


class Pool(Spec):
    bare = "kernel"
    type: Literal["maxpool", "avgpool"]
    kernel: Size | None = None
    stride: Size | None = None
    padding: Padding = 0

    def fit(self, shape: Shape, _: Sizes) -> list[Layer]:
        _need(shape, "channels, rows and columns", 3)
        kernel = self.kernel or (2 if self.type == "maxpool" else 0)
        if not kernel and (self.stride or self.padding):
            raise ValueError("has a stride or padding, and so needs a kernel")
        if 2 * self.padding > kernel:
            raise ValueError(f"has a padding of {self.padding}, which is more than half its kernel")
        sizes = {"kernel": kernel, "stride": self.stride or kernel, "padding": self.padding}
        output = (shape[0], *(_windows(shape, **sizes) if kernel else (1, 1)))
        return [layers.Pool(type=self.type, input=shape, output=output, **sizes)]


class Upsample(Spec):
    bare = "factor"
    type: Literal["upsample"]
    factor: Size = 2

    def fit(self, shape: Shape, _: Sizes) -> list[Layer]:
        _need(shape, "channels, rows and columns", 3)
        output = (shape[0], *(side * self.factor for side in shape[1:]))
        return [layers.Upsample(input=shape, output=output, stride=self.factor)]


class BatchNorm(Spec):
    type: Literal["batchnorm"]
    epsilon: Epsilon = 1e-5

    def fit(self, shape: Shape, _: Sizes) -> list[Layer]:
        _need(shape, "an image or a flat input", 1, 3)
        return [layers.BatchNorm(input=shape, output=shape, epsilon=self.epsilon)]


class LayerNorm(Spec):
    type: Literal["layernorm"]
    epsilon: Epsilon = 1e-5
    bias: bool = True

    def fit(self, shape: Shape, _: Sizes) -> list[Layer]:
        _need(shape, "a sequence or a flat input", 1, 2)
        return [layers.LayerNorm(input=shape, output=shape, epsilon=self.epsilon, bias=self.bias)]


class RmsNorm(Spec):
    type: Literal["rmsnorm"]
    epsilon: Epsilon = 1e-5

    def fit(self, shape: Shape, _: Sizes) -> list[Layer]:
        _need(shape, "a sequence or a flat input", 1, 2)
        return [layers.RmsNorm(input=shape, output=shape, epsilon=self.epsilon)]


class Embedding(Spec):
    bare = "width"
    type: Literal["embedding"]
    width: Width
    positions: bool = True

    def fit(self, shape: Shape, sizes: Sizes) -> list[Layer]:
        if not sizes.text:
            raise ValueError("needs text, but gets images; give the network a `context`, such as 64")
        if len(shape) > 1:
            raise ValueError("needs the text's tokens, so it can only be the first layer")
        output = (*shape, sizes.width(self.width))
        return [layers.Embedding(input=shape, output=output, vocabulary=sizes.classes, positions=self.positions)]


class Unembedding(Spec):
    type: Literal["unembedding"]

    def fit(self, shape: Shape, sizes: Sizes) -> list[Layer]:
        if not sizes.embedding:
            raise ValueError("shares the embedding's table, but the network has no embedding")
        vocabulary, width = sizes.embedding
        if shape[-1] != width:
            raise ValueError(f"needs the embedding's width of {width}, but its input has shape {shape}")
        return [layers.Unembedding(input=shape, output=(shape[0], vocabulary))]


class Attention(Spec):
    bare = "heads"
    type: Literal["attention"]
    heads: Size
    key_heads: Size | None = None
    head_width: Size | None = None
    causal: bool = True
    rotary: Annotated[float, Field(gt=1, allow_inf_nan=False)] | None = None
    bias: bool = True
    output_bias: bool | None = None

    def fit(self, shape: Shape, _: Sizes) -> list[Layer]:
        _need(shape, "a sequence, as an embedding gives", 2)
        key_heads, head_width = self.key_heads or self.heads, self.head_width or shape[1] // self.heads
        if not self.head_width and shape[1] % self.heads:
            raise ValueError(f"has {self.heads} heads, which do not divide its width of {shape[1]}")
        if self.heads % key_heads:
            raise ValueError(f"has {key_heads} key heads, which do not divide its {self.heads} heads")
        if self.rotary and head_width % 2:
            raise ValueError(f"has rotary positions, which need an even width for each head, and not {head_width}")
        attention = layers.Attention(
            input=shape,
            output=shape,
            heads=self.heads,
            key_heads=key_heads,
            head_width=head_width,
            causal=self.causal,
            rotary=self.rotary or 0,
            bias=self.bias,
            output_bias=self.bias if self.output_bias is None else self.output_bias,
        )
        return [attention]


class Branches(Spec):
    bare = "body"
    type: layers.BranchesType
    body: "Layers" = Field(min_length=1)
    shortcut: "Layers" = ()

    @property
    def inner(self) -> tuple["LayerSpec", ...]:
        return self.body + self.shortcut

    def _joined(self, first: Shape, second: Shape) -> Shape:
        """Gives the output's shape. Branches are joined along an image's channels, or else along the features."""
        if self.type != "concat":
            if first != second:
                verb = "adds a body of shape {} to" if self.type == "residual" else "multiplies a body of shape {} by"
                raise ValueError(f"{verb.format(first)} a shortcut of shape {second}; they must be alike")
            return first
        axis = 1 if len(first) == 2 else 0
        if len(first) != len(second) or first[:axis] + first[axis + 1 :] != second[:axis] + second[axis + 1 :]:
            raise ValueError(f"joins shapes {first} and {second}, which may differ only in their channels or features")
        return (*first[:axis], first[axis] + second[axis], *first[axis + 1 :])

    def fit(self, shape: Shape, sizes: Sizes) -> list[Layer]:
        body, shortcut = fit(self.body, shape, sizes, "body "), fit(self.shortcut, shape, sizes, "shortcut ")
        output = self._joined(*(part[-1].output if part else shape for part in (body, shortcut)))
        if not body:
            raise ValueError("has a body that does nothing")
        return [layers.Branches(type=self.type, input=shape, output=output, body=tuple(body), shortcut=tuple(shortcut))]


class Repeat(Spec):
    type: Literal["repeat"]
    times: Size
    layers: "Layers" = Field(min_length=1)

    @property
    def inner(self) -> tuple["LayerSpec", ...]:
        return self.layers

    def fit(self, shape: Shape, sizes: Sizes) -> list[Layer]:
        fitted: list[Layer] = []
        for turn in range(self.times):
            fitted += fit(self.layers, fitted[-1].output if fitted else shape, sizes, f"repetition {turn + 1}, ")
        return fitted


_NAMED_SO = (Dense, Conv, Upsample, BatchNorm, LayerNorm, RmsNorm, Embedding, Unembedding, Attention, Repeat)
_KINDS: dict[str, type[Spec]] = {
    **dict.fromkeys(get_args(layers.PlainType), Plain),
    **dict.fromkeys(("maxpool", "avgpool"), Pool),
    **dict.fromkeys(get_args(layers.BranchesType), Branches),
    **{spec.__name__.lower(): spec for spec in _NAMED_SO},
}
_BY_LETTERS = {kind.replace("-", ""): kind for kind in _KINDS}
_EXAMPLES = dict.fromkeys(get_args(layers.BranchesType), "[dense: 64, relu]")
_EXAMPLES |= {"repeat": "{times: 2, layers: [dense: 64, relu]}", "attention": "4"}


def _long_form(data: Any) -> Any:
    """Turns `relu`, `dense: 64` and `conv: {channels: 8}` into mappings with a `type`."""
    if isinstance(data, Spec):
        return data
    if isinstance(data, dict) and "type" in data:
        name, body = data["type"], {key: value for key, value in data.items() if key != "type"}
    elif isinstance(data, dict) and len(data) == 1:
        ((name, body),) = data.items()
    elif isinstance(data, str):
        name, body = data, {}
    else:
        raise ValueError("a layer is a name, such as `relu`, or a name with its sizes, such as `dense: 64`")
    if not (kind := _BY_LETTERS.get(str(name).lower().replace("-", "").replace("_", ""))):
        raise ValueError(unknown("layer", name, _KINDS))
    spec = _KINDS[kind]
    keys = {key: field for key, field in spec.model_fields.items() if key != "type"}
    if body and not (spec is Repeat or spec.bare or (keys and isinstance(body, dict))):
        raise ValueError(f"{kind} takes no sizes; write it alone")
    if not isinstance(body, dict):
        body = {spec.bare: body} if spec.bare and body is not None else {}
    if strange := [key for key in body if key not in keys]:
        raise ValueError(unknown(f"key of {kind}", strange[0], keys))
    if missing := [key for key, field in keys.items() if field.is_required() and body.get(key) is None]:
        what = f"number of {missing[0]}" if missing[0] in ("units", "channels", "heads", "times") else missing[0]
        raise ValueError(f"{kind} needs its {what}, as in `{kind}: {_EXAMPLES.get(kind, 16)}`")
    return {"type": kind, **body}


def _not_too_many(written: Any) -> Any:
    limits.LAYERS.check(len(written) if isinstance(written, list | tuple) else 0)
    return written


_Norm = BatchNorm | LayerNorm | RmsNorm
LayerSpec = Annotated[
    Plain | Dense | Conv | Pool | Upsample | _Norm | Embedding | Unembedding | Attention | Branches | Repeat,
    Field(discriminator="type"),
    BeforeValidator(_long_form),
]
Layers = Annotated[tuple[LayerSpec, ...], BeforeValidator(_not_too_many)]


def count(specs: Iterable[LayerSpec]) -> int:
    """The number of layers, with every repetition written out."""
    return sum(x.times * count(x.inner) if isinstance(x, Repeat) else 1 + count(x.inner) for x in specs)


def fit(specs: Iterable[LayerSpec], shape: Shape, sizes: Sizes, part: str = "") -> list[Layer]:
    """Works out every shape, or says at which layer they stop fitting."""
    fitted: list[Layer] = []
    for position, spec in enumerate(specs, 1):
        try:
            if sizes.text and len(shape) == 1 and not isinstance(spec, Embedding):
                raise ValueError("gets the text's tokens; put an embedding first, as in `embedding: 64`")
            fitted += spec.fit(shape, sizes)
        except ValueError as error:
            raise Misfit(f"{part}layer {position} ({spec.type}) {error}") from None
        except Misfit as error:
            raise Misfit(f"{part}layer {position} ({spec.type}), {error}") from None
        shape = fitted[-1].output if fitted else shape
        if isinstance(spec, Embedding):
            sizes = sizes._replace(embedding=fitted[-1].tensors[0].shape)
    return fitted
