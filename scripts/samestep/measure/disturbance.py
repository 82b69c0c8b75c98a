"""Notices what disturbed a visit, by the system's counters and never by the timings themselves."""

import contextlib
import os
import re
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import psutil

from samestep.hardware.host import allowed_cpus, cgroup_folders, read_or_empty
from samestep.store.rounds import Disturbance

_SWAPPED_PAGES = 256  # read from the disk in one visit; a process that is in memory reads next to none
_MAJOR_FAULTS = 9  # the place of their count in /proc/PID/stat, among the fields that follow the program's name


class _Counters(NamedTuple):
    clock_s: float
    others_s: float  # of CPU time, spent on other processes or taken by the hypervisor
    throttled_s: float
    overheatings: int
    pages_read: int


def _pages_read(process: psutil.Process) -> int:
    if sys.platform != "linux":
        return process.memory_info().pageins
    fields = read_or_empty(Path(f"/proc/{process.pid}/stat")).rpartition(")")[2].split()
    return int(fields[_MAJOR_FAULTS]) if fields else 0


def _cpus_of(processes: Sequence[psutil.Process]) -> set[int]:
    cpus: set[int] = set()
    for process in processes:
        with contextlib.suppress(psutil.Error):
            cpus.update(process.cpu_affinity())
    return cpus or set(allowed_cpus())


class Watch:
    """Compares the system's counters before and after a visit, on the CPUs that its processes may use."""

    def __init__(self, ours: Sequence[psutil.Process], threads: int) -> None:
        self._ours = [psutil.Process(), *ours]
        self._cpus = _cpus_of(ours) if sys.platform == "linux" else set(range(os.cpu_count() or 1))
        self._threads = min(threads, len(self._cpus))
        self._before = self._counters()

    def _counters(self) -> _Counters:
        times = [cpu for index, cpu in enumerate(psutil.cpu_times(percpu=True)) if index in self._cpus]
        others_s = sum(cpu.user + cpu.nice + cpu.system + getattr(cpu, "steal", 0) for cpu in times)
        pages_read = 0
        for process in self._ours:
            with contextlib.suppress(psutil.Error):
                others_s -= sum(process.cpu_times()[:4])
                pages_read += _pages_read(process)
        stats = " ".join(read_or_empty(folder / "cpu.stat") for folder in cgroup_folders())
        throttled_s = 0.0
        for unit, count in re.findall(r"throttled_(usec|time) (\d+)", stats):
            throttled_s = max(throttled_s, int(count) / (1e6 if unit == "usec" else 1e9))
        thermal = Path("/sys/devices/system/cpu").glob("cpu*/thermal_throttle/core_throttle_count")
        overheatings = sum(int(read_or_empty(path) or 0) for path in thermal)
        return _Counters(time.monotonic(), others_s, throttled_s, overheatings, pages_read)

    def disturbance(self) -> Disturbance:
        since = _Counters._make(now - then for now, then in zip(self._counters(), self._before, strict=True))

        def share(seconds: float) -> float:
            return round(min(1, max(0, seconds / since.clock_s / self._threads)), 3)

        # Where nothing is pinned, other work takes the spare CPUs first.
        spare_s = since.clock_s * (len(self._cpus) - self._threads)
        return Disturbance(
            busy=share(since.others_s - spare_s),
            throttled=share(since.throttled_s),
            overheated=since.overheatings > 0,
            swapped=since.pages_read > _SWAPPED_PAGES,
        )
