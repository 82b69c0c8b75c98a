"""Draws networks at random, with the odd sizes, strides and padding at which kernels go wrong."""

import random
from collections.abc import Collection

from samestep.network import grammar
from samestep.network.layers import Shape
from samestep.network.rewriting import LAYERS, Written
from samestep.plan.manifests import Setup

_ACTIVATIONS = ("relu", "tanh", "gelu")
_BATCHES = (5, 7, 8, 13, 16, 33)
_BY_RANK = {
    1: ("dense", "dense", "batchnorm", "layernorm", "residual", "repeat", *_ACTIVATIONS),
    2: ("dense", "attention", "attention", "layernorm", "residual", "repeat", *_ACTIVATIONS),
    3: (
        "conv",
        "conv",
        "conv",
        "maxpool",
        "maxpool",
        "avgpool",
        "batchnorm",
        "residual",
        "repeat",
        "dense",
        *_ACTIVATIONS,
    ),
}


class _Drawer:
    def __init__(self, seed: str, kinds: Collection[str], may_lack_bias: bool) -> None:
        self.random, self._kinds, self._may_lack_bias = random.Random(seed), kinds, may_lack_bias

    def _bias(self) -> Written:
        return {"bias": False} if self.random.random() < 0.25 and self._may_lack_bias else {}

    def conv(self, shape: Shape, keeps: bool) -> Written:
        kernel = self.random.choice((1, 3, 5)) if keeps else self.random.randint(1, min(5, *shape[1:]))
        sizes = {"channels": shape[0], "kernel": kernel, "padding": kernel // 2}
        if not keeps:
            sizes |= {"channels": self.random.randint(1, 9), "stride": self.random.choice((1, 1, 2, 2, 3))}
            sizes["padding"] = self.random.randint(0, 2)
        return {"conv": sizes | self._bias()}

    def dense(self, shape: Shape, keeps: bool) -> Written:
        return {"dense": {"units": shape[-1] if keeps else self.random.randint(5, 40)} | self._bias()}

    def _residual(self, shape: Shape, keeps: bool) -> Written:
        if keeps or self.random.random() < 0.5:
            return {"residual": {"body": self.layers(shape, self.random.randint(1, 2), keeps=True)}}
        change = (self.conv if len(shape) == 3 and "conv" in self._kinds else self.dense)(shape, False)
        return {
            "residual": {"body": [change, *self.layers(output(change, shape), 1, keeps=True)], "shortcut": [change]}
        }

    def _layer(self, kind: str, shape: Shape, keeps: bool) -> Written | str:
        match kind:
            case "conv" | "dense":
                return getattr(self, kind)(shape, keeps)
            case "maxpool" | "avgpool":
                whole = kind == "avgpool" and self.random.random() < 0.3
                return kind if whole else {kind: self.random.randint(2, min(4, *shape[1:]))}
            case "attention":
                heads = self.random.choice([x for x in range(1, 6) if not shape[1] % x])
                return {kind: {"heads": heads} | self._bias()}
            case "layernorm":
                return {kind: own} if (own := self._bias()) else kind
            case "residual":
                return self._residual(shape, keeps)
            case "repeat":
                return {kind: {"times": 2, "layers": self.layers(shape, self.random.randint(1, 2), keeps=True)}}
        return kind

    def layers(self, shape: Shape, count: int, keeps: bool = False) -> list[Written | str]:
        """With `keeps`, each layer's output has the shape of its input, and none holds further layers."""
        drawn = []
        for _ in range(count):
            barred = {"residual", "repeat", "maxpool", "avgpool", *["dense"] * (len(shape) == 3)} if keeps else set()
            barred |= {"maxpool", "avgpool"} if min(shape[1:], default=0) < 2 else set()
            barred |= {"layernorm"} if shape[-1] < 5 else set()  # over so few values, it hangs on rounding
            if kinds := [x for x in _BY_RANK[len(shape)] if x in self._kinds and x not in barred]:
                drawn.append(self._layer(self.random.choice(kinds), shape, keeps))
                shape = output(drawn[-1], shape)
        return drawn


def output(layer: Written | str, shape: Shape) -> Shape:
    return grammar.fit(LAYERS.validate_python([layer]), shape, grammar.Sizes(0, 0, False))[-1].output


def draw_network(seed: int, number: int, image: Shape, setup: Setup, with_text: bool = True) -> Written:
    """A network of the layers, tasks and optimisers that a runner has. The same arguments give the same network."""
    kinds = {*setup.layers, *(["repeat"] if {"relu", "tanh"} & set(setup.layers) else [])}
    drawer = _Drawer(f"{seed} {number}", kinds, setup.protocol > 1)
    shape: Shape
    chance, network = drawer.random, Written()
    if chance.random() < 0.3 and "embedding" in kinds and with_text:
        network["context"], width = chance.randint(2, 13), chance.choice((6, 9, 10, 12, 15, 16, 20))
        first, shape = [{"embedding": width}], (network["context"], width)
    else:  # a layer with weights comes first more often than not, so that the others have a gradient to pass on
        first = [drawer.conv(image, False)] if chance.random() < 0.7 and "conv" in kinds else []
        shape = output(first[0], image) if first else image
    layers = [*first, *drawer.layers(shape, chance.randint(1, 5)), {"dense": "classes"}]
    task = "infer" if (chance.random() < 0.2 and "infer" in setup.tasks) or "train" not in setup.tasks else "train"
    adam = (chance.random() < 0.3 or "sgd" not in setup.optimizers) and "adamw" in setup.optimizers and task == "train"
    network |= {"task": task, "optimizer": "adamw" if adam else "sgd", "learning_rate": 0.001 if adam else 0.01}
    return network | {"batch": chance.choice(_BATCHES), "layers": layers}


def draw_usual_network(seed: int, number: int, image: Shape, setup: Setup) -> Written:
    """An MLP or a CNN of the textbook form with drawn sizes, for a runner that refuses most other networks."""
    chance, layers, side = random.Random(f"usual {seed} {number}"), list[Written | str](), min(image[1:])
    if {"conv", "relu", "maxpool"} <= set(setup.layers) and chance.random() < 0.5:
        for _ in range(chance.randint(1, 2)):
            if (side := (side - 2) // 2) > 0:
                layers += [{"conv": chance.randint(1, 20)}, "relu", {"maxpool": 2}]
    elif activations := [x for x in _ACTIVATIONS if x in setup.layers]:
        activation = chance.choice(activations)
        for _ in range(chance.choice((1, 1, 2))):
            layers += [{"dense": chance.randint(5, 70)}, activation]
    network = {"task": chance.choice(setup.tasks), "optimizer": "sgd", "learning_rate": 0.01}
    return network | {"batch": chance.choice(_BATCHES), "layers": [*layers, {"dense": "classes"}]}
