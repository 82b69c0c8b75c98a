"""The settings. config.yaml lists each with its default."""

import itertools
import os
import re
import unicodedata
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self, TypeAlias, TypeVar

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    NonNegativeInt,
    PlainSerializer,
    PositiveInt,
    field_validator,
    model_validator,
)

from samestep import limits, paths
from samestep.errors import UserError, unknown
from samestep.network.built_in import BUILT_IN
from samestep.network.networks import NetworkSpec
from samestep.plan.settings_files import folder_settings
from samestep.plan.synonyms import refuse_device_synonym, refuse_precision_synonym
from samestep.schema import AnyCase, Many, Name, Size, Written, parse_yaml, read_yaml, split_list, validate
from samestep.terms import Device, Precision

T = TypeVar("T")

USUAL_EPOCHS = 2


def _pairs(value: Any) -> Any:
    if isinstance(value, dict):
        return value
    pairs: dict[str, object] = {}
    for item in split_list(value):
        if isinstance(item, dict):
            pairs |= item
        else:
            name, _, path = str(item).partition(":")
            if not path.strip():
                raise ValueError(f"write NAME:PATH, not {item!r}")
            pairs[name] = path.strip()
    return pairs


def _printable(text: str) -> str:
    if any(unicodedata.category(letter) in ("Cc", "Cs") for letter in text):
        raise ValueError(f"{text[:80]!r} holds a character that cannot be printed; remove it")
    return text


def _usable(path: Path) -> Path:
    if "\0" in str(path):
        raise ValueError("a path cannot hold a null character")
    if os.path.expanduser(path).startswith("~"):
        raise ValueError(f"{path.parts[0][:80]!r} is no user's home; for your own, write ~/")
    return path


def _runner_name(text: str) -> str:
    """Lowers the runner's own name, and leaves what follows an @ or a + as it is."""
    return re.sub(r"^[^@+]*", lambda name: name[0].lower(), text.strip())


def _model_name(text: str) -> str:
    """Lowers a name, unless it has a slash and so is a checkpoint's."""
    return _printable(text.strip()) if "/" in text else text.strip().lower()


def _listed(value: T | tuple[T, ...]) -> tuple[T, ...]:
    return value if isinstance(value, tuple) else (value,)


def _bare_if_one(values: tuple[T, ...]) -> T | tuple[T, ...]:
    if not values:
        raise ValueError("the list is empty")
    return values[0] if len(set(values)) == 1 else tuple(dict.fromkeys(values))


if TYPE_CHECKING:
    OneOrMany: TypeAlias = T | tuple[T, ...]
else:  # it is read as a list, which gives one plain message for a bad value
    OneOrMany = Annotated[Many[T], AfterValidator(_bare_if_one), PlainSerializer(_listed, return_type=tuple)]
Place = Annotated[Path, AfterValidator(_usable)]
Places = Annotated[dict[Name, Place], BeforeValidator(_pairs)]
Label = Annotated[str, Field(min_length=1, max_length=80, coerce_numbers_to_str=True), AfterValidator(_printable)]
Seconds = Annotated[float, Field(ge=0, allow_inf_nan=False), AfterValidator(limits.TIMEOUT.check)]
Rounds = Annotated[PositiveInt, AfterValidator(limits.ROUNDS.check)]


