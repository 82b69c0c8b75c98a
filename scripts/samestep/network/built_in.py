"""The built-in models, in the grammar of users' networks."""


def _conv_and_norm(channels: int, kernel: int = 3, stride: int = 1) -> list[object]:
    sizes = {"channels": channels, "kernel": kernel, "stride": stride, "padding": kernel // 2}
    return [{"conv": sizes | {"bias": False}}, "batchnorm"]


def _basic_block(channels: int, stride: int) -> list[object]:
    body = [*_conv_and_norm(channels, stride=stride), "relu", *_conv_and_norm(channels)]
    shortcut = _conv_and_norm(channels, kernel=1, stride=stride) if stride > 1 else []
    return [{"residual": {"body": body, "shortcut": shortcut}}, "relu"]


_CNN = [{"conv": 8}, "relu", "maxpool", {"conv": 16}, "relu", "maxpool", "flatten", {"dense": "classes"}]
_RESNET = [*_conv_and_norm(16), "relu", *_basic_block(16, 1), *_basic_block(32, 2), *_basic_block(64, 2), "avgpool"]
_GPT_BLOCK = [
    {"residual": ["layernorm", {"attention": {"heads": 4}}]},
    {"residual": ["layernorm", {"dense": 512}, "gelu", {"dense": 128}]},
]
_GPT = [{"embedding": 128}, {"repeat": {"times": 4, "layers": _GPT_BLOCK}}, "layernorm"]

BUILT_IN: dict[str, dict[str, object]] = {
    "mlp": {"layers": [{"dense": "hidden"}, "relu", {"dense": "classes"}], "learning_rate": 0.02},
    "cnn": {"layers": _CNN, "learning_rate": 0.05},
    "infer": {"layers": _CNN, "learning_rate": 0.05, "task": "infer"},
    "resnet": {"layers": [*_RESNET, {"dense": "classes"}], "learning_rate": 0.01, "batch": 64, "steps": 200},
    "gpt": {
        "layers": [*_GPT, {"dense": "classes"}],
        "context": 64,
        "optimizer": "adamw",
        "learning_rate": 0.001,
        "batch": 12,
        "steps": 200,
    },
}
# What each stands for, to a reader who looks for a model like their own.
DESCRIPTIONS = {
    "mlp": "a tiny dense network",
    "cnn": "a tiny CNN",
    "infer": "inference with a tiny CNN",
    "resnet": "a ResNet-8",
    "gpt": "a 4-layer transformer",
}
