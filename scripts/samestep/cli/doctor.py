"""`samestep doctor`: what this host has, what would run, and the fix for what would not."""

import os
import shutil
import textwrap
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain
from pathlib import Path
from typing import Annotated

import typer

from samestep import paths
from samestep.cli.listing import obstacle
from samestep.cli.options import Config, ConfigFile, settings_to_show
from samestep.data.datasets import identify
from samestep.data.texts import identify_text
from samestep.errors import UserError
from samestep.hardware import devices, host, nvidia
from samestep.plan.manifests import Runner, find_runners
from samestep.plan.programs import HANDICAPS, Programs
from samestep.plan.settings import Settings
from samestep.terms import DEVICES, Device

_FIXES: dict[Device, str] = {
    "cuda": "With an NVIDIA card, install its driver (under WSL, the Windows one).",
    "rocm": "With an AMD card, install ROCm and join the group `render`.",
    "wgpu": "With a GPU, install its Vulkan driver and vulkan-tools.",
}
_TOOLS = ("cc", "cargo", "julia", "swiftc", "nvcc", "hipcc", "git")
_FULL_MATRIX_GB = 25

Finding = tuple[str, str]  # a topic, and what there is to say of it


def _lines(findings: Iterable[Finding]) -> Iterator[str]:
    for topic, text in findings:
        yield textwrap.fill(text, 120, initial_indent=f"{topic:11}", subsequent_indent=" " * 11, break_on_hyphens=False)


def _host(label: str) -> Finding:
    cpus = f"{host.usable_cpus()} usable CPUs ({host.default_threads()} threads by default)"
    return "host", f"{label}: {host.host_platform()}, {cpus}, {host.usable_memory() / 2**30:.0f} GiB of memory"


def _folders(settings: Settings) -> Iterator[Finding]:
    cache = paths.cache()
    existing = next(folder for folder in (cache, *cache.parents) if folder.exists())
    free = shutil.disk_usage(existing).free / 2**30
    short = f" The full CPU matrix needs about {_FULL_MATRIX_GB} GiB." if free < _FULL_MATRIX_GB else ""
    locked = "" if os.access(existing, os.W_OK) else " It is not writable."
    moving = " SAMESTEP_CACHE moves it." if short or locked else ""
    yield "cache", f"{cache}, with {free:.0f} GiB free.{short}{locked}{moving}"
    try:
        dataset = identify(settings.data_folder)
        where = f"in {dataset.files[0].parent}" if dataset.files else "from the cache or by download"
        yield "data", f"{dataset.name}, {where}"
    except UserError as error:
        yield "data", str(error)
    try:
        text = identify_text(settings.text_file, 1)
        yield "text", f"{text.name}, {f'in {text.files[0].parent}' if text.files else 'from the cache or by download'}"
    except UserError as error:
        yield "text", str(error)


def _tools() -> Iterator[Finding]:
    found = ", ".join(tool for tool in _TOOLS if shutil.which(tool)) or "none"
    yield "toolchains", f"on the PATH: {found}. Environments bring their own where a package exists."
    if handicaps := " and ".join(name for name in HANDICAPS if name in os.environ):
        yield "warning", f"{handicaps} can halve OpenBLAS's speed; unset them unless this host needs them."
    if "UV_EXTRA_INDEX_URL" in os.environ:
        yield "warning", "UV_EXTRA_INDEX_URL comes first for every environment, and can hide their locked versions."


def _runners(device: Device, runners: Iterable[Runner], programs: Programs) -> Iterator[Finding]:
    from samestep.prepare.sizes import LARGE_GB, download_gb

    by_obstacle: dict[str, list[Runner]] = {}
    for runner in (runner for runner in runners if device in runner.setups):
        by_obstacle.setdefault(obstacle(runner, device, programs), []).append(runner)
    for reason, group in sorted(by_obstacle.items()):
        names = ", ".join(runner.name for runner in group)
        yield "", f"would not run: {names}: {reason}" if reason else f"would be tried: {names}"
    tried = (programs.make(runner.folder, runner.setups[device], device) for runner in by_obstacle.get("", ()))
    if (size := download_gb(program.environment for program in tried if program.environment)) >= LARGE_GB:
        yield "", f"all of those would download up to {size:.0f} GB more"


def _devices(runners: Mapping[str, Runner], existing: Mapping[str, Path]) -> Iterator[Finding]:
    found = {device: devices.probe(device) for device in DEVICES}
    programs = Programs(host.host_platform(), existing, found["cuda"])
    for device, hardware in found.items():
        if not hardware:
            yield device, f"absent: {devices.NEEDS[device]}. {_FIXES.get(device, '')}"
            continue
        driver = f", driver {hardware.driver}" if hardware.driver else ""
        capability = f", compute capability {hardware.capability}" if hardware.capability else ""
        yield device, f"{hardware.processor}{driver}{capability}"
        if device == "cuda" and len(cards := nvidia.cards()) > 1:
            yield "", "CUDA_VISIBLE_DEVICES picks among " + ", ".join(f"{x.index} ({x.name})" for x in cards)
        yield from _runners(device, runners.values(), programs)


def doctor(
    config: Config = None,
    configfile: ConfigFile = None,
    bundle: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also write a text file to attach to a bug report.")
    ] = None,
) -> None:
    """Show the devices, drivers, toolchains and disk space found, what would run, and the fix for what would not."""
    settings = settings_to_show(config, configfile)
    own = chain(_folders(settings), _tools(), _devices(find_runners(settings.runner_dirs), settings.existing))
    for line in _lines(chain([_host(settings.host or host.default_label())], own)):
        print(line)
    if bundle:
        from samestep.cli.bundle import public, write_bundle

        # Without the user's label, folders and runners.
        shared = chain([_host(host.default_label())], _tools(), _devices(find_runners(), {}))
        write_bundle(bundle.expanduser(), _lines((topic, public(text)) for topic, text in shared))
        print(f"Wrote {bundle}. It is plain text, so you can read it before you send it.")
