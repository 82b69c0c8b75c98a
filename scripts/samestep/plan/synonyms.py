"""Answers other tools' names for devices and precisions, where the nearest spelling would mislead."""

from samestep.hardware import devices
from samestep.terms import Device

_GPUS: tuple[Device, ...] = ("cuda", "rocm", "metal", "wgpu")
_DEVICES = {
    **dict.fromkeys(("mps", "apple"), "metal"),
    **dict.fromkeys(("nvidia", "nv"), "cuda"),
    **dict.fromkeys(("amd", "hip"), "rocm"),
    **dict.fromkeys(("vulkan", "webgpu"), "wgpu"),
    **dict.fromkeys(("npu", "coreml"), "ane"),
    "auto": "all",
}
_PRECISIONS = {
    **dict.fromkeys(("float32", "f32", "float", "single", "32"), "fp32"),
    **dict.fromkeys(("float16", "f16", "half", "16"), "fp16"),
    "bfloat16": "bf16",
}


def refuse_device_synonym(value: object) -> object:
    name = str(value).strip().lower()
    if name == "gpu":
        if found := next((device for device in _GPUS if devices.probe(device)), None):
            raise ValueError(f"'gpu' is no device; the GPU of this host is {found!r}")
        raise ValueError(f"'gpu' is no device, and this host shows no GPU; the kinds are {', '.join(_GPUS)}")
    if name.startswith("cuda:"):
        raise ValueError(f"write 'cuda' for {value!r}, and choose the card with CUDA_VISIBLE_DEVICES")
    if name in _DEVICES:
        raise ValueError(f"write {_DEVICES[name]!r} for {value!r}")
    return value


def refuse_precision_synonym(value: object) -> object:
    if meant := _PRECISIONS.get(str(value).strip().lower()):
        raise ValueError(f"write {meant!r} for {value!r}")
    return value
