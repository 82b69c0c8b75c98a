"""A network cut short after each of its layers. What a layer costs is the time between two cuts."""

from collections.abc import Collection, Iterator

from samestep.network import grammar
from samestep.network.layers import Layer, Residual
from samestep.network.networks import Network
from samestep.network.rewriting import LAYERS
from samestep.schema import Frozen

REST = "the rest"  # of a step: taking the batch, the smallest last layer, the loss and the call itself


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


def _ended(network: Network, count: int, kinds: Collection[str]) -> Network:
    """Gives the first layers of a network, with the cheapest ending that still gives logits."""
    kept = network.layers[:count]
    shape = kept[-1].output if kept else network.layers[0].input
    ending: list[object] = [{"dense": network.layers[-1].output[-1]}]
    if network.context and not kept:
        ending.insert(0, {"embedding": 1})
    elif len(shape) == 3 and shape[1:] != (1, 1) and "avgpool" in kinds:
        ending.insert(0, "avgpool")
    sizes = grammar.Sizes(hidden=0, classes=network.layers[-1].output[-1], text=bool(network.context))
    return network.model_copy(update={"layers": (*kept, *grammar.fit(LAYERS.validate_python(ending), shape, sizes))})


def cuts_of(network: Network, kinds: Collection[str]) -> Iterator[tuple[Cut, Network]]:
    """Yields ever longer parts of a network, and at last the whole. `kinds` are the layers that the runner has."""
    names = {id(layer): name for name, layer in network.named_layers.items()}
    parts = [(REST, _ended(network, 0, kinds))]
    for count, layer in enumerate(network.layers, 1):
        if parts[-1][1].layers == network.layers:
            break
        if layer.type != "flatten":
            part = network if layer is network.layers[-1] else _ended(network, count, kinds)
            parts.append((_description(names[id(layer)], layer), part))
    for place, (description, part) in enumerate(parts):
        last = place == len(parts) - 1
        cut = Cut(model=network.name, network=network.key, place=place, last=last, layer=description)
        yield cut, part if last else part.model_copy(update={"name": f"{network.name[:56]}.cut{place}"})
