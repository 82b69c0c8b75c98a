"""Draws networks at random, with the odd sizes, strides and padding at which kernels go wrong."""

import math
import random

from samestep.network import grammar
from samestep.network.layers import Shape
from samestep.network.rewriting import LAYERS, Written
from samestep.plan.manifests import Setup

_ACTIVATIONS = ("relu", "tanh", "gelu", "gelu-tanh", "silu")
_BRANCHES = ("residual", "gated", "concat")
_RESIZING = ("maxpool", "avgpool", "upsample")
_BATCHES = (5, 7, 8, 13, 16, 33)
_ANYWHERE = ("dense", "repeat", *_BRANCHES, *_ACTIVATIONS)
_BY_RANK = {  # a kind that stands twice is drawn twice as often
    1: ("dense", "batchnorm", "layernorm", "rmsnorm", *_ANYWHERE),
    2: ("attention", "attention", "attention", "layernorm", "rmsnorm", *_ANYWHERE),
    3: ("conv", "conv", "conv", "conv", "maxpool", "batchnorm", *_RESIZING, *_ANYWHERE),
}
# Made-up inputs with their batches, just past the sizes at which kernels change: many rows, long rows, many channels.
_LARGE = (([6], 33_001), ([5], 66_001), ([4099], 3), ([3, 131, 67], 2), ([67, 9, 9], 3))
_TASK_ODDS = {"train": 7, "infer": 2, "generate": 1}
_LARGE_SHARE = 0.1
_MOST_PIXELS = 2**11  # in an image that is to be upsampled


