"""Makes a failing network as small and plain as it can be while it still fails."""

from collections.abc import Callable, Collection, Iterator
from typing import Any

from samestep.network.rewriting import Written

Layers = list[Any]

_PLAINEST: dict[str, object]
_PLAINEST = {"stride": 1, "padding": 0, "kernel": 1, "channels": 1, "heads": 1, "units": 5, "width": 8, "bias": True}
_PLAINEST |= {"groups": 1, "causal": True, "rotary": None, "key_heads": None, "head_width": None, "positions": True}
_FEW = 8  # samples in a batch, and places in a window of text
_MANY = 64


def _parts(layer: Written | str) -> tuple[str, Any]:
    return (layer, None) if isinstance(layer, str) else next(iter(layer.items()))


def _inner(sizes: Any) -> dict[str, Layers]:
    return {key: value for key, value in sizes.items() if isinstance(value, list)} if isinstance(sizes, dict) else {}


def kinds_in(layers: Layers) -> set[str]:
    return {x for kind, sizes in map(_parts, layers) for x in {kind}.union(*map(kinds_in, _inner(sizes).values()))}


def traits(layers: Layers) -> set[str]:
    """The kinds of the layers, and those of their sizes that are not the plainest, such as `conv.stride`."""
    found = kinds_in(layers)
    for kind, sizes in map(_parts, layers):
        own = sizes.items() if isinstance(sizes, dict) else ()
        found |= {f"{kind}.{key}" for key, value in own if _PLAINEST.get(key, value) != value}
        found = found.union(*map(traits, _inner(sizes).values()))
    return found


def without(layers: Layers, kinds: Collection[str]) -> Layers:
    """The layers less those of these kinds, and less any that held nothing else."""
    kept: Layers = []
    for layer, (kind, sizes) in zip(layers, map(_parts, layers), strict=True):
        inner = {key: without(own, kinds) for key, own in _inner(sizes).items()}
        if kind not in kinds and all(inner.values()):
            kept.append({kind: sizes | inner} if inner else layer)
    return kept


def _fewer(layers: Layers) -> Iterator[Layers]:
    for at, (kind, sizes) in reversed(list(enumerate(map(_parts, layers)))):
        inner = _inner(sizes)
        wrapped = ([{kind: sizes | {key: fewer}}] for key, own in inner.items() for fewer in _fewer(own) if fewer)
        for instead in ([], *inner.values(), *wrapped):
            yield [*layers[:at], *instead, *layers[at + 1 :]]


def _plainer(layers: Layers) -> Iterator[Layers]:
    for at, (kind, sizes) in enumerate(map(_parts, layers)):
        others: list[Any] = [2] if kind.endswith("pool") and sizes not in (None, 2) else []
        if isinstance(sizes, dict):
            others += [
                sizes | {key: _PLAINEST[key]} for key, value in sizes.items() if _PLAINEST.get(key, value) != value
            ]
            others += [sizes | {key: plainer} for key, own in _inner(sizes).items() for plainer in _plainer(own)]
        yield from ([*layers[:at], {kind: other}, *layers[at + 1 :]] for other in others)


def _smaller(network: Written) -> Iterator[Written]:
    """Yields the networks that are one step simpler, the boldest steps first. Not all of them have shapes that fit."""
    *layers, last = network["layers"]
    yield from (network | {key: _FEW} for key in ("batch", "context") if network.get(key, 0) > _FEW)
    if network.get("batch", 0) > _MANY:
        yield network | {"batch": network["batch"] // 2}
    if network["optimizer"] != "sgd":
        yield network | {"optimizer": "sgd", "learning_rate": 0.01}
    for simpler in (*_fewer(layers), *_plainer(layers)):
        yield network | {"layers": [*simpler, last]}


def shrink(network: Written, fails: Callable[[Written], bool]) -> Written:
    """The network from which no single step leads to another that fails."""
    while smaller := next(filter(fails, _smaller(network)), None):
        network = smaller
    return network
