"""What has been verified where: manifests say what is written, and only records say what has run."""

import contextlib
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, cast

from samestep.analyse.rows import grouped
from samestep.errors import CellError
from samestep.plan.environments import environment_folder, read_spec
from samestep.plan.manifests import Runner
from samestep.plan.programs import Programs
from samestep.store.entries import Entry
from samestep.terms import DEVICES, PLATFORMS, Device, Platform


class Coverage(NamedTuple):
    framework: str
    devices: dict[Device, str]
    runners: list[str]
    never_run: list[str]  # runners with no verdict in any record
    selected: frozenset[Device]  # those for which a record has a row, whatever became of it


def _status(runners: Sequence[Runner], entries: Sequence[Entry], device: Device) -> str:
    statuses = {entry.status for entry in entries if entry.device == device}
    if "ok" in statuses:
        return "verified"
    if broken := sorted(statuses & {"wrong", "failed", "timeout"}):
        return ", ".join(broken)
    if any(device in runner.setups and not runner.setups[device].unsupported for runner in runners):
        return "not run"
    return "candidate" if any(runner.about.candidate and device in runner.devices for runner in runners) else ""


def coverage(runners: Mapping[str, Runner], entries: Sequence[Entry]) -> list[Coverage]:
    written = grouped(runners.values(), lambda runner: runner.about.framework)
    recorded = grouped(entries, lambda entry: entry.framework)
    lines = []
    for framework in sorted(written.keys() | recorded.keys(), key=lambda name: (name.lower(), name)):
        own, seen = written.get(framework, []), recorded.get(framework, [])
        names = list(dict.fromkeys([x.name for x in own if x.setups] + [x.runner for x in seen if x.rounds]))
        never_run = [name for name in names if not any(x.rounds for x in seen if x.runner == name)]
        statuses = {device: _status(own, seen, device) for device in DEVICES}
        lines.append(Coverage(framework, statuses, names, never_run, frozenset(entry.device for entry in seen)))
    return lines


def without_the_unselected(lines: Sequence[Coverage], featured: str) -> list[Coverage]:
    """Leaves out the frameworks and devices that no run has selected, if that is so of most frameworks."""
    selected = [line for line in lines if line.selected or line.framework == featured]
    if 2 * len(selected) >= len(lines):
        return list(lines)
    devices = [device for device in DEVICES if any(device in line.selected for line in lines)]
    return [line._replace(devices={device: line.devices[device] for device in devices}) for line in selected]


def pins(runners: Mapping[str, Runner], device: Device, platform: Platform) -> dict[str, list[str]]:
    """The exact versions that a device's own environments ask for."""
    found = {}
    for runner in runners.values():
        setup, on_cpu = runner.setups.get(device), runner.setups.get("cpu")
        if setup and setup.environment and not (on_cpu and on_cpu.environment == setup.environment):
            wheels = read_spec(environment_folder(setup.environment, runner.folder)).requirements(platform).pypi
            found[setup.environment] = [wheel for wheel in wheels if "==" in wheel]
    return {name: found[name] for name in sorted(found) if found[name]}


def change_detector(runners: Mapping[str, Runner]) -> Callable[[Entry], bool]:
    """Tells whether an entry's runner has changed since it was measured."""
    programs = {platform: Programs(platform, {}) for platform in PLATFORMS}

    @functools.cache
    def revision(name: str, device: Device, platform: Platform) -> str | None:
        with contextlib.suppress(CellError, KeyError):
            return programs[platform].make(runners[name].folder, runners[name].setups[device], device).revision
        return None

    def changed(entry: Entry) -> bool:
        now = revision(entry.runner, entry.device, cast(Platform, entry.hardware.system)) if entry.hardware else None
        return bool(entry.rounds and not entry.at and now and now != entry.revision)

    return changed
