"""Starts a program under the same conditions as every other."""

import contextlib
import os
import sys
from collections.abc import Iterator
from pathlib import Path

from samestep.driver.channel import Channel
from samestep.hardware.host import allowed_cpus
from samestep.plan.cells import Program
from samestep.plan.programs import passed_variables, selectors
from samestep.prepare.builds import Installed
from samestep.terms import Device

_THREADS = (
    *("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"),
    *("RAYON_NUM_THREADS", "JULIA_NUM_THREADS"),
)
# glibc otherwise returns large blocks to the system on every step, or does not, by the luck of the process.
_ALLOCATOR = {"MALLOC_MMAP_THRESHOLD_": str(2**30), "MALLOC_TRIM_THRESHOLD_": str(2**31 - 1)}


def conditions(program: Program, device: Device, threads: int) -> dict[str, str]:
    """The variables that can move a timing, as records show them."""
    # A cluster's scheduler sets the selectors only inside the job.
    selected = passed_variables(selectors(device, program.environment))
    common = dict.fromkeys(_THREADS, str(threads)) | (_ALLOCATOR if sys.platform == "linux" else {})
    variables = common | program.variables | selected
    for name, value in program.setup.variables.items():
        if name == "LD_LIBRARY_PATH" and name in variables:
            variables[name] = f"{value}{os.pathsep}{variables[name]}"
        elif name not in program.variables:
            variables[name] = value.replace("{threads}", str(threads))
    return variables | program.side_variables


@contextlib.contextmanager
def only_cpus(count: int) -> Iterator[None]:
    """Children inherit this. It binds the frameworks that size their pools from affinity, and ignore variables."""
    if sys.platform != "linux":
        yield
        return
    before = os.sched_getaffinity(0)
    os.sched_setaffinity(0, allowed_cpus()[:count])
    try:
        yield
    finally:
        os.sched_setaffinity(0, before)


def environment(program: Program, installed: Installed, device: Device, threads: int, home: Path) -> dict[str, str]:
    """Gives all of a runner's variables. `home` is where the framework keeps what it compiles."""
    (home / "tmp").mkdir(parents=True, exist_ok=True)
    env = {
        "PATH": installed.search_path,
        "HOME": str(home),
        "TMPDIR": str(home / "tmp"),
        "XDG_CACHE_HOME": str(home / ".cache"),
        "USER": "samestep",
        "LANG": "C.UTF-8",
        "PYTHONPATH": installed.places["kit"],
        "PYTHONDONTWRITEBYTECODE": "1",
        "PYTHONHASHSEED": "0",
    } | {name: installed.expand(value) for name, value in conditions(program, device, threads).items()}
    if installed.card:  # by number, CUDA would count from the fastest card and nvidia-smi from the first slot
        env["CUDA_VISIBLE_DEVICES"] = installed.card.uuid
    env |= program.side_variables  # as they were typed, with no placeholder filled in
    if installed.driver_folders:
        env["LD_LIBRARY_PATH"] = os.pathsep.join(filter(None, (env.get("LD_LIBRARY_PATH"), *installed.driver_folders)))
    return env


def launch(
    program: Program, installed: Installed, device: Device, threads: int, home: Path, log: Path, timeout: float
) -> Channel:
    env = environment(program, installed, device, threads, home)
    with only_cpus(threads):
        return Channel([installed.expand(word) for word in program.setup.command], env, home, log, timeout)
