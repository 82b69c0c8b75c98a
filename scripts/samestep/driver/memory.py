"""A runner's memory, by the operating system's accounting."""

import contextlib
import re
import sys
from collections.abc import Iterable
from pathlib import Path

import psutil

from samestep.driver.channel import Channel
from samestep.hardware.host import read_or_empty


def _resident_mb(processes: Iterable[psutil.Process]) -> float:
    total = 0
    for process in processes:
        with contextlib.suppress(psutil.Error):
            total += process.memory_info().rss
    return total / 2**20


def _peak_mb(processes: Iterable[psutil.Process]) -> float:
    """The sum of Linux's high-water marks. Its `ru_maxrss` would start from the harness's own size."""
    statuses = (read_or_empty(Path(f"/proc/{process.pid}/status")) for process in processes)
    return sum(int(found[1]) for text in statuses if (found := re.search(r"VmHWM:\s*(\d+)", text))) / 1024


class MemoryWatch:
    """Watches a runner from the end of its setup, when it holds its imports and the data set."""

    def __init__(self, channel: Channel) -> None:
        self._channel, self._processes = channel, channel.family()
        self._before, self._setup_peak = _resident_mb(self._processes), _peak_mb(self._processes)
        for process in self._processes:
            with contextlib.suppress(OSError):  # this restarts the mark, which reading the data may have set
                Path(f"/proc/{process.pid}/clear_refs").write_text("5")
        self._restarted = 0 < _peak_mb(self._processes) < self._before + 1

    def read(self, may_end_it: bool) -> tuple[float | None, float]:
        """Gives the peak in MB, and how much of it came after setup. A compiler's processes count in the first only.

        macOS tells a process's peak only once it has ended.
        """
        latest = _peak_mb(self._processes) if self._restarted else _resident_mb(self._processes)
        added = max(0, latest - self._before)
        if sys.platform != "linux":
            return self._channel.finish() / 2**20 if may_end_it else None, added
        return max(self._setup_peak, _peak_mb(self._channel.family())) or None, added
