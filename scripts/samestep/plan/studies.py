"""Studies: named selections of cells, from the workflow's studies.yaml and from the working folder's."""

import contextlib
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, field_validator, model_validator

from samestep import limits, paths
from samestep.errors import UserError, unknown
from samestep.plan.cells import Cell
from samestep.plan.selection import Machine, find_machine, select_cells, with_its_cuts
from samestep.plan.settings import Rounds, Settings
from samestep.schema import AnyCase, Many, Written, read_yaml, validate

OWN = Path("studies.yaml")
BUILT_IN = paths.WORKFLOW / OWN
STUDY_FILES = (BUILT_IN, OWN)
BARE = "bare"  # starts the name of a network to which each other one of its part adds a layer

Analysis = Literal["width", "wrappers", "compile", "shapes", "pairs", "precision", "profile", "history", "layers"]
_OF_A_RUN = ("device", "preset", "budget", "busy_repeats", "timeout", "host", "strict", "feature", "prose")


def _refuse_setting_of_a_run(key: str) -> None:
    if key in _OF_A_RUN:
        raise ValueError(f"{key} holds for a whole run, so give it with --config {key}=... or in samestep.yaml")


def _part(part: dict[str, Any]) -> dict[str, Any]:
    for key in part:
        _refuse_setting_of_a_run(key)
        if key in Study.model_fields:
            raise ValueError(f"{key} holds for the whole study, so write it beside `parts`, and not inside")
        if key not in Settings.model_fields:
            raise ValueError(unknown("setting", key, Settings.model_fields))
    return part


class Study(Written):
    question: str = ""
    analysis: AnyCase[Analysis] | None = None  # None: the table has the matrix's own columns
    runners: Many[str] = ()  # none: those of the matrix
    command: str = ""  # for a study whose runners only a command can name: that command, which also measures it
    rounds: Rounds | None = None  # None: as many as its answer needs, within the budget
    parts: tuple[Annotated[dict[str, Any], AfterValidator(_part)], ...]  # each selects cells as the matrix would

    @model_validator(mode="before")
    @classmethod
    def _no_loose_settings(cls, data: Any) -> Any:
        for key in data if isinstance(data, dict) else ():
            _refuse_setting_of_a_run(key)
            if key in Settings.model_fields and key not in cls.model_fields:
                raise ValueError(f"{key} is a setting, so it goes in a part, as in `parts: [{{{key}: ...}}]`")
        return data

    @field_validator("parts")
    @classmethod
    def _some_parts(cls, parts: tuple[Any, ...]) -> tuple[Any, ...]:
        if not limits.ITEMS.check(len(parts)):
            raise ValueError("the list is empty; write at least one set of settings, as in [{models: mlp}]")
        return parts


@dataclass
class Studies:
    """The studies that can be run, and what is wrong with the rest of the working folder's file."""

    usable: dict[str, Study]
    mistakes: dict[str, str] = field(default_factory=dict)  # by study; the empty name stands for the whole file

    def mention_mistakes(self) -> None:
        if self.mistakes:
            first, *others = self.mistakes.values()
            more = f" (and {len(others)} more)" if others else ""
            print(f"samestep: {first}{more}; going on without that", file=sys.stderr)


def _own_study(name: str, body: object, built_in: dict[str, Study]) -> Study:
    origin = f"{OWN}, study {name[:80]}"
    if not re.fullmatch(r"[a-z0-9][a-z0-9_.-]{0,63}", name):
        raise UserError(f"{origin}: the name becomes a file's, so use up to 64 small letters, digits and . _ -")
    if name == "matrix":
        raise UserError(f"{origin}: samestep keeps that name for its own files; give yours another")
    study = validate(Study, body, origin)
    if built_in.get(name, study) != study:
        raise UserError(f"{origin}: a built-in study has that name; give yours another")
    return study


