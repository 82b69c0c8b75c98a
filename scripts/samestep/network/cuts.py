"""A network cut short after each of its layers. What a layer costs is the time between two cuts."""

import math
from collections.abc import Iterator

from samestep.network import grammar
from samestep.network.layers import Branches, Layer
from samestep.network.networks import Network
from samestep.network.rewriting import LAYERS
from samestep.schema import Frozen

REST = "the rest"  # of a step: taking the batch, the ending that every cut has, the loss and the call itself
_MOST_CUTS = 16  # of a deeper model, each cut adds several layers


class Cut(Frozen):
    """Says which part of a model a network is."""

    model: str
    network: str  # the whole model's key
    place: int  # among the model's cuts
    last: bool  # it is the whole model
    layer: str  # what it has that the cut before it lacks


def _description(name: str, layer: Layer) -> str:
    if not isinstance(layer, Branches):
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
    return network.model_copy(update={"layers": (*kept, *layers), "learning_rate": rate, "checkpoint": None})


def cuts_of(network: Network) -> Iterator[tuple[Cut, Network]]:
    """Yields ever longer parts of a network, and at last the whole."""
    names = {id(layer): name for name, layer in network.named_layers.items()}
    ends = [count for count, layer in enumerate(network.layers, 1) if layer.type != "flatten"]
    stride = math.ceil(len(ends) / _MOST_CUTS)
    parts = [(REST, _ended(network, 0))]
    for group in (ends[at : at + stride] for at in range(0, len(ends), stride)):
        first, last = (network.layers[count - 1] for count in (group[0], group[-1]))
        description = f"{names[id(first)]} to {names[id(last)]}"
        if first is last:
            description = _description(names[id(first)], first)
        parts.append((description, network if group[-1] == ends[-1] else _ended(network, group[-1])))
    for place, (description, part) in enumerate(parts):
        cut = Cut(model=network.name, network=network.key, place=place, last=part is network, layer=description)
        yield cut, part if cut.last else part.model_copy(update={"name": f"{network.slug[:56].lower()}.cut{place}"})
