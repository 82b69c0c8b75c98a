"""The answer of `samestep compare`, for one model."""

from typing import Literal

from samestep.analyse.intervals import Verdict
from samestep.analyse.profiles import Change
from samestep.errors import Status
from samestep.schema import Frozen


class Side(Frozen):
    name: str  # as the user typed it


class SideResult(Side):
    version: str
    source: str
    parity: float
    imgs_per_s: float


class Comparison(Frozen):
    verdict: Verdict
    ratio: float  # B's speed over A's
    ratio_low: float
    ratio_high: float
    margin: float
    heats: int
    busy_heats: int  # those in which other work took the CPUs for most of the visits
    seconds: float
    model: str
    device: str
    unit: str  # of `imgs_per_s`
    a: SideResult
    b: SideResult
    inherited: dict[str, str]  # the caller's variables that reach both sides
    operations: list[Change]  # the largest change first; empty unless both sides were profiled


class Untimed(Frozen):
    """A model on which a side did not pass, so that there is no ratio."""

    verdict: Status | Literal["fixed"]  # B's status or else A's, or `fixed` if B passes where A did not
    reason: str
    ratio: None = None
    model: str
    device: str
    a: Side
    b: Side


Answer = Comparison | Untimed
