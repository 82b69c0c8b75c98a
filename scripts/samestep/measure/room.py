"""Decides which processes may be alive together: they take at most half of the free memory, on host and device."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from samestep.hardware import host, nvidia
from samestep.measure.requests import Order
from samestep.terms import Device

_SHARE = 0.5
_CONTEXT_MB = 600  # what a GPU's driver takes for each process, beyond what the framework counts


class Megabytes(NamedTuple):
    host: float
    device: float


def _shares_the_hosts_memory(device: Device) -> bool:
    return device == "cpu" or host.host_platform() == "osx-arm64"


def free_room(device: Device) -> Megabytes:
    """Gives what live processes may take. Only an NVIDIA card tells what it has free, so on others they take turns."""
    on_device = nvidia.free_memory_mb() if device == "cuda" else 0
    return Megabytes(_SHARE * host.free_memory() / 2**20, _SHARE * on_device)


def footprint(order: Order) -> Megabytes:
    """Gives what a process will take, by the last one of its cell. A cell's first process is taken to need it all."""
    cell, entry, _ = order.entrant
    last = next((x for x in reversed(entry.rounds) if x.peak_rss_mb), None)
    if not (last and last.peak_rss_mb):
        return Megabytes(math.inf, math.inf)
    if _shares_the_hosts_memory(cell.device):
        return Megabytes(last.peak_rss_mb + (last.device_mb or 0), 0)
    return Megabytes(last.peak_rss_mb, (last.device_mb or last.peak_rss_mb) + _CONTEXT_MB)


def in_heats(orders: Sequence[Order], room: Megabytes) -> list[list[Order]]:
    """Splits orders into groups that each fit the room and share a pacer. One that is too large is by itself."""

    def fit_together(heat: Sequence[Order]) -> bool:
        needs = list(map(footprint, heat))
        one_pacer = len({order.entrant.cell.threads for order in heat}) == 1
        return one_pacer and sum(x.host for x in needs) <= room.host and sum(x.device for x in needs) <= room.device

    heats: list[list[Order]] = []
    for order in orders:
        if heat := next((heat for heat in heats if fit_together([*heat, order])), None):
            heat.append(order)
        else:
            heats.append([order])
    return heats
