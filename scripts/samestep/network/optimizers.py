"""The optimisers. docs/protocol.md gives their formulas."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from samestep.errors import unknown
from samestep.schema import Many, Written
from samestep.terms import OPTIMIZERS

MOMENTUM = 0.9


class Sgd(Written):
    name: Literal["sgd"] = "sgd"


class AdamW(Written):
    name: Literal["adamw"] = "adamw"
    betas: Many[Annotated[float, Field(ge=0, lt=1)]] = Field((0.9, 0.99), min_length=2, max_length=2)
    epsilon: float = Field(1e-8, gt=0, allow_inf_nan=False)
    weight_decay: float = Field(0.1, ge=0, allow_inf_nan=False)  # on matrices and kernels only


def _long_form(data: Any) -> Any:
    """Turns `adamw` and `adamw: {weight_decay: 0}` into mappings with a `name`."""
    if isinstance(data, Sgd | AdamW):
        return data
    if isinstance(data, dict) and len(data) == 1 and "name" not in data:
        ((name, body),) = data.items()
        data = {"name": name, **(body or {})} if isinstance(body, dict | None) else data
    data = data if isinstance(data, dict) else {"name": data}
    if "name" not in data:
        raise ValueError("name the optimiser, as in {name: adamw, weight_decay: 0}")
    if (name := str(data["name"]).strip().lower()) not in OPTIMIZERS:
        raise ValueError(unknown("optimizer", data["name"], OPTIMIZERS))
    return data | {"name": name}


Optimizer = Annotated[Sgd | AdamW, Field(discriminator="name"), BeforeValidator(_long_form)]
