"""What a side changes of its runner: RUNNER+NAME=VALUE, for a variable, a setting, an option or a Cargo feature."""

import re
import sys
from collections.abc import Iterable
from typing import NamedTuple

from samestep.credentials import may_be_secret
from samestep.errors import CellError, UserError, printable, unknown
from samestep.plan.manifests import Runner, Setup
from samestep.plan.settings import Settings

FEATURE = "feature"
SETTINGS_OF_A_SIDE = ("batch", "device", "epochs", "hidden", "precision", "seed", "shuffle", "threads", "warm_up")

# A plus that starts no NAME= belongs to what it stands in: a version, a path or a value.
_START = re.compile(r"\+(?=[A-Za-z_][\w.-]*=)", re.ASCII)
_VARIABLE = re.compile(r"[A-Z_][A-Z0-9_]*")


class Overrides(NamedTuple):
    pairs: tuple[tuple[str, str], ...] = ()

    def __str__(self) -> str:
        return "".join(f"+{name}={value}" for name, value in self.pairs)

    @property
    def variables(self) -> dict[str, str]:
        return {name: value for name, value in self.pairs if _VARIABLE.fullmatch(name)}

    @property
    def settings(self) -> dict[str, str]:
        return {name: value for name, value in self.pairs if name in SETTINGS_OF_A_SIDE}

    @property
    def features(self) -> tuple[str, ...]:
        return tuple(word.strip() for name, value in self.pairs if name == FEATURE for word in value.split(","))

    @property
    def options(self) -> dict[str, str]:
        others = {FEATURE, *self.variables, *self.settings}
        return {name: value for name, value in self.pairs if name not in others}

    @property
    def changes(self) -> tuple[str, ...]:
        """Says what makes its row a changed one. Nobody knows whether the framework's docs recommend these."""
        return tuple(f"It runs with {name}={value}." for name, value in self.pairs if name not in self.settings)

    def applied_to_settings(self, settings: Settings) -> Settings:
        try:
            own = settings.replace(**self.settings)
        except UserError as error:
            raise UserError(f"{self}: {error}") from None
        for name in self.settings:
            value = getattr(own, name)
            if isinstance(value, tuple) and (len(value) > 1 or "all" in value):
                raise UserError(f"+{name} takes one value; name the runner once for each")
        return own

    def applied_to_setup(self, setup: Setup) -> Setup:
        """Gives the setup with these options and features. An option with no value is left out."""
        options = {name: value for name, value in (setup.options | self.options).items() if value}
        if self.options:
            setup = setup.model_copy(update={"options": options})
        if not self.features:
            return setup
        if not (setup.build and setup.build.cargo):
            raise CellError("unsupported", "it is not built by Cargo, so it has no features")
        cargo = setup.build.cargo.model_copy(update={"features": (*setup.build.cargo.features, *self.features)})
        return setup.model_copy(update={"build": setup.build.model_copy(update={"cargo": cargo})})


NO_OVERRIDES = Overrides()


def split_overrides(side: str) -> tuple[str, Overrides]:
    """Splits a side's name into RUNNER or RUNNER@VERSION, and what follows it."""
    rest, *parts = _START.split(side)
    if "+" in rest.partition("@")[0]:
        raise UserError(f"write what follows a + in {rest[:80]!r} as NAME=VALUE, as in rlx+shuffle=false")
    pairs: list[tuple[str, str]] = []
    for name, _, value in (part.partition("=") for part in parts):
        if may_be_secret(name):
            raise UserError(f"+{name} looks like a secret, and a side's name is recorded; it cannot be set here")
        if printable(value) != value:
            raise UserError(f"the value of +{name} holds a character that cannot be printed; remove it")
        if name != FEATURE and name in dict(pairs):
            raise UserError(f"+{name} is given twice in one side; keep one")
        pairs.append((name, value))
    return rest, Overrides(tuple(pairs))


def check_options(overrides: Overrides, runner: Runner, runners: Iterable[Runner]) -> None:
    """Refuses an option that no variant with this runner's program has, since the runner would ignore it."""
    commands = {setup.command for setup in runner.setups.values()}
    known: dict[str, set[str]] = {}
    for setup in (setup for x in runners if x.folder == runner.folder for setup in x.setups.values()):
        for name, value in setup.options.items() if setup.command in commands else ():
            known.setdefault(name, set()).add(value)
    for name, value in overrides.options.items():
        if name in Settings.model_fields and name not in known:
            raise UserError(f"{name} holds for all sides alike, so give it with --config {name}=...")
        if name not in known:
            raise UserError(
                f"{runner.name}: {unknown('option', name, [*known, *SETTINGS_OF_A_SIDE])}. "
                f"Its options are {', '.join(sorted(known)) or 'none'}; a variable is written in capitals"
            )
        if value and value not in known[name]:
            values = ", ".join(sorted(known[name]))
            print(f"samestep: no variant of {runner.name} has {name}={value}; they have {values}", file=sys.stderr)
