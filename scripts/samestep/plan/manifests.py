"""Manifests: all that the harness knows of a framework. docs/runners.md describes each key."""

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, PositiveFloat, StringConstraints

from samestep import paths
from samestep.errors import UserError
from samestep.hardware.nvidia import GpuNeeds
from samestep.network.networks import Network
from samestep.schema import AnyCase, Frozen, Many, Name, Written, read_yaml, validate
from samestep.terms import (
    BASIC_LAYER_TYPES,
    OPTIMIZERS,
    PLATFORMS,
    TASKS,
    Ability,
    Convention,
    Device,
    LayerType,
    OptimizerName,
    Platform,
    Precision,
    TaskName,
)

MANIFEST = "runner.yaml"

Sentence = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
Release = Annotated[str, Field(coerce_numbers_to_str=True, pattern=r"^\d+(\.\d+)*$")]


class Cargo(Written):
    binary: str
    features: Many[str] = ()


class Build(Written):
    """A crate in the runner's folder, a command that fills `{build}`, or both in that order."""

    command: tuple[str, ...] = ()
    debug: tuple[str, ...] = ()  # words that end the command, to build with debug information
    cargo: Cargo | None = None
    variables: dict[str, str] = Field(default_factory=dict)
    unavailable: dict[str, str] = Field(default_factory=dict)  # text in a failed build's log -> the row's reason


class Scoped(Written):
    """Base of what concerns only some networks."""

    layers: Many[AnyCase[LayerType]] = ()  # it applies only to networks with one of these
    optimizers: Many[AnyCase[OptimizerName]] = OPTIMIZERS
    tasks: Many[AnyCase[TaskName]] = TASKS

    def concerns(self, network: Network) -> bool:
        has_a_layer = not self.layers or not network.needs.isdisjoint(self.layers)
        return has_a_layer and network.task in self.tasks and network.runners_optimizer.name in self.optimizers


class Deviation(Scoped):
    """A framework's convention that the reference cannot follow, and so has a limit of its own."""

    reason: str
    limit: PositiveFloat
    tasks: Many[AnyCase[TaskName]] = ("train",)


class Change(Scoped):
    """A workaround or a rewrite: something that the framework's own layers and documented switches do not give."""

    what: Sentence
    platforms: Many[AnyCase[Platform]] = PLATFORMS


def _listed(changes: object) -> list[object]:
    """One change may stand alone."""
    return list(changes) if isinstance(changes, list | tuple) else [changes] if changes else []


def _long_form(change: object) -> object:
    return {"what": change} if isinstance(change, str) else change


class Setup(Written):
    """How to run one variant on one device, and what it can do there."""

    command: tuple[str, ...] = ("{python}", "{dir}/runner.py")
    environment: Name | None = None
    kit: Name = "python"
    build: Build | None = None
    options: dict[str, str] = Field(default_factory=dict)
    variables: dict[str, str] = Field(default_factory=dict)
    pass_variables: Many[str] = ()
    packages: Many[str] = ()
    oldest: Release | None = None  # of the framework's releases, the oldest that the runner supports
    platforms: Many[AnyCase[Platform]] = PLATFORMS
    protocol: int = Field(1, ge=1, le=2)
    layers: Many[AnyCase[Literal[LayerType, "repeat"]]] = BASIC_LAYER_TYPES  # this default never grows
    forward_only: Many[AnyCase[LayerType]] = ()  # further layers, which it has only where it does not train
    only_checkpoints: bool = False  # it loads a checkpoint's own folder, and cannot be sent any other network
    optimizers: Many[AnyCase[OptimizerName]] = ("sgd",)
    lacks: dict[AnyCase[Literal[LayerType, OptimizerName]], str] = Field(default_factory=dict)  # why it is left out
    tasks: Many[AnyCase[TaskName]] = ("train", "infer")
    gpu: GpuNeeds = Field(default_factory=GpuNeeds)
    precisions: Many[AnyCase[Precision]] = ("fp32",)
    abilities: Many[AnyCase[Ability]] = ()
    conventions: dict[AnyCase[Convention], Sentence] = Field(default_factory=dict)  # each with its source
    deviation: Deviation | None = None
    changes: tuple[Annotated[Change, BeforeValidator(_long_form)], ...] = ()
    unsupported: str = ""

    def changes_for(self, network: Network, platform: Platform) -> tuple[str, ...]:
        return tuple(x.what for x in self.changes if x.concerns(network) and platform in x.platforms)


