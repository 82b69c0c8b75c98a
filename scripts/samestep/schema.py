"""Reads the files that people write, and turns what is wrong with them into one line."""

import itertools
import json
import re
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    StringConstraints,
    ValidationError,
    model_validator,
)

from samestep import limits
from samestep.errors import UserError, unknown
from samestep.yaml_text import parse_yaml as parse_yaml

T = TypeVar("T")
M = TypeVar("M", bound=BaseModel)

_ITEM = re.compile(r"""\s*(['"])(.*?)\1\s*(?=,|$)|[^,]+""")  # of a list; in quotes, it may hold commas


def _lower(value: object) -> object:
    return value.strip().lower() if isinstance(value, str) else value


def _refuse_thousands(items: list[Any], bare: bool) -> None:
    """Refuses 1,024 and its like: a group that starts with a zero, or a `bare` pair that makes a power of two."""
    for first, second in itertools.pairwise(items):
        if re.fullmatch(r"\d{1,3},\d{3}", pair := f"{first},{second}"):
            joined = int(pair.replace(",", ""))
            if str(second).startswith("0") or (bare and joined.bit_count() == 1):
                raise ValueError(f"{pair} could be one number or two; write {joined}, or [{first},{int(second)}]")


def split_list(value: object) -> Any:
    items = value if isinstance(value, list | tuple | dict) else [value]
    if isinstance(value, str):
        inside = value.strip()
        if inside.startswith("["):
            inside = inside[1:].removesuffix("]")
        parts = (found[2] if found[1] else found[0].strip() for found in _ITEM.finditer(inside))
        items = [part for part in parts if part]
    limits.ITEMS.check(len(items))
    _refuse_thousands(list(items), bare=isinstance(value, str) and "[" not in value)
    return items


AnyCase = Annotated[T, BeforeValidator(_lower)]
Many = Annotated[tuple[T, ...], BeforeValidator(split_list)]  # a list, one value, "a,b" or "[a,b]"
# Names become parts of file names, so they hold nothing that a path or a shell would read.
Name = Annotated[AnyCase[str], StringConstraints(pattern=r"^[a-z0-9][a-z0-9_.-]{0,63}$")]
Size = Annotated[int, Field(gt=0), AfterValidator(limits.SIZE.check)]


class Frozen(BaseModel):
    """Base of every object that crosses a border between stages."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)


class Written(Frozen):
    """Base of what people write: a misspelt key is named, and a key with no value takes its default."""

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        for key in data:
            if key not in cls.model_fields:
                raise ValueError(unknown("key", key, cls.model_fields))
        return {key: value for key, value in data.items() if value is not None}


def read_text(path: Path, limit: limits.Limit | None = None) -> str:
    """The text of a UTF-8 or UTF-16 file, with or without a byte-order mark."""
    try:
        with path.open("rb") as file:
            raw = file.read(limit.most + 1 if limit else -1)
        if limit and len(raw) > limit.most:
            raise UserError(f"{path}: this is past the limit of {limit}")
        return raw.decode(json.detect_encoding(raw))
    except OSError as error:
        raise UserError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError as error:
        raise UserError(f"{path} is not UTF-8 text (at byte {error.start}); save it as UTF-8") from None


def read_yaml(path: Path) -> dict[str, Any]:
    data = parse_yaml(read_text(path, limits.YAML_BYTES), path)
    if not isinstance(data, dict | None):
        raise UserError(f"{path} must hold `key: value` lines")
    return data or {}


def validate(model: type[M], data: object, origin: object) -> M:
    try:
        return model.model_validate(data)
    except ValidationError as error:
        raise UserError(f"{origin}: {first_problem(error)}") from None


def first_problem(error: ValidationError) -> str:
    problem = error.errors()[0]
    # People count from one.
    parts = [part for part in problem["loc"] if not str(part).startswith(("constrained-", "function-", "[key]"))]
    where = "".join(f" item {part + 1}" if isinstance(part, int) else f".{part}" for part in parts)
    if len(parts) == 2 and isinstance(parts[1], int):  # the value shows which item of a flat list is meant
        where = str(parts[0])
    if problem["type"] == "literal_error":
        choices = problem["ctx"]["expected"].replace(" or ", ", ").replace("'", "").split(", ")
        message = unknown("value", problem["input"], choices)
    elif problem["type"] == "value_error":
        message = str(problem["ctx"]["error"])
    elif problem["type"] == "string_pattern_mismatch":
        message = f"{problem['input'][:80]!r} is not a valid name; use up to 64 letters, digits and . _ -"
    elif problem["type"] in ("model_type", "dict_type"):
        message = f"this takes `key: value` lines, not {str(problem['input'])[:80]!r}"
    elif problem["type"] == "tuple_type":
        message = f"this takes a list, as in [a, b], not {str(problem['input'])[:80]!r}"
    elif problem["type"] == "missing":
        message = "this key is required"
    else:
        message = f"{problem['msg'][0].lower()}{problem['msg'][1:]}, not {str(problem['input'])[:80]!r}"
    return f"{where.lstrip('. ')}: {message}" if where else message
