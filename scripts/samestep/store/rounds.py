"""A round: what one fresh process showed, in its checks and in the visits that timed it."""

from typing import Annotated, Self

from pydantic import AwareDatetime, ConfigDict, Field, PositiveInt, model_validator

from samestep.errors import Status
from samestep.schema import Frozen

BUSY = 0.1

Seconds = Annotated[float, Field(gt=0)]
Slice = tuple[PositiveInt, Seconds]  # steps, and the time that they took


class Stored(Frozen):
    model_config = ConfigDict(allow_inf_nan=False)


class Parity(Stored):
    score: float
    trials: tuple[float, ...]
    tensor: str
    tensors: dict[str, tuple[float, float]] = Field(default_factory=dict)  # if it failed: each one's error and score
    limit: float
    rounding: str = ""  # what showed that a score over the limit is rounding
    conventions: dict[str, str] = Field(default_factory=dict)  # those that the reference followed, with their sources
    deviation: str = ""  # the manifest's reason, if the row needed it to pass
    weak: str = ""  # the planted fault that this check could not see
    distinct: int | None = None  # samples in each of its batches, if they were filled up with copies
    too_exact: bool = False  # its answers are the float64 ones, rounded once


class Training(Stored):
    accuracy: float
    loss: float | None = None
    seconds: float | None = None
    curve: tuple[tuple[int, float, float], ...] = ()  # steps, seconds and test accuracy
    target: float | None = None
    drift: str = ""
    cut: tuple[int, int] | None = (
        None  # if it would have taken too long: the steps that it took, and those of the whole
    )


class Disturbance(Stored):
    """Shares of the time during a visit."""

    busy: float = 0  # of the runner's CPUs, spent on other processes or taken by the hypervisor
    throttled: float = 0  # held back by a container's quota
    overheated: bool = False
    swapped: bool = False  # the runner had to fetch its memory back from the disk

    @property
    def too_busy(self) -> bool:
        """Whether the visit is unfit to count. Other work slows the pacer more than most runners, and flatters them."""
        return self.busy > BUSY or self.swapped


class Shapes(Stored):
    """One step a request, at batch sizes that keep changing."""

    sizes: PositiveInt
    first_pass_s: Seconds  # one step at each size that the process has not seen
    varying_step_s: Seconds  # once it has seen them all
    fixed_step_s: Seconds


class Visit(Stored):
    """A few timed slices of one process, taken in turn with the pacer."""

    date: AwareDatetime
    slices: tuple[Slice, ...] = Field(min_length=1)
    pacer_slices: tuple[Slice, ...] = ()  # one before each slice, and one after the last
    disturbance: Disturbance = Disturbance()
    worked_s: float = 0  # how long the process had worked before it
    seconds: float = 0  # what it took of the budget

    @model_validator(mode="after")
    def _pacer_encloses_the_slices(self) -> Self:
        if len(self.pacer_slices) not in (0, len(self.slices) + 1):
            raise ValueError("its timings lack some of the pacer's slices")
        return self


class Findings(Stored):
    """What is learnt of a process as it runs."""

    status: Status = "ok"
    reason: str = ""
    verified: bool = False  # one of its timed requests was checked; format 1 has no such round
    cold_s: float = 0  # of work, after which the process was much faster than before
    overhead_s: float = 0  # what starting, checking and verifying it took of the budget
    peak_gflops: float | None = None
    bandwidth_gb_s: float | None = None  # at which the device's memory could be read just then
    first_token_s: float | None = None
    peak_rss_mb: float | None = None
    added_rss_mb: float | None = None  # beyond what the process held after setup
    device_mb: float | None = None
    shapes: Shapes | None = None
    operations: dict[str, float] = Field(default_factory=dict)  # seconds a step, by the framework's own profiler


class Round(Findings):
    number: int = 0  # its place among its measurement's rounds
    date: AwareDatetime
    heat: str = ""  # is the same for processes that were visited in turn
    version: str = ""
    device_name: str = ""
    details: dict[str, str] = Field(default_factory=dict)
    variables: dict[str, str] = Field(default_factory=dict)
    packages: tuple[str, ...] = ()  # of an environment that is not locked; in the first round only
    moved: tuple[str, ...] = ()  # what else had to differ from the lock, for another version of the framework
    parity: Parity | None = None
    under_sgd: Parity | None = None  # the second check of a training by AdamW, in the first round
    startup_s: float | None = None
    first_step_s: float | None = None
    check_s: float | None = None  # the parity check's steps, which hold all compilation
    training: Training | None = None
    settled: bool = True
    adaptive: bool = False  # the intervals, and not the setting `rounds`, asked for it
    visits: tuple[Visit, ...] = ()

    @property
    def counts(self) -> bool:
        """Whether it has been judged. A process that was killed before its timing was verified has not."""
        return self.verified or self.status != "ok"

    @property
    def spent_s(self) -> float:
        """What it took of the budget."""
        return self.overhead_s + sum(visit.seconds for visit in self.visits)
