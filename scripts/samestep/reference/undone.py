"""Finds the weights that only scale the channels of a batch norm's input, which the norm then undoes.

Their gradient is what the norm's epsilon leaves of a sum that cancels, and so is mostly rounding.
"""

import math
from collections.abc import Iterable, Iterator

from samestep.network.layers import BatchNorm, Layer, LayerNorm, Residual
from samestep.network.networks import Network

_KEEP_A_SCALE = ("maxpool", "avgpool", "flatten")


def _only_scales(layer: Layer) -> bool:
    weights = (x for x in layer.tensors if x.name == "weight")
    across_channels = isinstance(layer, LayerNorm) and len(layer.input) > 1
    return not across_channels and any(math.prod(x.shape[1:]) == 1 for x in weights)


def _undone(layers: Iterable[Layer], names: Iterator[str]) -> Iterator[tuple[str, str]]:
    scale = None
    for layer in layers:
        own = {tensor.name: next(names) for tensor in layer.tensors}
        if isinstance(layer, Residual):
            yield from _undone(layer.body, names)
            yield from _undone(layer.shortcut, names)
        if isinstance(layer, BatchNorm) and scale:
            yield scale, own["running_var"]
        if layer.type not in _KEEP_A_SCALE:
            scale = own["weight"] if _only_scales(layer) else None


def undone_weights(network: Network) -> dict[str, str]:
    """The name of each such weight, with that of the running variance which follows it."""
    return dict(_undone(network.layers, iter(network.tensors)))