class Contrast(Written):
    """Names the variant that differs from this one in one respect, so that the two can stand side by side."""

    runner: Name
    by: AnyCase[Literal["compile", "update", "fusion", "wrapper", "tuning"]]


class Description(Written):
    """What is said of a variant. None of it changes a measurement, so none of it is in a key."""

    framework: str
    built_on: str = ""  # the framework whose kernels do its work, if that is another
    summary: str = ""
    quick: bool = False
    reference_line: bool = False
    only_if_named: Many[Name] = ()
    only_if_named_on_cpu: Many[Name] = ()
    contrast: Contrast | None = None
    expect: dict[Name, AnyCase[Literal["wrong", "unsupported", "unavailable"]]] = Field(default_factory=dict)
    findings: dict[Name, Name] = Field(default_factory=dict)  # by model: the page of docs/findings that explains it
    candidate: str = ""


class Runner(Frozen):
    name: Name
    folder: Path
    about: Description
    setups: dict[Device, Setup]  # empty for a candidate
    devices: tuple[Device, ...]  # for a candidate, those that a runner could use

    def runs_unnamed(self, model: str, device: Device) -> bool:
        """Whether it has a row here even if the user did not name it."""
        left_out = self.about.only_if_named + (self.about.only_if_named_on_cpu if device == "cpu" else ())
        return device in self.setups and model not in left_out


def _merge(*layers: dict[str, Any]) -> dict[str, Any]:
    """Later layers win; mappings merge key by key."""
    merged: dict[str, Any] = {}
    for layer in layers:
        for key, value in layer.items():
            both = isinstance(value, dict) and isinstance(merged.get(key), dict)
            merged[key] = _merge(merged[key], value) if both else value
    return merged


def _mapping(value: object, origin: str) -> dict[str, dict[str, Any]]:
    """Names with their overrides, from a mapping or from a plain list of names."""
    if isinstance(value, str):
        value = value.split(",")
    if isinstance(value, list) and all(isinstance(name, str) for name in value):
        value = dict.fromkeys(value)
    if not isinstance(value, dict) or not all(isinstance(body, dict | None) for body in value.values()):
        raise UserError(f"{origin} must be a list of names, or map each name to its own keys")
    return {str(name).strip().lower(): dict(body or {}) for name, body in value.items()}


def read_manifest(path: Path) -> list[Runner]:
    """The variants in a manifest. Keys apply in the order: top level, device, variant, the variant's device."""
    top = read_yaml(path)
    shared_devices = _mapping(top.pop("devices", None) or ["cpu"], f"{path}: devices")
    variants = _mapping(top.pop("variants", None) or [path.parent.name], f"{path}: variants")
    runners = []
    for name, variant in variants.items():
        origin = f"{path}, variant {name}"
        devices = _mapping(variant.pop("devices", None) or list(shared_devices), f"{origin}: devices")
        said = {key: value for key, value in _merge(top, variant).items() if key in Description.model_fields}
        about = validate(Description, {"framework": path.parent.name} | said, origin)
        setups = {}
        for device, own in devices.items():
            levels = (top, shared_devices.get(device, {}), variant, own)
            # Changes add up, so that a variant's own cannot hide its device's.
            merged = _merge(*levels) | {"changes": [x for level in levels for x in _listed(level.get("changes"))]}
            setups[device] = validate(Setup, {key: merged[key] for key in merged if key not in said}, origin)
        runner = {"name": name, "folder": path.parent, "about": about, "setups": {} if about.candidate else setups}
        runners.append(validate(Runner, runner | {"devices": tuple(setups)}, origin))
    return runners


def find_runners(runner_dirs: Iterable[Path] = ()) -> dict[str, Runner]:
    """The packaged runners and the user's. A folder in `runner_dirs` is a runner or holds runners."""
    runners: dict[str, Runner] = {}
    for folder in dict.fromkeys(folder.expanduser().resolve() for folder in (paths.RUNNERS, *runner_dirs)):
        manifests = sorted(folder.glob(MANIFEST)) or sorted(folder.glob(f"*/{MANIFEST}"))
        if not manifests:
            raise UserError(f"runner_dirs: there is no {MANIFEST} in {folder} or in a folder directly below it")
        for runner in (runner for path in manifests for runner in read_manifest(path)):
            if runner.name in runners:
                other = runners[runner.name].folder
                raise UserError(f"runner {runner.name!r} is in both {other} and {runner.folder}; rename one")
            runners[runner.name] = runner
    return runners
