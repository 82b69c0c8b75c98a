"""A round: what one fresh process showed."""

from typing import Annotated

from pydantic import AwareDatetime, ConfigDict, Field, PositiveInt

from samestep.errors import Status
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
    too_exact: bool = False  # its answers are the float64 ones, rounded once


class Training(Stored):
    accuracy: float
    loss: float | None = None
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
    under_sgd: Parity | None = None  # the second check of a training by AdamW, in the first round
    startup_s: float | None = None
    first_step_s: float | None = None
    check_s: float | None = None  # the parity check's steps, which hold all compilation
    training: Training | None = None
    settled: bool = True
    adaptive: bool = False  # measured in a run that let each interval decide on further rounds
    cold_s: float = 0  # of work, after which the process was much faster than before
    verified: bool = False  # one of its timed requests was checked; format 1 has no such round
    slices: tuple[Slice, ...] = ()
    pacer_slices: tuple[Slice, ...] = ()  # one before each slice, and one after the last
    peak_gflops: float | None = None
    peak_rss_mb: float | None = None
    added_rss_mb: float | None = None  # beyond what the process held after setup
    device_mb: float | None = None
    disturbance: Disturbance = Disturbance()
    shapes: Shapes | None = None
    operations: dict[str, float] = Field(default_factory=dict)  # seconds a step, by the framework's own profiler
