"""A round: what one fresh process showed. Rounds lie under their key, so that nothing is measured twice."""

import contextlib
from pathlib import Path
from typing import Annotated

from pydantic import AwareDatetime, ConfigDict, Field, PositiveInt

from samestep import paths
from samestep.errors import Status
from samestep.files import write_atomically
from samestep.plan.devices import Hardware
from samestep.schema import Frozen

Seconds = Annotated[float, Field(gt=0)]
Slice = tuple[PositiveInt, Seconds]  # steps, and the time that they took


class Stored(Frozen):
    model_config = ConfigDict(allow_inf_nan=False)


class Parity(Stored):
    score: float
    trials: tuple[float, ...]
    tensor: str
    limit: float
    deviation: str = ""  # the manifest's reason, if the row needed it to pass
    weak: str = ""  # the planted fault that this check could not see


class Training(Stored):
    accuracy: float
    seconds: float | None = None
    curve: tuple[tuple[int, float, float], ...] = ()  # steps, seconds and test accuracy
    target: float | None = None
    drift: str = ""


class Disturbance(Stored):
    """Shares of the time during a heat."""

    busy: float = 0  # of the runner's CPUs, spent on other processes or taken by the hypervisor
    throttled: float = 0  # held back by a container's quota
    overheated: bool = False

    @property
    def too_busy(self) -> bool:
        """Beyond this share, the pacer loses more speed than most runners do, and `pace` comes out too high."""
        return self.busy > 0.1


class Shapes(Stored):
    """One step a request, at batch sizes that keep changing."""

    sizes: PositiveInt
    first_pass_s: Seconds  # one step at each size that the process has not seen
    varying_step_s: Seconds  # once it has seen them all
    fixed_step_s: Seconds


class Round(Stored):
    number: int
    date: AwareDatetime
    status: Status
    reason: str = ""
    version: str = ""
    device_name: str = ""
    details: dict[str, str] = Field(default_factory=dict)
    variables: dict[str, str] = Field(default_factory=dict)
    packages: tuple[str, ...] = ()  # of an environment that is not locked; in the first round only
    parity: Parity | None = None
    startup_s: float | None = None
    first_step_s: float | None = None
    check_s: float | None = None  # the parity check's steps, which hold all compilation
    training: Training | None = None
    settled: bool = True
    slices: tuple[Slice, ...] = ()
    pacer_slices: tuple[Slice, ...] = ()  # one before each slice, and one after the last
    peak_gflops: float | None = None
    peak_rss_mb: float | None = None
    device_mb: float | None = None
    disturbance: Disturbance = Disturbance()
    shapes: Shapes | None = None
    operations: dict[str, float] = Field(default_factory=dict)  # seconds a step, by the framework's own profiler


class Shelf:
    """The rounds of one recipe on one kind of hardware: those of one key."""

    def __init__(self, recipe: str, hardware: Hardware) -> None:
        self.hardware = hardware
        self.key = f"{recipe}-{hardware.key}"
        self.folder = paths.ROUNDS / recipe / hardware.key

    def rounds(self) -> list[Round]:
        """A file that cannot be read counts as not measured."""
        rounds = []
        for path in self.folder.glob("[0-9]*.json"):
            with contextlib.suppress(ValueError, FileNotFoundError):
                rounds.append(Round.model_validate_json(path.read_bytes()))
        return sorted(rounds, key=lambda round_: round_.number)

    def missing(self, count: int) -> list[int]:
        """The numbers of the rounds still to measure. A verdict other than `ok` would only be repeated."""
        rounds = self.rounds()
        if any(round_.status != "ok" for round_ in rounds):
            return []
        return sorted(set(range(count)) - {round_.number for round_ in rounds})

    def add(self, round_: Round) -> None:
        write_atomically(self.folder / "hardware.json", self.hardware.model_dump_json())
        write_atomically(self.folder / f"{round_.number}.json", round_.model_dump_json(exclude_defaults=True))

    def remove(self, round_: Round) -> None:
        (self.folder / f"{round_.number}.json").unlink(missing_ok=True)


def shelves(recipe: str) -> list[Shelf]:
    """A recipe's shelves, the fullest first. There are several if a cluster's nodes are unlike."""
    found: list[Path] = sorted((paths.ROUNDS / recipe).glob("*/hardware.json"))
    unsorted = (Shelf(recipe, Hardware.model_validate_json(path.read_bytes())) for path in found)
    return sorted(unsorted, key=lambda shelf: -len(shelf.rounds()))
