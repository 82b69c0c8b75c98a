"""Finds the devices of this host, without importing a framework."""

import os
import platform
import re
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from samestep.files import digest
from samestep.hardware import host, nvidia
from samestep.hardware.host import output_of
from samestep.schema import Frozen
from samestep.terms import Device


class Hardware(Frozen):
    """What a cell runs on. It holds no hostname, serial number or path."""

    processor: str  # the physical processor: rows compete only within one
    driver: str = ""
    processor_memory_mb: int | None = None
    capability: float | None = None  # an NVIDIA card's compute capability
    cpu: str
    cpu_key: str
    cpus: int
    memory_gb: int
    system: str

    @property
    def key(self) -> str:
        return digest(self.processor, self.driver, self.cpu_key, self.cpus)


class Processor(NamedTuple):
    name: str
    driver: str = ""
    memory_mb: int | None = None
    capability: float | None = None


Found = Processor | None
Probe = Callable[[Device], Hardware | None]

NEEDS: dict[Device, str] = {
    "cuda": "no NVIDIA GPU was found (nvidia-smi lists none, or CUDA_VISIBLE_DEVICES hides it)",
    "rocm": "no AMD GPU was found (rocminfo lists none)",
    "metal": "Metal needs macOS on Apple Silicon",
    "mlx": "MLX's GPU backend needs macOS on Apple Silicon",
    "ane": "the Neural Engine needs macOS on Apple Silicon",
    "wgpu": "no GPU was found for wgpu (vulkaninfo lists none; a software adapter does not count)",
}


def _cuda() -> Found:
    if not (card := nvidia.chosen_card()):
        return None
    return Processor(card.name, card.driver, card.memory_mb, card.capability)


def _rocm() -> Found:
    listing = output_of("rocminfo") or output_of("/opt/rocm/bin/rocminfo")
    agents = [agent for agent in re.split(r"Agent \d+", listing) if re.search(r"Device Type:\s+GPU", agent)]
    names = [found[1].strip() for agent in agents if (found := re.search(r"Marketing Name:(.*)", agent))]
    wanted = os.environ.get("HIP_VISIBLE_DEVICES", "0").split(",")[0]
    if not wanted.isdigit() or int(wanted) >= len(names):
        return None
    return Processor(names[int(wanted)], host.read_or_empty(Path("/sys/module/amdgpu/version")) or platform.release())


def _apple(part: str) -> Found:
    if host.host_platform() != "osx-arm64":
        return None
    return Processor(f"{host.processor_name()} {part}", f"macOS {platform.mac_ver()[0]}")


def _vulkan() -> Found:
    for adapter in re.split(r"GPU\d+:", output_of("vulkaninfo", "--summary"))[1:]:
        facts = dict(re.findall(r"(\w+)\s+= (.*)", adapter))
        if facts.get("deviceType", "").endswith("_GPU"):
            return Processor(facts["deviceName"], facts.get("driverInfo", ""))
    return None


def _by_vendor() -> Found:
    """A GPU whose driver brings Vulkan, for hosts without vulkaninfo. Under WSL, the vendors' drivers do not."""
    return None if nvidia.WSL_LIBRARIES.is_dir() else _cuda() or _rocm()


def probe(device: Device) -> Hardware | None:
    finders: dict[Device, Callable[[], Found]] = {
        "cpu": lambda: Processor(host.processor_name()),
        "cuda": _cuda,
        "rocm": _rocm,
        "metal": lambda: _apple("GPU"),
        "mlx": lambda: _apple("GPU"),
        "ane": lambda: _apple("Neural Engine"),
        "wgpu": lambda: _apple("GPU") or _vulkan() or _by_vendor(),
    }
    if not (found := finders[device]()):
        return None
    return Hardware(
        processor=found.name,
        driver=found.driver,
        processor_memory_mb=found.memory_mb,
        capability=found.capability,
        cpu=host.processor_name(),
        cpu_key=host.processor_key(),
        cpus=os.cpu_count() or 1,
        memory_gb=round(host.usable_memory() / 2**30),
        system=host.host_platform(),
    )
