"""Networks made from other networks."""

from collections.abc import Callable, Collection, Iterable, Iterator
from typing import Any

from pydantic import TypeAdapter

from samestep.network import grammar
from samestep.network.layers import Attention, Branches, Conv, Dense, Embedding, Layer, Pool, Shape, Upsample
from samestep.network.networks import Network

Written = dict[str, Any]  # a network or a layer, as in a settings file

LAYERS: TypeAdapter[grammar.Layers] = TypeAdapter(grammar.Layers)
_SMOOTH = {"relu": "tanh", "maxpool": "avgpool"}  # for each layer that has switches, one that has none


def with_layers(network: Network, change: Callable[[Layer], Iterable[Layer]]) -> Network:
    """Gives the network with each layer replaced by those that `change` gives."""

    def changed(layers: Iterable[Layer]) -> Iterator[Layer]:
        for layer in (new for old in layers for new in change(old)):
            if isinstance(layer, Branches):
                parts = {"body": tuple(changed(layer.body)), "shortcut": tuple(changed(layer.shortcut))}
                layer = layer.model_copy(update=parts)
            yield layer

    return network.model_copy(update={"layers": tuple(changed(network.layers))})


def has_switches(network: Network) -> bool:
    """Whether a tiny change in a value can change its gradient by a jump."""
    return network.trains and not network.kinds.isdisjoint(_SMOOTH)


def without_switches(network: Network, kinds: Collection[str]) -> Network:
    """Gives the network with tanh for ReLU and average pooling for max-pooling, as far as those are among `kinds`."""

    def smooth(layer: Layer) -> list[Layer]:
        kind = _SMOOTH.get(layer.type)
        return [layer.model_copy(update={"type": kind}) if kind in kinds else layer]

    return with_layers(network, smooth)


def _unusual(layer: Layer, *fields: str) -> Written:
    return layer.model_dump(include=set(fields), exclude_defaults=True)


def _sizes(layer: Layer) -> Any:
    match layer:
        case Dense():
            return {"units": layer.output[-1]} | _unusual(layer, "bias")
        case Conv():
            return {"channels": layer.output[0]} | _unusual(layer, "kernel", "stride", "padding", "groups", "bias")
        case Pool():
            return _unusual(layer, "kernel", "stride", "padding") if layer.form else layer.kernel
        case Upsample():
            return layer.stride
        case Embedding():
            return {"width": layer.output[-1]} | _unusual(layer, "positions")
        case Attention() if layer.form:
            sizes = _unusual(layer, "heads", "key_heads", "head_width", "causal", "rotary", "bias")
            return sizes | {"output_bias": layer.output_bias}
        case Attention():
            return _unusual(layer, "heads", "bias")
        case Branches():
            shortcut = {"shortcut": written_layers(layer.shortcut)} if layer.shortcut else {}
            return {"body": written_layers(layer.body)} | shortcut
    return _unusual(layer, "epsilon", "bias")


def written_layers(layers: Iterable[Layer]) -> list[Written | str]:
    """Gives layers as a settings file has them, with every repetition written out."""
    return [{layer.type: sizes} if (sizes := _sizes(layer)) else layer.type for layer in layers]


def on_small_images(network: Network, least_side: int) -> Network:
    """Gives the same layers on the smallest images that they fit, with no side under `least_side` that was longer."""
    specs, sizes = LAYERS.validate_python(written_layers(network.layers)), grammar.Sizes(0, 0, text=False)
    channels, *sides = network.layers[0].input
    for side in range(least_side, max(sides, default=0)):
        shape: Shape = (channels, *(min(side, own) for own in sides))
        try:
            return network.model_copy(update={"layers": tuple(grammar.fit(specs, shape, sizes))})
        except grammar.Misfit:
            continue
    return network
