"""The two kinds of trouble: one that stops a command, and one that costs only a cell."""

import contextlib
import difflib
import sys
from collections.abc import Iterable, Iterator
from typing import Literal

from samestep.disks import explain

Status = Literal["ok", "wrong", "failed", "timeout", "unsupported", "unavailable"]
_ALIKE = 0.65  # difflib's ratio; one wrong letter in three gives 0.67


def printable(text: str) -> str:
    """Escapes line breaks and control characters."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


class UserError(Exception):
    """Something that the user can fix, as one sentence with the cause and the fix."""

    def __init__(self, message: str) -> None:
        super().__init__(printable(message))  # it may quote what the user wrote, line breaks and all


class CellError(Exception):
    """Ends the work on one cell, with the status and the reason that its row shows."""

    def __init__(self, status: Status, reason: str, printed: str = "") -> None:
        super().__init__(reason)
        self.status: Status = status
        self.reason = reason
        self.printed = printed  # the framework's or its compiler's own words, of which a reason holds only a part


def unknown(kind: str, name: object, valid: Iterable[str]) -> str:
    """Gives the message for an unknown name: the valid one that it is a misspelling of, or else all of them."""
    name, valid = str(name)[:80], sorted(set(valid))
    if nearest := difflib.get_close_matches(name.lower(), valid, n=1, cutoff=_ALIKE):
        return f"unknown {kind} {name!r}; the nearest valid one is {nearest[0]!r}"
    return f"unknown {kind} {name!r}; " + (f"the valid ones are {', '.join(valid)}" if valid else "there is none here")


@contextlib.contextmanager
def exit_on_user_error() -> Iterator[None]:
    """Ends the program with one line, and no traceback, if the cause is not a bug."""
    try:
        yield
    except (UserError, CellError, OSError) as error:
        print(f"samestep: {explain(error) if isinstance(error, OSError) else error}", file=sys.stderr)
        sys.exit(2)
    except KeyboardInterrupt:
        sys.exit(130)
