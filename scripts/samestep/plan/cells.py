"""A cell: one runner, model and device, with all that decides its measurement."""

from pathlib import Path
from typing import Any

from pydantic import Field

from samestep.data.datasets import Dataset
from samestep.errors import Status
from samestep.files import digest
from samestep.network.cuts import Cut
from samestep.network.networks import Network
from samestep.plan.environments import Environment
from samestep.plan.manifests import Description, Setup
from samestep.schema import Frozen
from samestep.sources.source import Revision, Source
from samestep.terms import Device, Extra, Precision

# Raise this when a change to the harness alters what a round measures, or how it is checked.
METHOD = 3

# The most that the reference takes on in one step: its arithmetic, and the values that it keeps.
_MOST_FLOP, _MOST_VALUES = 25 * 10**9, 2**28

_DECIDING: dict[str, Any] = {
    **dict.fromkeys(("command", "options", "variables"), True),
    "build": {"command", "cargo", "variables"},
    "deviation": {"limit", "layers", "optimizers", "tasks"},
}


class Problem(Frozen):
    """The computation that cells share, and that the reference works out once for all of them."""

    network: Network
    dataset: Dataset
    batch: int
    epochs: int
    seed: int
    shuffle: bool
    precision: Precision

    @property
    def copies(self) -> int:
        """How often each sample stands in a batch of the check, so that the reference can afford any batch size."""
        network = self.network
        affordable = max(1, min(_MOST_FLOP // max(1, network.flop), _MOST_VALUES // network.scratch))
        if self.batch <= affordable or network.prompt:
            return 1
        distinct = next(count for count in range(affordable, 0, -1) if not self.batch % count)
        return self.batch // distinct

    @property
    def is_large(self) -> bool:
        """Whether a step costs the reference seconds."""
        return self.network.forward_flop * self.batch > _MOST_FLOP // 4

    @property
    def key(self) -> str:
        settings = self.model_dump(exclude={"network", "dataset"})
        return digest(self.network.key, self.dataset.digest, settings, *self.network.conventions)


class Program(Frozen):
    """How to build and start a runner on one device."""

    folder: Path
    setup: Setup
    environment: Environment | None
    device: Device = "cpu"
    source: Source | None = None
    variables: dict[str, str]  # those of the caller's that reach the runner
    side_variables: dict[str, str] = Field(default_factory=dict)  # those in the side's name, which win over all others
    build_variables: dict[str, str] = Field(default_factory=dict)  # those that change what a compiler makes
    debug: bool = False  # it is built with debug information, for a profiler or a debugger
    code: str  # digest of the runner's folder and its kit
    revision: str = ""  # digest of what is committed: code, manifest and lock. It tells when a record is out of date.

    @property
    def key(self) -> str:
        """A digest of what decides how the program runs. What a manifest only says that it can do is left out."""
        environment = self.environment and self.environment.key
        source = self.source and (self.source.version, self.source.digest)
        setup = self.setup.model_dump(exclude_defaults=True, include=_DECIDING)
        variables = self.variables | self.build_variables | self.side_variables
        return digest(self.code, setup, environment, source, variables)


class Outcome(Frozen):
    status: Status
    reason: str = ""


class Cell(Frozen):
    runner: str
    at: str = ""  # the version that follows the @ in its name, if it was selected so
    version_of: Revision | None = None
    overrides: str = ""  # what follows in its name: +NAME=VALUE, once or more
    cut: Cut | None = None
    about: Description
    device: Device
    problem: Problem
    threads: int
    detail: str = ""  # its values of the settings that are lists, to tell it from its fellows in messages
    extra: Extra | None = None  # what a study asks of the process once it has been timed
    own_network: bool = False  # the user's, whatever its name
    may_cut_training: bool = False  # the user gave no `epochs`, so a slow runner need not train to the end
    warm_up_s: float = 0  # of work, before its first process is timed
    changes: tuple[str, ...] = ()  # the runner's workarounds and rewrites that concern it; a stock row has none
    program: Program | None  # None if the outcome is known without running
    outcome: Outcome | None = None
    pacer: Program | None = None

    @property
    def has_a_profiler(self) -> bool:
        return bool(self.program and "profile" in self.program.setup.abilities) and not self.problem.network.prompt

    @property
    def name(self) -> str:
        """Its runner, with its version and its overrides."""
        return (f"{self.runner}@{self.at}" if self.at else self.runner) + self.overrides

    @property
    def label(self) -> str:
        return f"{self.name} {self.problem.network.label} {self.device}{self.detail}"

    @property
    def recipe(self) -> str:
        """The part of a round's key that does not depend on the hardware."""
        programs = [program and program.key for program in (self.program, self.pacer)]
        conditions = [self.device, self.threads, self.extra, self.warm_up_s]
        return digest(METHOD, self.runner, self.at + self.overrides, self.problem.key, conditions, programs)
