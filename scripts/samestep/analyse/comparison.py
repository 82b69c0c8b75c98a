"""The answer of `samestep compare` for one model, and the answers that earlier commands have kept."""

import re
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, TypeAdapter, ValidationError

from samestep import paths
from samestep.analyse.intervals import Estimate, Verdict, worth_showing
from samestep.analyse.profiles import Change
from samestep.errors import Status, UserError
from samestep.schema import Frozen, first_problem, read_text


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
    processor: str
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


class _Named(BaseModel):
    name: str

    @property
    def runner(self) -> str:
        return re.split("[@+]", self.name)[0]


class Kept(BaseModel):
    """As much of a kept answer as the report shows."""

    verdict: Verdict
    ratio: float
    ratio_low: float
    ratio_high: float
    model: str
    device: str
    processor: str = ""
    a: _Named
    b: _Named
    operations: list[Change] = []

    @property
    def estimate(self) -> Estimate:
        return worth_showing(Estimate(self.ratio, self.ratio_low, self.ratio_high))


def _kept_files() -> list[Path]:
    """Lists the files of answers, the newest first. Their names start with the time."""
    files = (*paths.PUBLISHED_COMPARISONS.glob("*.json"), *paths.COMPARISONS.glob("*.json"))
    return sorted(files, key=lambda path: path.name, reverse=True)


def read_kept() -> list[Kept]:
    """Reads the latest answer with a ratio, for each pair of sides, model and processor. The newest come first."""
    latest: dict[tuple[str, ...], Kept] = {}
    for path in _kept_files():
        try:
            answers = TypeAdapter(list[Kept | Untimed]).validate_json(read_text(path))
        except ValidationError as error:
            raise UserError(f"the comparison {path} is damaged ({first_problem(error)}); remove it") from None
        for kept in (answer for answer in answers if isinstance(answer, Kept)):
            latest.setdefault((kept.a.name, kept.b.name, kept.model, kept.device, kept.processor), kept)
    return list(latest.values())
