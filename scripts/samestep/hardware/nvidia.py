"""NVIDIA's cards and driver, as `nvidia-smi` describes them, and what a program needs of them."""

import os
import re
from pathlib import Path

from pydantic import PositiveFloat, PositiveInt

from samestep.hardware.host import output_of
from samestep.schema import Frozen, Written

WSL_LIBRARIES = Path("/usr/lib/wsl/lib")  # where WSL puts the Windows driver's libraries and nvidia-smi

_TOOLKIT = ("libcudart.so*", "libcublas.so*", "libcudnn.so*", "libnvrtc.so*")


class Card(Frozen):
    """One GPU. Its UUID is a serial number, so it goes into no key and no record."""

    index: str
    uuid: str
    name: str
    driver: str
    memory_mb: int | None
    capability: float | None


class GpuNeeds(Written):
    """The drivers and cards on which CUDA code runs."""

    driver: PositiveInt | None = None  # the oldest branch, such as 580
    capability: PositiveFloat | None = None  # the lowest compute capability
    highest_capability: PositiveFloat | None = None

    def unmet(self, driver: str, capability: float | None) -> str | None:
        """What a host with this driver and card lacks, if that can be told."""
        branch = re.match(r"\d+", driver)
        if capability and self.capability and capability < self.capability:
            return f"a GPU of compute capability {self.capability} or higher, and this one has {capability}"
        if capability and self.highest_capability and capability > self.highest_capability:
            return f"a GPU of compute capability {self.highest_capability} or lower, and this one has {capability}"
        if branch and self.driver and int(branch[0]) < self.driver:
            where = " in Windows" if WSL_LIBRARIES.is_dir() else ""
            return f"NVIDIA driver {self.driver} or later, and this host has {driver}; update the driver{where}"
        return None


def _smi(*arguments: str) -> str:
    return output_of("nvidia-smi", *arguments) or output_of(str(WSL_LIBRARIES / "nvidia-smi"), *arguments)


def cards() -> list[Card]:
    query, form = "--query-gpu=index,uuid,name,driver_version,memory.total", "--format=csv,noheader,nounits"
    listing = _smi(f"{query},compute_cap", form) or _smi(query, form)  # old drivers refuse the last field
    rows = ([field.strip() for field in line.split(",")] for line in listing.splitlines())
    return [
        Card(
            index=row[0],
            uuid=row[1],
            name=row[2],
            driver=row[3],
            memory_mb=int(row[4]) if row[4].isdigit() else None,
            capability=float(row[-1]) if re.fullmatch(r"\d+\.\d", row[-1]) else None,
        )
        for row in rows
        if len(row) in (5, 6)
    ]


def chosen_card() -> Card | None:
    """The first card that CUDA_VISIBLE_DEVICES names, by UUID or by its number in nvidia-smi, or else card 0."""
    wanted = os.environ.get("CUDA_VISIBLE_DEVICES", "0").split(",")[0].strip()
    if not wanted:
        return None
    if not wanted.startswith("MIG-"):
        return next((card for card in cards() if wanted == card.index or card.uuid.startswith(wanted)), None)
    sections = re.split(r"(?m)^(?=GPU \d)", _smi("-L"))  # each card, with its MIG instances below it
    own = next((text for text in sections if wanted in text), wanted)  # the older form of the name holds the card's
    return next((card.model_copy(update={"uuid": wanted}) for card in cards() if card.uuid in own), None)


def free_memory_mb() -> int:
    """Gives the free memory of the chosen card, or 0 if it cannot be told."""
    card = chosen_card()
    free = _smi(f"--id={card.uuid}", "--query-gpu=memory.free", "--format=csv,noheader,nounits") if card else ""
    return int(free) if free.isdigit() else 0


def driver_folders() -> list[str]:
    """The folders in which WSL or the caller keeps the driver's library, less those that hold a toolkit too."""
    folders = (*os.environ.get("LD_LIBRARY_PATH", "").split(os.pathsep), str(WSL_LIBRARIES))
    return [
        folder
        for folder in dict.fromkeys(folders)
        if os.path.isabs(folder)
        and os.path.exists(Path(folder, "libcuda.so.1"))
        and not any(any(Path(folder).glob(pattern)) for pattern in _TOOLKIT)
    ]
