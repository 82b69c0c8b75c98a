"""A network cut short after each of its layers. What a layer costs is the time between two cuts."""

import math
from collections.abc import Iterator

from samestep.network import grammar
from samestep.network.layers import Layer, Residual
from samestep.network.networks import Network
from samestep.network.rewriting import LAYERS
from samestep.schema import Frozen

REST = "the rest"  # of a step: taking the batch, the ending that every cut has, the loss and the call itself


class Cut(Frozen):
    """Says which part of a model a network is."""

    model: str
    network: str  # the whole model's key
    place: int  # among the model's cuts
    last: bool  # it is the whole model
    layer: str  # what it has that the cut before it lacks


def _description(name: str, layer: Layer) -> str:
    if not isinstance(layer, Residual):
        return name
    return f"{name} ({', '.join(dict.fromkeys(inner.type for inner in layer.body))})"


def _ended(network: Network, count: int) -> Network:
    """Gives a network's first layers, and the cheapest ending that needs all of their output: a single unit."""
    kept, classes = network.layers[:count], network.layers[-1].output[-1]
    shape = kept[-1].output if kept else network.layers[0].input
    ending = [{"embedding" if network.context and not kept else "dense": 1}, {"dense": classes}]
    layers = grammar.fit(LAYERS.validate_python(ending), shape, grammar.Sizes(0, classes, text=bool(network.context)))
    # That unit has very many inputs, and would diverge at the usual rate.
    rate = min(network.learning_rate, 1 / math.prod(shape))
    return network.model_copy(update={"layers": (*kept, *layers), "learning_rate": rate})


def cuts_of(network: Network) -> Iterator[tuple[Cut, Network]]:
    """Yields ever longer parts of a network, and at last the whole."""
    names = {id(layer): name for name, layer in network.named_layers.items()}
    parts = [(REST, _ended(network, 0))]
    for count, layer in enumerate(network.layers, 1):
        if layer.type != "flatten":
            part = network if count == len(network.layers) else _ended(network, count)
            parts.append((_description(names[id(layer)], layer), part))
    for place, (description, part) in enumerate(parts):
        cut = Cut(model=network.name, network=network.key, place=place, last=part is network, layer=description)
        yield cut, part if cut.last else part.model_copy(update={"name": f"{network.name[:56]}.cut{place}"})
