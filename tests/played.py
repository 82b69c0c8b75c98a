"""Machines that the tests play, through stand-ins for their tools. They prove the logic, and not the hardware."""

import contextlib
import os
import platform
import types
from dataclasses import dataclass

from samestep.driver import launch
from samestep.hardware import host, nvidia


@dataclass(frozen=True)
class Mac:
    chip: str
    levels: dict[str, int]
    metal_compiler: bool = True


@dataclass(frozen=True)
class Rig:
    driver: str
    cards: dict[str, str]  # name -> compute capability, in nvidia-smi's order
    wsl: bool = True


MACHINES = {
    "m1": Mac("Apple M1", {"Performance": 4, "Efficiency": 4}, metal_compiler=False),
    "m5-max": Mac("Apple M5 Max", {"Super": 6, "Performance": 12}),
    "wsl-cuda12": Rig("566.36", {"NVIDIA GeForce RTX 3080": "8.6"}),
    "wsl-cuda13": Rig("581.29", {"NVIDIA GeForce RTX 4090": "8.9"}),
    "two-gpus": Rig("580.65.06", {"NVIDIA GeForce RTX 2060": "7.5", "NVIDIA GeForce RTX 5090": "12.0"}, wsl=False),
}


def uuid_of(index):
    return f"GPU-{index}a1b2c3d-1111-2222-3333-444455556666"


def write_tool(folder, name, script):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / name).write_text(f"#!/bin/sh\n{script}\n")
    (folder / name).chmod(0o755)


def _mac(mac, tools, patch):
    levels = "\n".join(
        f"hw.perflevel{level}.physicalcpu: {count}\nhw.perflevel{level}.logicalcpu: {count}\n"
        f"hw.perflevel{level}.logicalcpu_max: {count}\nhw.perflevel{level}.name: {name}"
        for level, (name, count) in enumerate(mac.levels.items())
    )
    write_tool(tools, "sysctl", f'case "$*" in hw) echo "{levels}";; *brand_string) echo {mac.chip};; *) exit 1;; esac')
    write_tool(tools, "xcrun", f'[ "$1" != metal ] || exit {0 if mac.metal_compiler else 72}')
    for name in ("cc", "c++", "g++", "clang", "clang++", "swiftc", "cargo", "cmake"):
        write_tool(tools, name, f"echo {name} 1.0")
    write_tool(tools, "nvidia-smi", "exit 127")
    patch.setattr(platform, "system", lambda: "Darwin")
    patch.setattr(platform, "machine", lambda: "arm64")
    patch.setattr(platform, "mac_ver", lambda: ("26.1", ("", "", ""), "arm64"))
    patch.setattr(os, "cpu_count", lambda: sum(mac.levels.values()))
    patch.setattr(host, "_cpuinfo", dict)
    patch.setattr(host, "cgroup_folders", list)
    for module in (host, launch):
        patch.setattr(module, "sys", types.SimpleNamespace(platform="darwin"))


def _rig(rig, tools, patch):
    rows = [f"{at}, {uuid_of(at)}, {name}, {rig.driver}, 8192, {x}" for at, (name, x) in enumerate(rig.cards.items())]
    write_tool(tools, "nvidia-smi", "exit 127")
    write_tool(nvidia.WSL_LIBRARIES if rig.wsl else tools, "nvidia-smi", "echo '{}'".format("\n".join(rows)))
    if rig.wsl:
        (nvidia.WSL_LIBRARIES / "libcuda.so.1").touch()
    patch.setattr(platform, "system", lambda: "Linux")
    patch.setattr(platform, "machine", lambda: "x86_64")


@contextlib.contextmanager
def playing(machine, folder, patch):
    """Makes this process see `machine`, and gives the folder of its tools."""
    tools = folder / "tools"
    patch.setenv("PATH", f"{tools}{os.pathsep}{os.environ['PATH']}")
    for name in ("CUDA_VISIBLE_DEVICES", "LD_LIBRARY_PATH", "UV_EXTRA_INDEX_URL", "SAMESTEP_PADDLE_INDEX"):
        patch.delenv(name, raising=False)
    patch.setattr(nvidia, "WSL_LIBRARIES", folder / "wsl")
    for name in ("vulkaninfo", "rocminfo"):
        write_tool(tools, name, "exit 127")
    (_mac if isinstance(machine, Mac) else _rig)(machine, tools, patch)
    host.processor_name.cache_clear()
    try:
        yield tools
    finally:
        host.processor_name.cache_clear()
