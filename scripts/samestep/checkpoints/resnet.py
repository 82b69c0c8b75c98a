"""ResNet, as timm and as transformers save it."""

from collections.abc import Sequence
from typing import NamedTuple

from samestep.checkpoints.blueprint import Blueprint, Config, Refusal

_STATISTICS = ("weight", "bias", "running_mean", "running_var")
_COUNTERS = r".*\.num_batches_tracked"


class _Conv(NamedTuple):
    channels: int
    kernel: int
    stride: int = 1
    groups: int = 1


class _Design(NamedTuple):
    depths: tuple[int, ...]
    bottleneck: bool = True
    groups: int = 1
    group_width: int = 64  # in the first stage


_OF_TIMM = {
    "resnet18": _Design((2, 2, 2, 2), bottleneck=False),
    "resnet34": _Design((3, 4, 6, 3), bottleneck=False),
    "resnet26": _Design((2, 2, 2, 2)),
    "resnet50": _Design((3, 4, 6, 3)),
    "resnet101": _Design((3, 4, 23, 3)),
    "resnet152": _Design((3, 8, 36, 3)),
    "wide_resnet50_2": _Design((3, 4, 6, 3), group_width=128),
    "wide_resnet101_2": _Design((3, 4, 23, 3), group_width=128),
    "resnext50_32x4d": _Design((3, 4, 6, 3), groups=32, group_width=4),
    "resnext101_32x4d": _Design((3, 4, 23, 3), groups=32, group_width=4),
    "resnext101_32x8d": _Design((3, 4, 23, 3), groups=32, group_width=8),
}


def _normalised(model: Blueprint, conv: _Conv, names: tuple[str, str]) -> list[object]:
    """Gives a convolution with its batch norm, and takes the tensors of these two modules."""
    model.take(names[0], "weight")
    model.take(names[1], *_STATISTICS)
    return [{"conv": conv._asdict() | {"padding": conv.kernel // 2, "bias": False}}, "batchnorm"]


def _add_stem(model: Blueprint, channels: int, names: tuple[str, str]) -> None:
    model.layers += [*_normalised(model, _Conv(channels, 7, 2), names), "relu"]
    model.layers.append({"maxpool": {"kernel": 3, "stride": 2, "padding": 1}})


def _add_block(model: Blueprint, inputs: int, convs: Sequence[_Conv], names: Sequence[tuple[str, str]]) -> int:
    """Adds a residual block, and gives its channels. The last of the names are those of its shortcut."""
    body: list[object] = []
    for conv, own in zip(convs, names, strict=False):
        body += [*_normalised(model, conv, own), "relu"]
    outputs, stride = convs[-1].channels, max(conv.stride for conv in convs)
    shortcut = _normalised(model, _Conv(outputs, 1, stride), names[-1]) if stride > 1 or inputs != outputs else []
    model.layers += [{"residual": {"body": body[:-1], "shortcut": shortcut}}, "relu"]
    return outputs


def _add_head(model: Blueprint, classes: int, module: str) -> None:
    model.layers.append("avgpool")
    if classes:
        model.layers.append({"dense": classes})
        model.take(module)


def read_timm(config: Config) -> Blueprint:
    if not (design := _OF_TIMM.get(name := str(config.get("architecture")))):
        raise Refusal(f"is timm's {name[:80]}; of timm's models, those known are {', '.join(_OF_TIMM)}")
    arguments, pretrained = config.part("model_args"), config.part("pretrained_cfg")
    arguments.only_has(["layers", "channels", "in_chans"])
    config.require(global_pool="avg")
    colours, *sides = pretrained.sizes("input_size", [3, 224, 224])
    model = Blueprint("infer", unused=_COUNTERS, input=(arguments.size("in_chans", colours), *sides))
    _add_stem(model, channels := 64, ("conv1", "bn1"))
    stages = zip(
        arguments.depths("layers", design.depths), arguments.sizes("channels", [64, 128, 256, 512]), strict=False
    )
    for stage, (depth, planes) in enumerate(stages, 1):
        for number in range(depth):
            block, stride = f"layer{stage}.{number}", 2 if stage > 1 and not number else 1
            convs = [_Conv(planes, 3, stride), _Conv(planes, 3)]
            if design.bottleneck:
                width = planes * design.group_width // 64 * design.groups
                convs = [_Conv(width, 1), _Conv(width, 3, stride, design.groups), _Conv(4 * planes, 1)]
            names = [(f"{block}.conv{at}", f"{block}.bn{at}") for at in (1, 2, 3)]
            channels = _add_block(model, channels, convs, [*names, (f"{block}.downsample.0", f"{block}.downsample.1")])
    _add_head(model, config.get("num_classes", pretrained.get("num_classes", 1000)), "fc")
    return model


def read(config: Config) -> Blueprint:
    def names_in(module: str) -> tuple[str, str]:
        return f"{module}.convolution", f"{module}.normalization"

    config.require(hidden_act="relu")
    bottleneck = config.choice("layer_type", ["bottleneck", "basic"]) == "bottleneck"
    model = Blueprint("infer", prefix="resnet.", unused=_COUNTERS, input=(config.size("num_channels", 3), 224, 224))
    _add_stem(model, channels := config.size("embedding_size", 64), names_in("embedder.embedder"))
    for stage, (depth, width) in enumerate(zip(config.depths("depths"), config.sizes("hidden_sizes"), strict=False)):
        for number in range(depth):
            block = f"encoder.stages.{stage}.layers.{number}"
            stride = 2 if not number and (stage or config.get("downsample_in_first_stage")) else 1
            convs = [_Conv(width, 3, stride), _Conv(width, 3)]
            if bottleneck:
                first, second = (stride, 1) if config.get("downsample_in_bottleneck") else (1, stride)
                convs = [_Conv(width // 4, 1, first), _Conv(width // 4, 3, second), _Conv(width, 1)]
            modules = [*(f"{block}.layer.{at}" for at in range(3)), f"{block}.shortcut"]
            channels = _add_block(model, channels, convs, list(map(names_in, modules)))
    classifies = "ResNetForImageClassification" in config.get("architectures", [])
    _add_head(model, len(config.get("id2label", "01")) if classifies else 0, "classifier.1")
    return model
