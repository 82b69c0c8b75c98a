"""Keeps text as text in Markdown."""

import re
from collections.abc import Mapping, Sequence

from markupsafe import Markup

from samestep.render.text import number

# An underscore inside a word is not emphasis, and so stays readable.
_SPECIAL = re.compile(r"[\\`*\[\]<>|&~$#]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.|(?<=\w)@")
_WORDS = {"us": "µs", "percent": "%", "gflops": "GFLOP/s", "acc": "accuracy"}


def escape(value: object) -> str:
    """Applied to all that a template prints, except what is already Markup."""
    if isinstance(value, Markup):
        return value
    return _SPECIAL.sub(r"\\\g<0>", " ".join(str("" if value is None else value).split()))


def code(text: str) -> Markup:
    text = " ".join(text.split())
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return Markup(f"{fence} {text} {fence}" if "`" in text else f"{fence}{text}{fence}")


def bold(text: str) -> Markup:
    return Markup(f"**{escape(text)}**")


def _cell(name: str, value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return f"{value:.4f}" if name.endswith("_acc") else number(value)
    return escape(value)


def _heading(name: str) -> str:
    """A CSV column's name in words."""
    words = re.sub("^(base_)?speed$", r"\1img/s", name).split("_")
    return escape(" ".join(_WORDS.get(word, word) for word in words))


def table(lines: Sequence[Mapping[str, object]], named: bool = False) -> Markup:
    """A table of lines that map column names to values. Columns that are empty throughout are left out.

    With `named`, the columns bear users' names, which stay as they are.
    """
    names = [
        name
        for name in dict.fromkeys(name for line in lines for name in line)
        if any(x.get(name) not in (None, "") for x in lines)
    ]
    body = [[_cell(name, line.get(name)) for name in names] for line in lines]
    rule = [
        "--:" if all(re.match(r"[-+*]*\d|$|ref$|wrong$|unsupported$", cells[at]) for cells in body) else "---"
        for at in range(len(names))
    ]
    headings = map(escape if named else _heading, names)
    return Markup("\n".join(f"| {' | '.join(cells)} |" for cells in (headings, rule, *body)))
