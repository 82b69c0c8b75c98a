"""The network as torch.nn modules."""

from collections.abc import Callable, Iterator, Sequence

from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention

from samestep_kit import Layer


class Residual(nn.Module):
    def __init__(self, layer: Layer) -> None:
        super().__init__()
        self.body = sequential(layer.body)
        self.shortcut = sequential(layer.shortcut)
        self.inplace = layer.body[-1].type == "batchnorm"  # whose backward pass does not read its output

    def forward(self, x: Tensor) -> Tensor:
        return self.body(x).add_(self.shortcut(x)) if self.inplace else self.body(x) + self.shortcut(x)


class Embedding(nn.Module):
    def __init__(self, layer: Layer) -> None:
        super().__init__()
        context, width = layer.output
        self.token = nn.Embedding(layer.vocabulary, width)
        self.position = nn.Embedding(context, width)

    def forward(self, tokens: Tensor) -> Tensor:
        return self.token(tokens) + self.position.weight


class Attention(nn.Module):
    """Causal self-attention, with one product for the queries, keys and values."""

    def __init__(self, layer: Layer) -> None:
        super().__init__()
        self.heads, self.width = layer.heads, layer.input[-1]
        self.qkv = nn.Linear(self.width, 3 * self.width, layer.bias)
        self.output = nn.Linear(self.width, self.width, layer.bias)

    def attend(self, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        return scaled_dot_product_attention(query, key, value, is_causal=True)

    def forward(self, x: Tensor) -> Tensor:
        batch, places, width = x.shape
        parts = (part.view(batch, places, self.heads, -1).transpose(1, 2) for part in self.qkv(x).split(width, 2))
        return self.output(self.attend(*parts).transpose(1, 2).reshape(batch, places, width))

    def tensors(self) -> Iterator[tuple[Tensor, slice]]:
        """Leaves out the keys' bias, which cannot change the result."""
        query, key, value = (slice(part * self.width, (part + 1) * self.width) for part in range(3))
        weight, bias = self.qkv.weight, self.qkv.bias
        parts = [(weight, query), (bias, query), (weight, key), (weight, value), (bias, value)]
        yield from ((tensor, rows) for tensor, rows in parts if tensor is not None)
        yield from tensors(self.output)


def dense(layer: Layer) -> nn.Module:
    return nn.Linear(layer.input[-1], layer.output[-1], layer.bias)


def conv(layer: Layer) -> nn.Module:
    return nn.Conv2d(layer.input[0], layer.output[0], layer.kernel, layer.stride, layer.padding, bias=layer.bias)


def avgpool(layer: Layer) -> nn.Module:
    return nn.AvgPool2d(layer.kernel) if layer.kernel else nn.AdaptiveAvgPool2d(1)


def batchnorm(layer: Layer) -> nn.Module:
    kind = nn.BatchNorm2d if len(layer.input) == 3 else nn.BatchNorm1d
    return kind(layer.input[0], layer.epsilon, layer.momentum)


def layernorm(layer: Layer) -> nn.Module:
    return nn.LayerNorm(layer.input[-1], layer.epsilon, bias=layer.bias)


MODULES: dict[str, Callable[[Layer], nn.Module]] = {
    "dense": dense,
    "conv": conv,
    "maxpool": lambda layer: nn.MaxPool2d(layer.kernel),
    "avgpool": avgpool,
    "relu": lambda _: nn.ReLU(),
    "tanh": lambda _: nn.Tanh(),
    "gelu": lambda _: nn.GELU(),
    "flatten": lambda _: nn.Flatten(),
    "batchnorm": batchnorm,
    "layernorm": layernorm,
    "embedding": Embedding,
    "attention": Attention,
    "residual": Residual,
}


def sequential(layers: Sequence[Layer]) -> nn.Sequential:
    modules = [MODULES[layer.type](layer) for layer in layers]
    for before, module in zip(layers, modules[1:], strict=False):
        if isinstance(module, nn.ReLU):
            module.inplace = before.type in ("batchnorm", "residual")  # as in torchvision's ResNet
    return nn.Sequential(*modules)


def tensors(module: nn.Module) -> Iterator[tuple[Tensor, slice]]:
    """Yields where each tensor of a weights file lies: in which of the module's own, and in which rows."""
    if isinstance(module, Attention):
        yield from module.tensors()
        return
    for tensor in (*module.parameters(recurse=False), *module.buffers(recurse=False)):
        if tensor.is_floating_point():  # batch norm also counts its batches
            yield tensor, slice(None)
    for child in module.children():
        yield from tensors(child)
