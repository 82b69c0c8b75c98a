"""Records are published, so the text that goes into them names no machine, user, path or secret."""

import contextlib
import getpass
import re
import socket
from collections.abc import Mapping
from pathlib import Path

from samestep import paths
from samestep.credentials import SHORTEST, may_be_secret, redact
from samestep.files import digest
from samestep.plan.cells import Program
from samestep.plan.overrides import split_overrides
from samestep.terms import DEVICES

WITHHELD = "(set)"

_ADDRESS = re.compile(r"(?<=\w://)([^\s/'\"`<>]*)/[^\s'\"`<>]*[^\s'\"`<>.,;:)]")
_MAIL = re.compile(r"(?<![\w.+-])[\w.+-]+@[a-zA-Z][\w-]*(?:\.[\w-]+)*\.(?!whl|gz|zip)[a-zA-Z]{2,}\b")
_WORD = r"[^\s/\\'\"`:;,()]+(?:'\w+)?"
_HOME = re.compile(rf"(?:/home/|[/\\]Users[/\\]+){_WORD}(?:(?: {_WORD}){{1,2}}(?=[/\\]))?|~[a-z][\w.-]*(?=/)")
_PATH = re.compile(rf"(?:(?<![\w.…/)\]}}])|(?<=-[ILB]))(?:/{_WORD})+/({_WORD}|)")
_CONTROL = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]|[\x00-\x1f\x7f-\x9f\ufffe\uffff]")
_ORDINARY = {"root", "user", "runner", "localhost", "samestep"}  # names that are also words, and tell nothing

# What is known to be harmless: switches, small numbers, devices, flags made of those, and a few variables' one word.
_SWITCH = re.compile(rf"|-?\d{{1,3}}(?:[.,]\d{{1,3}}){{0,7}}|(?i:true|false|yes|no|on|off|auto|{'|'.join(DEVICES)})")
_FLAG = re.compile(r"(--[a-z][a-z_-]*(?:\d{1,2}[a-z_-]*){0,2})(?:=(.*))?")
_TUNING = re.compile(
    r"\w+_(?:NUM|MAXIMUM)_THREADS|MALLOC_\w+|OPENBLAS_(?:CORETYPE|L2_SIZE)|CUDA_DEVICE_ORDER|WGPU_BACKEND"
)


def _shown(name: str, value: str) -> str:
    """As much of a caller's variable as is known to be harmless."""
    if may_be_secret(name):
        return WITHHELD
    if _SWITCH.fullmatch(value) or (_TUNING.fullmatch(name) and re.fullmatch(r"\w{1,20}", value)):
        return value
    flags = [_FLAG.fullmatch(word) for word in value.split()]
    if not (name.endswith("_FLAGS") and all(flags)):
        return WITHHELD
    return " ".join(x[0] if _SWITCH.fullmatch(x[2] or "") else f"{x[1]}={WITHHELD}" for x in flags if x)


def recorded_variables(variables: Mapping[str, str], program: Program) -> dict[str, str]:
    """A runner's variables as a record shows them. Of the caller's, only values known to be harmless are kept."""
    own = {name for name in program.setup.variables.keys() - program.variables.keys() if not may_be_secret(name)}
    own |= program.side_variables.keys()
    return {scrub(name): scrub(x) if name in own else _shown(name, x) for name, x in variables.items()}


def _withheld(program: Program) -> list[str]:
    """The values that a program is given, and may repeat, but that a record does not show."""
    written = program.setup.variables | (program.setup.build.variables if program.setup.build else {})
    values = [value for name, value in written.items() if may_be_secret(name)]
    values += [value for name, value in program.variables.items() if _shown(name, value) != value]
    return sorted((value for value in values if len(value) >= SHORTEST), key=len, reverse=True)


def scrub(text: str, program: Program | None = None) -> str:
    """One line of plain text, in which a path keeps only its last part, and an address only its host.

    `program` is the one that wrote the text, if any did.
    """
    for value in _withheld(program) if program else ():
        text = text.replace(value, "***")
    text = _CONTROL.sub(" ", redact(text).encode(errors="replace").decode())
    text = _MAIL.sub("…", _ADDRESS.sub(r"\1/…", text))
    for folder in sorted(map(str, (paths.cache(), paths.WORKFLOW, Path.cwd(), Path.home())), key=len, reverse=True):
        text = re.sub(rf"{re.escape(folder)}(?![\w.-])", "/…/…", text) if folder != "/" else text  # may hold spaces
    text = _PATH.sub(r"…/\1", _HOME.sub("/…/…", text))
    names = {socket.gethostname(), socket.gethostname().split(".")[0]}
    with contextlib.suppress(KeyError, OSError):
        names.add(getpass.getuser())
    for name in sorted(names - _ORDINARY, key=len, reverse=True):
        text = re.sub(rf"(?<![\w-]){re.escape(name)}(?![\w-])", "…", text) if len(name) > 2 else text
    return " ".join(text.split())


def public_overrides(overrides: str) -> str:
    """Gives +NAME=VALUE without what is private. A digest then keeps apart two sides that differed only in that."""
    public = scrub(overrides)
    return public if public == overrides else f"{public}~{digest(overrides)[:4]}"


def public_name(name: str) -> str:
    """Gives a side's name with only the last part of each path."""
    side, overrides = split_overrides(name)
    runner, at, version = side.partition("@")
    if at:
        path, mark, revision = version.rpartition("#")
        if not mark or Path(version).expanduser().exists():
            path, mark, revision = version, "", ""
        side = f"{runner}@{scrub(Path(path).expanduser().resolve().name)}{mark}{scrub(revision)}"
    return side + public_overrides(str(overrides))