class _Drawer:
    def __init__(self, seed: str, setup: Setup) -> None:
        self.random, self._may_lack_bias = random.Random(seed), setup.protocol > 1
        (self.task,) = self.random.choices(setup.tasks, [_TASK_ODDS[task] for task in setup.tasks])
        self.kinds = {*setup.layers, *(() if self.task == "train" else setup.forward_only)}
        self.kinds |= {"repeat"} if {"relu", "tanh"} & self.kinds else set()

    def sometimes(self, form: str, share: float = 0.5) -> bool:
        """Whether to use a form of a layer this time, if the runner has it."""
        return self.random.random() < share and form in self.kinds

    def _bias(self) -> Written:
        return {"bias": False} if self.random.random() < 0.25 and self._may_lack_bias else {}

    def _epsilon(self) -> Written:
        return {"epsilon": self.random.choice((1e-3, 1e-6))} if self.random.random() < 0.25 else {}

    def conv(self, shape: Shape, keeps: bool) -> Written:
        kernel = self.random.choice((1, 3, 5)) if keeps else self.random.randint(1, min(5, *shape[1:]))
        groups = self.random.choice(_divisors(shape[0])[1:] or [1]) if self.sometimes("conv-groups") else 1
        sizes = {"channels": shape[0], "kernel": kernel, "padding": kernel // 2}
        if not keeps:
            channels = groups * self.random.randint(1, 3) if groups > 1 else self.random.randint(1, 9)
            sizes |= {"channels": channels, "stride": self.random.choice((1, 1, 2, 2, 3))}
            sizes["padding"] = self.random.randint(0, 2)
        return {"conv": sizes | ({"groups": groups} if groups > 1 else {}) | self._bias()}

    def _pool(self, kind: str, shape: Shape) -> Written | str:
        if kind == "avgpool" and self.random.random() < 0.3:
            return kind
        kernel = self.random.randint(2, min(4, *shape[1:]))
        if not self.sometimes("pool-stride"):
            return {kind: kernel}
        stride, padding = self.random.randint(1, 3), self.random.randint(0, kernel // 2)
        return {kind: {"kernel": kernel, "stride": stride, "padding": padding}}

    def _attention(self, shape: Shape) -> Written:
        sizes = {"heads": self.random.choice([x for x in _divisors(shape[1]) if x < 6])} | self._bias()
        if self.sometimes("attention-forms", 0.7):
            sizes["heads"] = self.random.choice((1, 2, 4, 6))
            sizes |= {
                "key_heads": self.random.choice(_divisors(sizes["heads"])),
                "head_width": self.random.choice((4, 6)),
            }
            sizes |= {"rotary": self.random.choice((100, 10_000))} if self.random.random() < 0.6 else {}
            sizes |= {"causal": False} if self.random.random() < 0.3 and self.task != "generate" else {}
            sizes |= {"output_bias": False} if self.random.random() < 0.3 else {}
        return {"attention": sizes}

    def dense(self, shape: Shape, keeps: bool) -> Written:
        return {"dense": {"units": shape[-1] if keeps else self.random.randint(5, 40)} | self._bias()}

    def _branches(self, kind: str, shape: Shape) -> Written:
        if self.random.random() < 0.5:
            return {kind: {"body": self.layers(shape, self.random.randint(1, 2), keeps=True)}}
        change = (self.conv if len(shape) == 3 and "conv" in self.kinds else self.dense)(shape, False)
        return {kind: {"body": [change, *self.layers(output(change, shape), 1, keeps=True)], "shortcut": [change]}}

    def _layer(self, kind: str, shape: Shape, keeps: bool) -> Written | str:
        match kind:
            case "conv" | "dense":
                return getattr(self, kind)(shape, keeps)
            case "maxpool" | "avgpool":
                return self._pool(kind, shape)
            case "upsample":
                return {kind: self.random.randint(2, 3)}
            case "attention":
                return self._attention(shape)
            case "batchnorm" | "layernorm" | "rmsnorm":
                sizes = self._epsilon() | (self._bias() if kind == "layernorm" else {})
                return {kind: sizes} if sizes else kind
            case "residual" | "gated" | "concat":
                return self._branches(kind, shape)
            case "repeat":
                return {kind: {"times": 2, "layers": self.layers(shape, self.random.randint(1, 2), keeps=True)}}
        return kind

    def layers(self, shape: Shape, count: int, keeps: bool = False) -> list[Written | str]:
        """With `keeps`, each layer's output has the shape of its input, and none holds further layers."""
        drawn = []
        for _ in range(count):
            barred = {"repeat", *_BRANCHES, *_RESIZING, *["dense"] * (len(shape) == 3)} if keeps else set()
            barred |= {"maxpool", "avgpool"} if min(shape[1:], default=0) < 2 else set()
            barred |= {"upsample"} if math.prod(shape[1:]) > _MOST_PIXELS else set()
            barred |= {"layernorm", "rmsnorm"} if shape[-1] < 5 else set()  # over so few values, they hang on rounding
            if kinds := [x for x in _BY_RANK[len(shape)] if x in self.kinds and x not in barred]:
                drawn.append(self._layer(self.random.choice(kinds), shape, keeps))
                shape = output(drawn[-1], shape)
        return drawn

    def of_text(self, with_text: bool) -> Written:
        context, width = self.random.randint(2, 13), self.random.choice((6, 9, 10, 12, 15, 16, 20))
        network: Written = {"context": context}
        if self.task == "generate":
            network = {"prompt": context, "tokens": self.random.randint(3, 9)}
        if not with_text or self.random.random() < 0.5:
            network["vocabulary"] = self.random.choice((7, 50, 333))
        first = {"width": width} | ({"positions": False} if self.sometimes("token-embedding") else {})
        layers = [{"embedding": first}, *self.layers((context, width), self.random.randint(1, 5))]
        ending: list[Written | str] = [{"dense": "classes"}]
        if self.sometimes("unembedding", 0.3):
            ending = [{"dense": width}, "unembedding"]
        elif "vocabulary" in network and self.task != "generate" and self.sometimes("any-output", 0.3):
            ending = [{"dense": 7}, "tanh"]
        return network | {"batch": self.random.choice(_BATCHES), "layers": layers + ending}

    def of_images(self, image: Shape) -> Written:
        network: Written = {"batch": self.random.choice(_BATCHES)}
        if self.random.random() < _LARGE_SHARE:
            made_up, network["batch"] = self.random.choice(_LARGE)
            network["input"], image = made_up, tuple(made_up)
        elif self.sometimes("conv-groups", 0.3):  # the data's images may have one channel, and so no groups
            network["input"] = [self.random.choice((4, 6)), 11, 9]
            image = tuple(network["input"])
        # A layer with weights comes first more often than not, so that the others have a gradient to pass on.
        first = [self.conv(image, False)] if len(image) == 3 and self.sometimes("conv", 0.7) else []
        layers = [*first, *self.layers(output(first[0], image) if first else image, self.random.randint(1, 5))]
        headless = first and "input" in network and self.sometimes("any-output", 0.3)
        return network | {"layers": [*layers, "tanh" if headless else {"dense": "classes"}]}


def _divisors(number: int) -> list[int]:
    return [x for x in range(1, number + 1) if not number % x]


def output(layer: Written | str, shape: Shape) -> Shape:
    return grammar.fit(LAYERS.validate_python([layer]), shape, grammar.Sizes(0, 0, False))[-1].output


def draw_network(seed: int, number: int, image: Shape, setup: Setup, with_text: bool = True) -> Written:
    """A network of the layers, tasks and optimisers that a runner has. The same arguments give the same network."""
    drawer = _Drawer(f"{seed} {number}", setup)
    is_text = drawer.task == "generate" or drawer.sometimes("embedding", 0.3)
    network = drawer.of_text(with_text) if is_text else drawer.of_images(image)
    wants_adam = drawer.random.random() < 0.3 or "sgd" not in setup.optimizers
    adam = wants_adam and "adamw" in setup.optimizers and drawer.task == "train"
    training = {"task": drawer.task, "optimizer": "adamw" if adam else "sgd", "learning_rate": 0.001 if adam else 0.01}
    return training | network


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
    network = {
        "task": chance.choice([x for x in setup.tasks if x != "generate"] or ["infer"]),
        "optimizer": "sgd",
        "learning_rate": 0.01,
    }
    return network | {"batch": chance.choice(_BATCHES), "layers": [*layers, {"dense": "classes"}]}
