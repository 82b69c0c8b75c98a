"""The machine: its platform, its processor, and how many CPUs a run may use."""

import contextlib
import functools
import math
import os
import platform
import re
import socket
import subprocess
import sys
from pathlib import Path

import psutil

from samestep.errors import UserError
from samestep.files import digest
from samestep.terms import Platform

_PLATFORMS: dict[tuple[str, str], Platform] = {
    ("Linux", "x86_64"): "linux-64",
    ("Linux", "aarch64"): "linux-aarch64",
    ("Darwin", "arm64"): "osx-arm64",
}


def output_of(*command: str) -> str:
    """What a probe prints, or nothing if it is absent or fails."""
    with contextlib.suppress(OSError, subprocess.SubprocessError):
        # Without persistence mode, nvidia-smi first starts every card.
        return subprocess.run(command, capture_output=True, text=True, timeout=60, check=True).stdout.strip()
    return ""


def _sysctl(*arguments: str) -> str:
    return output_of("sysctl", *arguments) or output_of("/usr/sbin/sysctl", *arguments)  # cron's PATH lacks it


def read_or_empty(path: Path) -> str:
    with contextlib.suppress(OSError):
        return path.read_text().strip()
    return ""


def host_platform() -> Platform:
    system = (platform.system(), platform.machine())
    if system == ("Darwin", "x86_64") and _sysctl("-n", "sysctl.proc_translated") == "1":
        raise UserError("this Python is an Intel build, which runs under Rosetta; install samestep with one for arm64")
    if system not in _PLATFORMS:
        raise UserError(f"{' '.join(system)} is not supported; use Linux (WSL on Windows), or macOS on Apple Silicon")
    return _PLATFORMS[system]


@functools.cache
def _cpuinfo() -> dict[str, str]:
    first = read_or_empty(Path("/proc/cpuinfo")).split("\n\n")[0]
    return {key.strip(): value.strip() for key, _, value in (line.partition(":") for line in first.splitlines())}


@functools.cache
def processor_name() -> str:
    info = _cpuinfo()
    if sys.platform == "darwin":
        name = _sysctl("-n", "machdep.cpu.brand_string")
    elif "CPU part" in info:
        name = f"Arm {info.get('CPU implementer')} {info['CPU part']}"
    else:
        name = info.get("model name", "")
    name = " ".join(re.sub(r"\((R|TM)\)|\b(CPU|Processor)\b|@.*|\d+-Core", "", name).split()) or platform.machine()
    if not re.search(r"\d", name) and "cpu family" in info:  # virtual machines often hide the model's name
        name += f" (family {info['cpu family']}, model {info['model']})"
    return name


def processor_key() -> str:
    """Tells apart processors on which a native build or a timing would differ."""
    flags = (_cpuinfo().get("flags") or _cpuinfo().get("Features", "")).split()
    vector = sorted(flag for flag in flags if re.match(r"avx|amx|fma|f16c|sse|asimd|sve|bf16|i8mm", flag))
    return digest(platform.machine(), processor_name(), vector)


def cgroup_folders(root: Path = Path("/sys/fs/cgroup")) -> list[Path]:
    """This process's control groups and their parents, in version 2's layout and in version 1's."""
    folders = [root, root / "cpu", root / "memory"]
    for line in read_or_empty(Path("/proc/self/cgroup")).splitlines():
        _, controllers, group = line.split(":", 2)
        own = Path(group.lstrip("/"))
        folders += [root / controllers / part for part in (own, *own.parents)]
    return list(dict.fromkeys(folders))


def cpu_quota(folders: list[Path]) -> float:
    """The CPUs' worth of time that a container may use."""
    quotas = [math.inf]
    for folder in folders:
        old = f"{read_or_empty(folder / 'cpu.cfs_quota_us')} {read_or_empty(folder / 'cpu.cfs_period_us')}"
        if found := re.fullmatch(r"(\d+) (\d+)", read_or_empty(folder / "cpu.max") or old):
            quotas.append(int(found[1]) / int(found[2]))
    return min(quotas)


def allowed_cpus() -> list[int]:
    """The CPUs that this process may run on, with one of each physical core ahead of the cores' second threads."""
    if sys.platform == "linux":

        def is_second_thread(cpu: int) -> bool:
            siblings = read_or_empty(Path(f"/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list"))
            return re.split("[,-]", siblings)[0] not in ("", str(cpu))

        return sorted(os.sched_getaffinity(0), key=lambda cpu: (is_second_thread(cpu), cpu))
    return list(range(os.cpu_count() or 1))


def usable_cpus() -> int:
    return max(1, int(min(len(allowed_cpus()), cpu_quota(cgroup_folders()))))


def default_threads() -> int:
    """The usable CPUs, less a Mac's efficiency cores, for which the others would wait at every barrier."""
    facts = _sysctl("hw") if sys.platform == "darwin" else ""
    names = dict(re.findall(r"(?m)^hw\.perflevel(\d+)\.name: (.*)", facts))
    counts = re.findall(r"(?m)^hw\.perflevel(\d+)\.logicalcpu: (\d+)", facts)
    fast = sum(int(count) for level, count in counts if "efficien" not in names.get(level, "").lower())
    return min(fast or usable_cpus(), usable_cpus())


def usable_memory() -> int:
    files = (folder / name for folder in cgroup_folders() for name in ("memory.max", "memory.limit_in_bytes"))
    return min([psutil.virtual_memory().total, *(int(text) for text in map(read_or_empty, files) if text.isdigit())])


def free_memory() -> int:
    return min(psutil.virtual_memory().available, usable_memory())


@functools.cache
def _machine_tag() -> str:
    """Gives four hexadecimal digits that tell like machines apart, and are too few to give anything away."""
    if sys.platform == "darwin":  # a Mac's hostname changes with its network
        registry = output_of("/usr/sbin/ioreg", "-rd1", "-c", "IOPlatformExpertDevice")
        return digest(re.findall(r'"IOPlatformUUID" = "(.*)"', registry))[:4]
    return digest(read_or_empty(Path("/etc/machine-id")), socket.gethostname())[:4]


def default_label() -> str:
    processor = slug(processor_name().replace("family", "").replace("model", ""))
    return f"{processor}-{os.cpu_count()}cpu-{_machine_tag()}"


def slug(text: str) -> str:
    return re.sub(r"[^a-z0-9]+", "-", text.lower()).strip("-")
