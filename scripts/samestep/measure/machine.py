"""Keeps the machine to one timed job, and notices what disturbed that job all the same."""

import contextlib
import fcntl
import os
import re
import sys
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import psutil

from samestep.hardware.host import allowed_cpus, cgroup_folders, read_or_empty
from samestep.store.rounds import Disturbance


@contextlib.contextmanager
def hold_machine(alone: bool) -> Iterator[None]:
    """Timed jobs hold the machine alone, and builds share it, across all runs and users."""
    path = os.environ.get("SAMESTEP_MACHINE_LOCK") or "/tmp/samestep-machine.lock"
    with contextlib.suppress(FileExistsError):  # opening another user's file with O_CREAT is refused in /tmp
        created = os.open(path, os.O_CREAT | os.O_EXCL)
        os.fchmod(created, 0o444)
        os.close(created)
    kind = fcntl.LOCK_EX if alone else fcntl.LOCK_SH
    with open(path, "rb") as file:
        try:
            fcntl.flock(file, kind | fcntl.LOCK_NB)
        except BlockingIOError:
            print("Waiting for another samestep job on this machine.", file=sys.stderr, flush=True)
            fcntl.flock(file, kind)
        yield


def time_asleep() -> float:
    """Grows by the length of each sleep of the machine's, during which the monotonic clock stands still."""
    return time.time() - time.monotonic()


def _cpus_of(processes: Sequence[psutil.Process]) -> set[int]:
    cpus: set[int] = set()
    for process in processes:
        with contextlib.suppress(psutil.Error):
            cpus.update(process.cpu_affinity())
    return cpus or set(allowed_cpus())


class Watch:
    """Compares the system's counters before and after a heat, on the CPUs that its processes may use."""

    def __init__(self, ours: Sequence[psutil.Process], threads: int) -> None:
        self._ours = [psutil.Process(), *ours]
        self._cpus = _cpus_of(ours) if sys.platform == "linux" else set(range(os.cpu_count() or 1))
        self._threads = min(threads, len(self._cpus))
        self._before = self._counters()

    def _counters(self) -> tuple[float, float, float, int]:
        times = [cpu for index, cpu in enumerate(psutil.cpu_times(percpu=True)) if index in self._cpus]
        others = sum(cpu.user + cpu.nice + cpu.system + getattr(cpu, "steal", 0) for cpu in times)
        for process in self._ours:
            with contextlib.suppress(psutil.Error):
                others -= sum(process.cpu_times()[:4])
        stats = " ".join(read_or_empty(folder / "cpu.stat") for folder in cgroup_folders())
        held = [
            int(n) / (1e6 if unit == "usec" else 1e9) for unit, n in re.findall(r"throttled_(usec|time) (\d+)", stats)
        ]
        thermal = Path("/sys/devices/system/cpu").glob("cpu*/thermal_throttle/core_throttle_count")
        return time.monotonic(), others, max(held, default=0), sum(int(read_or_empty(path) or 0) for path in thermal)

    def disturbance(self) -> Disturbance:
        wall, others, held, hot = (now - then for now, then in zip(self._counters(), self._before, strict=True))
        others -= wall * (len(self._cpus) - self._threads)  # where nothing is pinned, they take the spare CPUs first
        busy, throttled = (round(min(1, max(0, x / wall / self._threads)), 3) for x in (others, held))
        return Disturbance(busy=busy, throttled=throttled, overheated=hot > 0)
