"""Takes out of an author's Markdown what is not for readers, and keeps it from swallowing the report around it."""

import itertools
import re
from pathlib import Path

from markdown_it import MarkdownIt
from markdown_it.token import Token

from samestep.errors import UserError

_MARKDOWN = MarkdownIt("commonmark")  # with HTML, as the sites that show the report read it
_FRONT_MATTER = re.compile(r"\A\s*(---|\+\+\+) *\n(?:#.*\n)*[\w-]+ *[:=](?s:.*?)\n(?:\1|\.\.\.) *$", re.MULTILINE)
_CODE_OR_COMMENT = re.compile(
    r"(?P<code>(?<!`)(?P<ticks>`++)(?:(?!\n\s*\n|\n *<!--).)+?(?<!`)(?P=ticks)(?!`))"
    r"|<!--.*?(?P<end>-->|\Z)"
    r"|^ *\[[^\]\n]+\]: *(?:#|<>) [^\n]*",  # a link to nowhere, which is Markdown's own way to write a comment
    re.DOTALL | re.MULTILINE,
)


def _open_block(lines: list[str]) -> Token | None:
    """Gives the block that is still open at the end of these lines, and so would take in all that follows."""
    last = _MARKDOWN.parse("\n".join([*lines, "", "# Next"]))[-1]
    return None if last.type == "heading_close" else last


def _with_fences_closed(lines: list[str]) -> list[str]:
    """Closes a forgotten fence at its first blank line."""
    block = _open_block(lines)
    if not (block and block.map and block.type == "fence"):
        return lines
    end = next((at for at in range(block.map[0], len(lines)) if not lines[at].strip()), len(lines))
    return [*lines[:end], block.markup, *lines[end:]]


def _without_comments(text: str, path: Path) -> str:
    def kept(match: re.Match[str]) -> str:
        if match["end"] == "":
            raise UserError(f"{path}: the comment {match[0].splitlines()[0][:40]!r} is never closed; end it with -->")
        return match["code"] or ""

    return _CODE_OR_COMMENT.sub(kept, text)


def publishable(text: str, path: Path) -> str:
    """Gives the text without its front matter, and without its comments, unless they are shown as code."""
    lines = _with_fences_closed(_FRONT_MATTER.sub("", text).split("\n"))
    fences = (token.map for token in _MARKDOWN.parse("\n".join(lines)) if token.type == "fence" and token.map)
    fenced = {at for span in fences for at in range(*span)}
    pieces = []
    for is_code, group in itertools.groupby(enumerate(lines), lambda line: line[0] in fenced):
        piece = "\n".join(line for _, line in group)
        pieces.append(piece if is_code else _without_comments(piece, path))
    if block := _open_block(pieces):
        opening = block.markup or block.content.splitlines()[0][:40]
        raise UserError(f"{path}: {opening!r} is never closed, and would take in the rest of the report")
    return "\n".join(pieces)
