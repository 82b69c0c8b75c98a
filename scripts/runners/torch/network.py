"""The network as torch.nn modules."""

from collections.abc import Callable, Iterator, Sequence

import torch
from attention import Attention, Cursor
from torch import Tensor, nn

from samestep_kit import Layer


class Branches(nn.Module):
    def __init__(self, layer: Layer, cursor: Cursor | None) -> None:
        super().__init__()
        self.type, self.axis = layer.type, 1 if len(layer.output) == 3 else -1
        self.body = sequential(layer.body, cursor)
        self.shortcut = sequential(layer.shortcut, cursor)
        self.inplace = layer.body[-1].type == "batchnorm"  # whose backward pass does not read its output

    def forward(self, x: Tensor) -> Tensor:
        body, shortcut = self.body(x), self.shortcut(x)
        if self.type == "gated":
            return body * shortcut
        if self.type == "concat":
            return torch.cat([body, shortcut], self.axis)
        return body.add_(shortcut) if self.inplace else body + shortcut


class Embedding(nn.Module):
    def __init__(self, layer: Layer, cursor: Cursor | None) -> None:
        super().__init__()
        self.cursor = cursor
        context, width = layer.output
        self.token = nn.Embedding(layer.vocabulary, width)
        self.position = nn.Embedding(context, width) if layer.has("position") else None

    def forward(self, tokens: Tensor) -> Tensor:
        if self.position is None:
            return self.token(tokens)
        return self.token(tokens) + (self.position(self.cursor.places) if self.cursor else self.position.weight)


class Unembedding(nn.Linear):
    """Its weight is replaced by the embedding's."""

    def __init__(self, layer: Layer) -> None:
        super().__init__(layer.input[-1], layer.output[-1], bias=False, device="meta")


def dense(layer: Layer) -> nn.Module:
    return nn.Linear(layer.input[-1], layer.output[-1], layer.bias)


def conv(layer: Layer) -> nn.Module:
    window = layer.kernel, layer.stride, layer.padding
    return nn.Conv2d(layer.input[0], layer.output[0], *window, groups=layer.groups, bias=layer.bias)


def avgpool(layer: Layer) -> nn.Module:
    return nn.AvgPool2d(layer.kernel, layer.stride, layer.padding) if layer.kernel else nn.AdaptiveAvgPool2d(1)


def batchnorm(layer: Layer) -> nn.Module:
    kind = nn.BatchNorm2d if len(layer.input) == 3 else nn.BatchNorm1d
    return kind(layer.input[0], layer.epsilon, layer.momentum)


def layernorm(layer: Layer) -> nn.Module:
    return nn.LayerNorm(layer.input[-1], layer.epsilon, bias=layer.bias)


MODULES: dict[str, Callable[[Layer], nn.Module]] = {
    "dense": dense,
    "conv": conv,
    "maxpool": lambda layer: nn.MaxPool2d(layer.kernel, layer.stride, layer.padding),
    "upsample": lambda layer: nn.Upsample(scale_factor=layer.stride),
    "avgpool": avgpool,
    "relu": lambda _: nn.ReLU(),
    "tanh": lambda _: nn.Tanh(),
    "gelu": lambda _: nn.GELU(),
    "flatten": lambda _: nn.Flatten(),
    "batchnorm": batchnorm,
    "layernorm": layernorm,
    "rmsnorm": lambda layer: nn.RMSNorm(layer.input[-1], layer.epsilon),
    "gelu-tanh": lambda _: nn.GELU("tanh"),
    "silu": lambda _: nn.SiLU(),
    "unembedding": Unembedding,
}
# In generating, these must know where in the sequence they are.
WITH_A_CURSOR: dict[str, Callable[[Layer, Cursor | None], nn.Module]] = {
    "embedding": Embedding,
    "attention": Attention,
    **dict.fromkeys(("residual", "gated", "concat"), Branches),
}


def sequential(layers: Sequence[Layer], cursor: Cursor | None = None) -> nn.Sequential:
    modules = [MODULES[x.type](x) if x.type in MODULES else WITH_A_CURSOR[x.type](x, cursor) for x in layers]
    for before, module in zip(layers, modules[1:], strict=False):
        if isinstance(module, nn.ReLU):
            module.inplace = before.type in ("batchnorm", "residual")  # as in torchvision's ResNet
    return nn.Sequential(*modules)


def build(layers: Sequence[Layer], cursor: Cursor | None) -> nn.Sequential:
    model = sequential(layers, cursor)
    for module in model.modules():
        if isinstance(module, Unembedding):
            module.weight = model[0].token.weight
    return model


def tensors(module: nn.Module) -> Iterator[tuple[Tensor, slice]]:
    """Yields where each tensor of a weights file lies: in which of the module's own, and in which rows."""
    if isinstance(module, Attention):
        yield from module.tensors()
    elif not isinstance(module, Unembedding):
        for tensor in (*module.parameters(recurse=False), *module.buffers(recurse=False)):
            if tensor.is_floating_point():  # batch norm also counts its batches
                yield tensor, slice(None)
        for child in module.children():
            yield from tensors(child)