def _read_own() -> dict[str, Any]:
    """The working folder's studies as they are written. A file with no key of a study is taken for another tool's."""
    if not OWN.is_file() or OWN.samefile(BUILT_IN):
        return {}
    written = read_yaml(OWN)
    if isinstance(written.get("parts"), list):
        raise UserError(f"{OWN}: the study has no name; indent its keys under a line such as `my-study:`")
    if isinstance(inner := written.get("studies"), dict) and any(map(_looks_like_a_study, inner.values())):
        raise UserError(f"{OWN}: each study's name starts a line; remove `studies:` above them")
    if written and not any(map(_looks_like_a_study, written.values())):
        raise UserError(f"{OWN} seems to be another tool's, since nothing in it has `parts`")
    return written


def _looks_like_a_study(body: object) -> bool:
    return isinstance(body, dict) and bool({"parts", "question", "runners", "models"} & body.keys())


def read_studies() -> Studies:
    """A mistake in the working folder's file stops only a run that asks for the study that it concerns."""
    built_in = {name: validate(Study, body, f"{BUILT_IN}, study {name}") for name, body in read_yaml(BUILT_IN).items()}
    studies = Studies(dict(built_in))
    try:
        written = _read_own()
    except UserError as error:
        return Studies(built_in, {"": str(error)})
    for name, body in written.items():
        try:
            studies.usable[name] = _own_study(name, body, built_in)
        except UserError as error:
            studies.mistakes[name] = str(error)
    return studies


def read_study(name: str) -> Study:
    studies = read_studies()
    if name in studies.usable and name not in studies.mistakes:
        return studies.usable[name]
    mistakes = {written.lower(): mistake for written, mistake in studies.mistakes.items()}
    known = [*studies.usable, *mistakes]
    raise UserError(mistakes.get(name.lower()) or mistakes.get("") or unknown("study", name, known))


def _settings_of(part: dict[str, Any], settings: Settings) -> Settings:
    if isinstance(part.get("networks"), dict):
        part = part | {"networks": settings.networks | part["networks"]}
    return settings.replace(**part)


@contextlib.contextmanager
def _naming_the_part(name: str, number: int) -> Iterator[None]:
    try:
        yield
    except UserError as error:
        if name in read_yaml(BUILT_IN):
            raise
        raise UserError(f"{OWN}, study {name}, part {number}: {error}") from None


def _select_part(study: Study, settings: Settings, machine: Machine) -> list[Cell]:
    if machine.hardware:  # refuses more threads than this host has
        find_machine(settings, machine.hardware.get, machine.platform)
    cells = select_cells(settings, machine, extra="varying-batch" if study.analysis == "shapes" else None)
    if study.analysis in ("profile", "layers") and not any(model.startswith(BARE) for model in settings.models):
        return [part for cell in cells for part in with_its_cuts(cell)]
    return cells


def _row_of(cell: Cell) -> tuple[object, ...]:
    """What tells a cell's row from the others of its table."""
    problem = cell.problem
    settings = (cell.threads, problem.dataset.digest, problem.batch, problem.precision, problem.shuffle)
    return (cell.name, problem.network.label, cell.device, *settings)


def select_study(name: str, settings: Settings, machine: Machine) -> tuple[Settings, list[Cell]]:
    """The user's `runners` and `rounds` win over the study's. What the study varies, it sets."""
    study = read_study(name)
    if study.command and not (settings.runners or study.runners):
        raise UserError(f"the study {name} names no runner; run `{study.command}`")
    settings = settings.replace(
        runners=settings.runners or study.runners or None, rounds=settings.rounds or study.rounds
    )
    parts, variants = [], set[object]()
    for number, part in enumerate(study.parts, 1):
        with _naming_the_part(name, number):
            parts.append(_settings_of(part, settings))
            variants |= parts[-1].variants
            if len(variants) > limits.NETWORKS.most:
                raise UserError(f"with the parts before it, this is past the limit of {limits.NETWORKS}")
    cells: dict[object, Cell] = {}
    for number, own in enumerate(parts, 1):
        with _naming_the_part(name, number):
            for cell in _select_part(study, own, machine):
                if cells.setdefault(_row_of(cell), cell).recipe != cell.recipe:
                    raise UserError(
                        f"an earlier part has the row {cell.label} too, with another seed, number of epochs, source "
                        "or network of that name; rows do not tell those apart, so make it a study of its own"
                    )
    return settings, list(cells.values())
