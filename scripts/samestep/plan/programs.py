"""Joins a manifest's setup with its environment, its source and the variables that it may see."""

import fnmatch
import os
from collections.abc import Iterable, Mapping
from functools import cached_property
from pathlib import Path

from samestep import paths
from samestep.credentials import without_secrets
from samestep.errors import CellError, UserError
from samestep.files import digest, tree_digest
from samestep.hardware.devices import Hardware
from samestep.hardware.nvidia import GpuNeeds
from samestep.plan.cells import Program
from samestep.plan.environments import Environment, environment_folder, read_environment
from samestep.plan.manifests import MANIFEST, Setup
from samestep.plan.overrides import NO_OVERRIDES, Overrides
from samestep.plan.substitutes import with_existing, with_own_index, with_source
from samestep.sources.source import Source
from samestep.terms import Device, Platform

# Some hosts need these for old OpenBLAS builds to compute correctly.
HANDICAPS = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")
_FOR_COMPILERS = (
    "MACOSX_DEPLOYMENT_TARGET",
    "SDKROOT",
    "CC",
    "CXX",
    "CFLAGS",
    "CXXFLAGS",
    "CPPFLAGS",
    "LDFLAGS",
    "CMAKE_*",
)
_FOR_CARGO = ("RUSTFLAGS", "CARGO_PROFILE_RELEASE_*")  # only a side's name sets these, and never the caller's shell
TOOLKIT_PATHS = ("CUDA_HOME", "CUDA_PATH", "LD_LIBRARY_PATH")
DEVICE_SELECTORS = (
    *("CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER", *TOOLKIT_PATHS),
    *("HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES", "HSA_OVERRIDE_GFX_VERSION", "ROCM_PATH"),
    *("WGPU_*", "VK_ICD_FILENAMES", "VK_DRIVER_FILES"),
)


def passed_variables(patterns: Iterable[str]) -> dict[str, str]:
    names = (name for pattern in patterns for name in fnmatch.filter(os.environ, pattern))
    return without_secrets({name: os.environ[name] for name in sorted(names)})


def brings_cuda(device: Device, environment: Environment | None) -> bool:
    """Whether a program has CUDA's libraries from its environment, so that the caller's must not replace them."""
    return device == "cuda" and environment is not None and not environment.existing


def selectors(device: Device, environment: Environment | None) -> tuple[str, ...]:
    """The caller's variables that choose the device and its libraries."""
    if device == "cpu":
        return ()
    return tuple(x for x in DEVICE_SELECTORS if not (x in TOOLKIT_PATHS and brings_cuda(device, environment)))


def unmet_needs(setup: Setup, environment: Environment | None, driver: str, capability: float | None) -> str | None:
    """What a program needs of an NVIDIA card and its driver, and does not get."""
    locked = environment.requirements.gpu if environment and not environment.existing else GpuNeeds()
    return setup.gpu.unmet(driver, capability) or locked.unmet(driver, capability)


def _is_whole(source: Source, folder: Path, setup: Setup) -> bool:
    """Whether a runner lives in the source and names no package, so that it uses the code beside it as it is."""
    return not setup.packages and source.copied is not None and folder.is_relative_to(source.copied[1])


class Programs:
    """Makes the programs of one plan, reading each folder and lock once.

    With `gpu`, the host's NVIDIA card, each CUDA program gets the environment that suits the card and its driver.
    """

    def __init__(self, platform: Platform, existing: Mapping[str, Path], gpu: Hardware | None = None) -> None:
        self._gpu = gpu
        self._platform = platform
        self._existing = existing
        self._digests: dict[Path, str] = {}
        self._environments: dict[Path, Environment] = {}

    def _digest(self, folder: Path) -> str:
        if folder not in self._digests:
            self._digests[folder] = tree_digest(folder, ignore=(MANIFEST, "*.md"), skip=("envs",))
        return self._digests[folder]

    def _environment(self, name: str, runner_folder: Path) -> Environment:
        folder = environment_folder(name, runner_folder)
        if folder not in self._environments:
            environment = read_environment(folder, self._platform, any_platform=name in self._existing)
            if name in self._existing:
                environment = with_existing(environment, self._existing[name])
            self._environments[folder] = environment
        return self._environments[folder]

    def _suiting(self, gpu: Hardware, setup: Setup, first: Environment | None, folder: Path) -> Environment | None:
        """The environment or its fallback, whichever runs on this card."""
        choices = [first]
        if first and not first.existing and first.requirements.fallback:
            choices.append(self._environment(first.requirements.fallback, folder))
        lacks = [unmet_needs(setup, choice, gpu.driver, gpu.capability) for choice in choices]
        if None in lacks:
            return choices[lacks.index(None)]
        # A driver can be updated and a card cannot, so the reason is the least driver with which this card would do.
        suited = [lack for x, lack in zip(choices, lacks, strict=True) if not unmet_needs(setup, x, "", gpu.capability)]
        raise CellError("unavailable", f"it needs {(suited or lacks)[-1]}")

    def make(
        self,
        folder: Path,
        setup: Setup,
        device: Device,
        source: Source | None = None,
        overrides: Overrides = NO_OVERRIDES,
    ) -> Program:
        if self._platform not in setup.platforms:
            raise CellError("unavailable", f"it runs only on {' or '.join(setup.platforms)}")
        environment = self._environment(setup.environment, folder) if setup.environment else None
        code = digest(self._digest(folder), self._digest(paths.KITS / setup.kit))
        lock = environment.lock.model_dump() if environment and environment.lock else None
        if device == "cuda" and self._gpu:
            environment = self._suiting(self._gpu, setup, environment, folder)
        environment = environment and with_own_index(environment)
        if source and not (setup.build and setup.build.cargo) and not _is_whole(source, folder, setup):
            if not (environment and setup.packages and setup.kit == "python") or environment.existing:
                raise UserError(f"{folder.name} has no Python package or crate that {source.label} could replace")
            environment = with_source(environment, setup.packages, source)
        for_compilers = passed_variables(_FOR_COMPILERS)
        for name in (
            x for pattern in _FOR_COMPILERS + _FOR_CARGO for x in fnmatch.filter(overrides.variables, pattern)
        ):
            for_compilers[name] = overrides.variables[name]
        if environment and environment.local:  # uv builds it, with these settings
            changes = {"stamp": digest(environment.stamp, for_compilers), "build_variables": for_compilers}
            environment = environment.model_copy(update=changes)
        return Program(
            folder=folder,
            setup=overrides.applied_to_setup(setup),
            environment=environment,
            device=device,
            source=source,
            variables=passed_variables((*HANDICAPS, *selectors(device, environment), *setup.pass_variables)),
            side_variables=overrides.variables,
            build_variables=for_compilers if setup.build else {},
            code=code,
            revision=digest(code, setup.model_dump(exclude_defaults=True), lock),
        )

    @cached_property
    def pacer(self) -> Program:
        """The pacer's program. It uses no kit and none of the caller's variables, so neither is in its key."""
        folder = paths.RUNNERS / "pacer"
        program = self.make(folder, Setup(environment="pacer"), "cpu")
        return program.model_copy(update={"variables": {}, "code": self._digest(folder)})
