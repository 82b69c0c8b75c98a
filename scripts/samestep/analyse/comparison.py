"""The answer of `samestep compare`, for one model."""

from samestep.analyse.intervals import Verdict
from samestep.schema import Frozen


class SideResult(Frozen):
    name: str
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
    a: SideResult
    b: SideResult
