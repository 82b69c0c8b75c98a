"""The closed sets of words that settings, manifests and records share."""

from typing import Literal, get_args

Device = Literal["cpu", "cuda", "rocm", "metal", "mlx", "ane", "wgpu"]
Precision = Literal["fp32", "tf32", "bf16", "fp16"]
TaskName = Literal["train", "infer", "generate"]
Extra = Literal["profile", "varying-batch"]
BasicLayerType = Literal["dense", "conv", "relu", "tanh", "maxpool", "flatten"]  # those of protocol 1
LayerType = Literal[
    BasicLayerType, "batchnorm", "layernorm", "rmsnorm", "gelu", "gelu-tanh", "silu", "avgpool", "upsample",
    "residual", "gated", "concat", "embedding", "attention", "unembedding",
    # Forms of those layers. A manifest lists them apart, since a runner that did not know one would compute another.
    "conv-groups", "pool-stride", "attention-forms", "token-embedding", "any-output",
]  # fmt: skip
OptimizerName = Literal["sgd", "adamw"]
Ability = Literal[Extra, "peak", "bandwidth"]
Convention = Literal["epsilon-hat"]  # documented ways to differ from the protocol, which the reference can follow
Platform = Literal["linux-64", "linux-aarch64", "osx-arm64"]

DEVICES: tuple[Device, ...] = get_args(Device)
LAYER_TYPES: tuple[LayerType, ...] = get_args(LayerType)
BASIC_LAYER_TYPES: tuple[LayerType, ...] = get_args(BasicLayerType)
TASKS: tuple[TaskName, ...] = get_args(TaskName)
OPTIMIZERS: tuple[OptimizerName, ...] = get_args(OptimizerName)
PLATFORMS: tuple[Platform, ...] = get_args(Platform)
