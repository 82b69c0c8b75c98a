"""From settings to cells."""

import fnmatch
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from samestep.errors import CellError, UserError, unknown
from samestep.hardware import devices, host
from samestep.hardware.devices import Hardware, Probe
from samestep.network.cuts import cuts_of
from samestep.network.networks import Network
from samestep.plan.abilities import supported
from samestep.plan.cells import Cell, Outcome, Problem
from samestep.plan.manifests import Runner, find_runners
from samestep.plan.overrides import NO_OVERRIDES, Overrides, check_options, split_overrides
from samestep.plan.problems import problems
from samestep.plan.programs import Programs
from samestep.plan.settings import Settings
from samestep.plan.sides import Version, as_at, parse_version
from samestep.schema import Frozen
from samestep.sources.local import local_source
from samestep.sources.source import Source
from samestep.terms import DEVICES, Device, Extra, Platform


class Machine(Frozen):
    """Where cells are to run."""

    label: str
    platform: Platform
    devices: tuple[Device, ...]  # those asked for
    hardware: dict[Device, Hardware] | None  # those found; None on a cluster, where the jobs probe for themselves

    def has(self, device: Device) -> bool:
        return self.hardware is None or device in self.hardware


def find_machine(settings: Settings, probe: Probe = devices.probe, platform: Platform | None = None) -> Machine:
    asked = tuple(device for device in settings.device if device != "all")
    everything = len(asked) < len(settings.device)
    sides = [split_overrides(name)[1].applied_to_settings(settings) for name in settings.runners or ()]
    probed = DEVICES if everything else dict.fromkeys(x for own in (settings, *sides) for x in own.device if x != "all")
    found = {device: hardware for device in probed if (hardware := probe(device))}
    if not found:
        causes = "; ".join(f"{device}: {devices.NEEDS[device]}" for device in asked)
        raise UserError(f"no device to run on. {causes}. `samestep doctor` shows what this host has")
    if (threads := max(x or 0 for own in (settings, *sides) for x in own.thread_counts)) > host.usable_cpus():
        raise UserError(f"threads={threads}, but only {host.usable_cpus()} CPUs are usable here")
    return Machine(
        label=settings.host or host.default_label(),
        platform=platform or host.host_platform(),
        devices=tuple(dict.fromkeys((*(found if everything else ()), *asked))),
        hardware=found,
    )


def cluster_machine(settings: Settings) -> Machine:
    """The submitting host says nothing of the nodes, so what is otherwise derived from it must be given."""
    asked = tuple(device for device in settings.device if device != "all")
    if not settings.host or not settings.threads or len(asked) < len(settings.device):
        raise UserError("on a cluster, name the host, threads and device, as in --config host=gpu-nodes threads=8")
    return Machine(label=settings.host, platform=host.host_platform(), devices=asked, hardware=None)


class _Choice(NamedTuple):
    runner: Runner
    named: bool  # outright, and not by a glob or by default
    version: Version | None = None
    overrides: Overrides = NO_OVERRIDES


def _chosen(settings: Settings, runners: Mapping[str, Runner]) -> Iterator[_Choice]:
    if settings.runners is None:
        yield from (_Choice(runner, named=False) for runner in runners.values() if runner.setups)
        return
    by_suffix: dict[tuple[str | None, Overrides], list[str]] = {}
    for side, overrides in map(split_overrides, settings.runners):
        name, at, version = side.partition("@")
        if not fnmatch.filter(runners, pattern := "*" if name == "all" else name):
            raise UserError(unknown("runner", pattern, runners))
        by_suffix.setdefault((version if at else None, overrides), []).append(pattern)
    named = set()
    for (text, overrides), patterns in by_suffix.items():
        parsed = None if text is None else parse_version(text)
        for name, runner in runners.items():
            if name in patterns or any(fnmatch.fnmatchcase(name, pattern) for pattern in patterns):
                if (row := f"{name}@{parsed and parsed.at}{overrides}") in named:
                    raise UserError(f"two rows would be called {row}; rename one of the folders, or name a commit")
                named.add(row)
                check_options(overrides, runner, runners.values())
                yield _Choice(runner, name in patterns, parsed, overrides)


def _is_usual(runner: Runner, network: Network, device: Device) -> bool:
    """Whether a runner has a row without being named. One that could only say `unsupported` for its kind has none."""
    if not runner.runs_unnamed(network.name, device):
        return False
    setup = runner.setups[device]
    return bool(network.checkpoint or not setup.only_checkpoints) and (not network.prompt or "generate" in setup.tasks)