class Settings(Written):
    device: Many[Annotated[AnyCase[Literal[Device, "all"]], BeforeValidator(refuse_device_synonym)]] = ("cpu",)
    preset: AnyCase[Literal["full", "quick"]] = "full"
    runners: Many[Annotated[str, AfterValidator(_runner_name)]] | None = None
    models: Many[Annotated[str, AfterValidator(_model_name)]] = ("mlp", "cnn", "infer")
    networks: dict[Name, NetworkSpec] = Field(default_factory=dict)
    hidden: Many[Size] = (128,)
    batch: OneOrMany[Size] | None = None
    epochs: Annotated[NonNegativeInt, AfterValidator(limits.EPOCHS.check)] | None = None
    seed: Annotated[NonNegativeInt, AfterValidator(limits.SEED.check)] = 0
    rounds: Rounds | None = None
    budget: Seconds | None = None
    warm_up: Seconds = 4
    busy_repeats: int = Field(2, ge=0, le=10)
    threads: OneOrMany[Size] | None = None
    timeout: Annotated[float, Field(gt=0, allow_inf_nan=False), AfterValidator(limits.TIMEOUT.check)] = 900
    shuffle: bool = True
    precision: OneOrMany[Annotated[AnyCase[Precision], BeforeValidator(refuse_precision_synonym)]] = "fp32"
    data_dir: Place | None = None
    text: Place | None = None
    runner_dirs: Many[Place] = ()
    sources: Places = Field(default_factory=dict)
    existing: Places = Field(default_factory=dict)
    host: Label | None = None
    strict: bool = False
    feature: Label | None = None
    prose: Place | None = None

    @field_validator("device", "runners", "models", "hidden")
    @classmethod
    def _some_and_each_once(cls, values: tuple[Any, ...]) -> tuple[Any, ...]:
        if not values:
            raise ValueError("the list is empty")
        return tuple(dict.fromkeys(values))

    @model_validator(mode="after")
    def _known_models(self) -> Self:
        for model in self.models:
            if model not in self.networks and model not in BUILT_IN and "/" not in model:
                advice = "a checkpoint's name has a slash, as in ./FOLDER or OWNER/MODEL"
                raise ValueError(f"{unknown('model', model, [*BUILT_IN, *self.networks])}; {advice}")
        widths = sum(len(self.hidden) if self.network(x).uses_hidden else 1 for x in self.models)
        limits.NETWORKS.check(widths * len(self.batches) * len(self.thread_counts) * len(self.precisions))
        return self

    @property
    def variants(self) -> set[tuple[object, ...]]:
        """Gives each network with its data, at each width, batch, thread count and precision."""
        widths = [(x, hidden) for x in self.models for hidden in (self.hidden if self.network(x).uses_hidden else [0])]
        data = (self.data_dir, self.text, self.shuffle)
        return set(itertools.product([data], widths, self.batches, self.thread_counts, self.precisions))

    @property
    def batches(self) -> tuple[int | None, ...]:
        """The batch sizes. None stands for each network's own."""
        return _listed(self.batch)

    @property
    def thread_counts(self) -> tuple[int | None, ...]:
        """The thread counts. None stands for the host's default."""
        return _listed(self.threads)

    @property
    def precisions(self) -> tuple[Precision, ...]:
        return _listed(self.precision)

    @property
    def epoch_count(self) -> int:
        return USUAL_EPOCHS if self.epochs is None else self.epochs

    @property
    def data_folder(self) -> Path | None:
        folder = self.data_dir or os.environ.get("SAMESTEP_DATA")
        return Path(os.path.expanduser(folder)) if folder else None

    @property
    def text_file(self) -> Path | None:
        file = self.text or os.environ.get("SAMESTEP_TEXT")
        return Path(os.path.expanduser(file)) if file else None

    def network(self, model: str) -> NetworkSpec:
        if "/" in model:
            return NetworkSpec(checkpoint=model)
        return self.networks.get(model) or NetworkSpec.model_validate(BUILT_IN[model])

    def replace(self, /, **changes: object) -> "Settings":
        return validate(
            Settings, self.model_dump(exclude={"networks"}) | {"networks": self.networks} | changes, "bad setting"
        )


def parse_assignments(assignments: Iterable[str]) -> dict[str, Any]:
    """KEY=VALUE words, as `--config` takes them. Values stay text, so `host=3.10` is not the number 3.1."""
    parsed = {}
    for assignment in assignments:
        key, equals, value = assignment.partition("=")
        if not equals:
            raise UserError(
                f"--config takes KEY=VALUE, not {assignment[:80]!r}; targets go before it, and lists have no spaces"
            )
        if key not in Settings.model_fields:
            raise UserError(f"--config: {unknown('setting', key, Settings.model_fields)}")
        if not value.strip():  # most often a shell variable that was never set
            raise UserError(f"--config {key}= is empty; give it a value, or write {key}=null for its default")
        parsed[key] = parse_yaml(value, f"--config {key}") if value.startswith("{") or value == "null" else value
    return parsed


def load_settings(overrides: Mapping[str, Any], files: Iterable[Path] = (), in_folder: bool = True) -> Settings:
    """Later ones win: the workflow's config.yaml, the current folder's file (if `in_folder`), `files`, `overrides`."""
    packaged = paths.WORKFLOW / "config.yaml"
    layers: list[tuple[object, dict[str, Any]]] = [(packaged, read_yaml(packaged))] if packaged.is_file() else []
    layers += folder_settings(Settings.model_fields).items() if in_folder else ()
    layers += [*((path, read_yaml(path)) for path in files), ("--config", dict(overrides))]
    merged: dict[str, Any] = {}
    for origin, layer in layers:
        for key in layer:
            if key not in Settings.model_fields:
                raise UserError(f"{origin}: {unknown('setting', key, Settings.model_fields)}")
        networks = [x["networks"] for x in (merged, layer) if isinstance(x.get("networks"), dict)]
        merged |= layer | ({"networks": networks[0] | networks[1]} if len(networks) == 2 else {})
    return validate(Settings, merged, "bad setting")
