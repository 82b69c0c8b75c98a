"""The closed sets of words that settings, manifests and records share."""

from typing import Literal, get_args

Device = Literal["cpu", "cuda", "rocm", "metal", "mlx", "ane", "wgpu"]
Precision = Literal["fp32", "tf32", "bf16", "fp16"]
TaskName = Literal["train", "infer"]
Extra = Literal["profile", "varying-batch"]
BasicLayerType = Literal["dense", "conv", "relu", "tanh", "maxpool", "flatten"]  # those of protocol 1
LayerType = Literal[BasicLayerType, "batchnorm", "layernorm", "gelu", "avgpool", "residual", "embedding", "attention"]
OptimizerName = Literal["sgd", "adamw"]
Convention = Literal["epsilon-hat"]  # documented ways to differ from the protocol, which the reference can follow
Platform = Literal["linux-64", "linux-aarch64", "osx-arm64"]

DEVICES: tuple[Device, ...] = get_args(Device)
LAYER_TYPES: tuple[LayerType, ...] = get_args(LayerType)
BASIC_LAYER_TYPES: tuple[LayerType, ...] = get_args(BasicLayerType)
OPTIMIZERS: tuple[OptimizerName, ...] = get_args(OptimizerName)
PLATFORMS: tuple[Platform, ...] = get_args(Platform)