def _in_preset(runner: Runner, device: Device, settings: Settings, runners: Mapping[str, Runner]) -> bool:
    """Whether the preset takes a runner. On a device that no quick runner has, the quick preset takes all."""
    if settings.runners or settings.preset == "full" or runner.about.quick:
        return True
    return not any(other.about.quick and device in other.setups for other in runners.values())


def _sources(settings: Settings, runners: Mapping[str, Runner]) -> dict[str, Source]:
    """Each runner's source. `sources` may name a runner, its folder or its framework's package."""
    names = {
        runner.name: {runner.name, runner.folder.name, *(x.packages[0] for x in runner.setups.values() if x.packages)}
        for runner in runners.values()
    }
    sources: dict[str, Source] = {}
    for name, path in settings.sources.items():
        if not (users := [runner for runner in names if name in names[runner]]):
            raise UserError(f"sources: {unknown('framework', name, set().union(*names.values()))}")
        sources |= dict.fromkeys(users, local_source(path))
    return sources


def _check_existing(settings: Settings, runners: Mapping[str, Runner]) -> None:
    used = {setup.environment or "" for runner in runners.values() for setup in runner.setups.values()} | {"pacer"}
    for name in settings.existing.keys() - used:
        raise UserError(f"existing: {unknown('environment', name, used)}")


def select_cells(
    settings: Settings, machine: Machine, source: Source | None = None, extra: Extra | None = None
) -> list[Cell]:
    """One cell for each selected runner, model and device, whatever is to become of it."""
    runners = find_runners(settings.runner_dirs)
    chosen = list(_chosen(settings, runners))
    sources = _sources(settings, runners)
    _check_existing(settings, runners)
    programs = Programs(machine.platform, settings.existing, (machine.hardware or {}).get("cuda"))

    def cell(choice: _Choice, settings: Settings, device: Device, problem: Problem, threads: int) -> Cell:
        runner, _, version, overrides = choice
        known = {"runner": runner.name, "about": runner.about, "device": device, "problem": problem, "threads": threads}
        known |= {"at": version.at, "version_of": version.source.revision} if version else {}
        known |= {
            "overrides": str(overrides),
            "own_network": problem.network.name in settings.networks,
            "may_cut_training": settings.epochs is None,
            "warm_up_s": settings.warm_up,
        }
        values = {"batch": problem.batch, "threads": threads, "precision": problem.precision}
        known["detail"] = "".join(f" {x}={values[x]}" for x in values if isinstance(getattr(settings, x), tuple))
        own_source = version.source if version else source or sources.get(runner.name)
        try:
            runner = as_at(runner, own_source)
            setup = supported(runner, device, problem, extra, own_source)
            if not machine.has(device):
                raise CellError("unavailable", devices.NEEDS[device])
            program = programs.make(runner.folder, setup, device, own_source, overrides)
        except CellError as error:
            outcome = Outcome(status=error.status, reason=error.reason)
            return Cell.model_validate(known | {"program": None, "outcome": outcome})
        known |= {
            "problem": problem.model_copy(update={"network": problem.network.following(setup.conventions)}),
            "changes": setup.changes_for(problem.network, machine.platform) + overrides.changes,
            "pacer": programs.pacer if device == "cpu" else None,
        }
        return Cell.model_validate(known | {"program": program, "extra": extra})

    by_settings: dict[tuple[tuple[str, str], ...], list[_Choice]] = {}
    for choice in chosen:
        by_settings.setdefault(tuple(choice.overrides.settings.items()), []).append(choice)
    cells = []
    for choices in by_settings.values():
        overrides = choices[0].overrides
        own = overrides.applied_to_settings(settings)
        own_devices = [x for x in own.device if x != "all"] if "device" in overrides.settings else machine.devices
        cells += [
            cell(choice, own, device, problem, threads or host.default_threads())
            for device, problem in problems(own, own_devices)
            for threads in own.thread_counts
            for choice in choices
            if choice.named or _is_usual(choice.runner, problem.network, device)
            if _in_preset(choice.runner, device, own, runners)
        ]
    if not cells:
        raise UserError("no selected runner runs these models on this device; `samestep list` shows what does")
    return cells


def with_its_cuts(whole: Cell) -> list[Cell]:
    """Gives the cells of a profile: a model's cuts, and the model itself under the runner's profiler if it has one."""
    if not whole.program:
        return [whole]
    cells = []
    for cut, network in cuts_of(whole.problem.network):
        changes: dict[str, object] = {"cut": cut}
        if cut.last:
            changes["extra"] = "profile" if whole.has_a_profiler else None
        else:
            changes |= {"problem": whole.problem.model_copy(update={"network": network}), "own_network": True}
        cells.append(whole.model_copy(update=changes))
    return cells
