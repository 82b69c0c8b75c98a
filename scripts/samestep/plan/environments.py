"""Environment specs and their locks, as they lie under `envs/`."""

from pathlib import Path

from pydantic import Field, NonNegativeFloat

from samestep import paths
from samestep.errors import CellError
from samestep.files import digest
from samestep.hardware.nvidia import GpuNeeds
from samestep.schema import AnyCase, Frozen, Many, Name, Written, read_text, read_yaml, validate
from samestep.sources.source import Source
from samestep.terms import Platform

SPEC = "spec.yaml"


class Requirements(Written):
    """What an environment holds on one platform."""

    conda: tuple[str, ...] = ()
    pypi: tuple[str, ...] = ()
    uv_args: tuple[str, ...] = ()  # for resolving the wheels, such as --exclude-newer
    system: dict[str, str] = Field(default_factory=dict)  # a program that no package brings -> how to install it
    locked: bool = True  # false: the wheels are pinned here and resolved on first use
    locate: tuple[str, ...] = ()  # commands that print the folder in which a program of the system's really lies
    index_variable: str = ""  # the variable in which the user names an index that only this environment needs
    gpu: GpuNeeds = Field(default_factory=GpuNeeds)
    fallback: Name | None = None  # the environment to take where `gpu` is not met
    download_gb: NonNegativeFloat = 0  # roughly; what is large is announced


class Spec(Requirements):
    platforms: Many[AnyCase[Platform]] = ("linux-64",)
    on: dict[Platform, Requirements] = Field(default_factory=dict)

    def requirements(self, platform: Platform) -> Requirements:
        shared = self.model_dump(include=set(Requirements.model_fields))
        own = self.on[platform].model_dump(exclude_unset=True) if platform in self.on else {}
        return Requirements.model_validate(shared | own)


class Lock(Frozen):
    """Names, versions, builds and hashes, and no download address, so that it works behind any mirror."""

    conda: tuple[str, ...] = ()  # "SUBDIR/FILE SHA256"
    pypi: tuple[str, ...] = ()  # "NAME==VERSION --hash=sha256:..."

    def text(self, made_from: Requirements) -> str:
        lines = [*(f"conda {line}" for line in self.conda), *(f"pypi {line}" for line in self.pypi)]
        return "\n".join(["# Written by `samestep lock`.", f"spec {spec_digest(made_from)}", *lines, ""])


class Environment(Frozen):
    name: str
    platform: Platform
    requirements: Requirements
    lock: Lock | None  # None: resolved on first use
    existing: Path | None = None  # an interpreter or project of the user's that stands in for it
    local: Source | None = None  # a checkout or wheel to install over what is locked
    build_variables: dict[str, str] = Field(default_factory=dict)  # for the compilers that build that checkout
    preferred: Lock | None = None  # for another release: the lock, of which all stays that can
    replaced: tuple[str, ...] = ()  # the framework's own packages, which that release or checkout replaces
    stamp: str = ""  # digest of content that the above does not show, such as a local checkout's

    @property
    def locked(self) -> bool:
        return self.lock is not None and self.requirements.locked and not (self.existing or self.local)

    @property
    def without_source(self) -> "Environment":
        """The environment that a checkout or wheel is built in, and then installed over."""
        return self.model_copy(update={"local": None, "stamp": "", "replaced": ()}) if self.local else self

    @property
    def key(self) -> str:
        if self.existing:
            return digest("existing", self.stamp)
        lock = self.lock.model_dump() if self.lock else None
        return digest(
            self.platform,
            lock,
            None if lock and self.requirements.locked else spec_digest(self.requirements),
            self.stamp,
            *([self.preferred.model_dump()] if self.preferred else []),
        )


def spec_digest(requirements: Requirements) -> str:
    return digest(requirements.conda, requirements.pypi, requirements.uv_args, requirements.locked)


def read_spec(folder: Path) -> Spec:
    return validate(Spec, read_yaml(folder / SPEC), folder / SPEC)


def lock_path(folder: Path, platform: Platform) -> Path:
    return folder / f"{platform}.lock"


def environment_folder(name: str, runner_folder: Path) -> Path:
    """A runner's own `envs/` comes before the packaged one."""
    for folder in (runner_folder / "envs" / name, paths.ENVIRONMENTS / name):
        if (folder / SPEC).is_file():
            return folder
    raise CellError("failed", f"its manifest names the environment {name!r}, but there is no envs/{name}/{SPEC}")


def read_environment(folder: Path, platform: Platform, any_platform: bool = False) -> Environment:
    spec = read_spec(folder)
    if platform not in spec.platforms and not any_platform:
        raise CellError("unavailable", f"the environment {folder.name} has no packages for {platform}")
    requirements = spec.requirements(platform)
    lock = None
    if (path := lock_path(folder, platform)).is_file():
        entries: dict[str, list[str]] = {"spec": [], "conda": [], "pypi": []}
        for kind, _, rest in (line.strip().partition(" ") for line in read_text(path).splitlines()):
            entries.get(kind, []).append(rest)
        if entries["spec"] != [spec_digest(requirements)]:
            raise CellError("failed", f"envs/{folder.name}/{SPEC} changed since it was locked; run `samestep lock`")
        lock = Lock(conda=tuple(entries["conda"]), pypi=tuple(entries["pypi"]))
    return Environment(name=folder.name, platform=platform, requirements=requirements, lock=lock)
