"""An author's own Markdown, which is set into the report and never written to."""

from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path

from markdown_it import MarkdownIt
from markupsafe import Markup

from samestep import limits, paths
from samestep.errors import UserError
from samestep.render.publishable import publishable
from samestep.schema import read_text

_MARKDOWN = MarkdownIt("commonmark", {"html": False}).enable("table")


@dataclass(frozen=True)
class Prose:
    title: str = ""
    opening: str = ""  # what comes before the first section
    sections: tuple[tuple[str, str], ...] = field(default=())  # each `##` heading, and the text under it

    def under(self, heading: str) -> Markup:
        """The author's text under a heading that the report has too, with a blank line on each side."""
        own = (text for name, text in self.sections if name.casefold() == heading.casefold())
        return Markup("".join(f"\n{text}\n" for text in own if text))

    def others(self, headings: Collection[str]) -> Markup:
        """The author's sections whose headings are none of these."""
        taken = {heading.casefold() for heading in headings}
        return Markup("".join(f"\n## {x}\n\n{text}\n" for x, text in self.sections if x.casefold() not in taken))

    @property
    def html(self) -> Markup:
        """All but the title. HTML in it stays text."""
        return Markup(_MARKDOWN.render(f"{self.opening}\n{self.others(())}"))


def prose_path(given: Path | None) -> Path:
    return given.expanduser() if given else paths.PROSE


def read_prose(given: Path | None) -> Prose:
    path = prose_path(given)
    if not (given or path.exists()):
        return Prose()
    if path.resolve() in (x.resolve() for x in (*paths.REPORT_FILES, *paths.LINKED_PAGES.values())):
        raise UserError(f"prose: samestep writes {path} itself; keep your text in another file, such as {paths.PROSE}")
    text = read_text(path, limits.PROSE_BYTES).replace("\r\n", "\n").replace("\r", "\n")
    lines = publishable(text, path).split("\n")
    tokens = _MARKDOWN.parse("\n".join(lines))
    headings = [
        (token.tag, token.map, tokens[at + 1].content)
        for at, token in enumerate(tokens)
        if token.type == "heading_open" and token.map and not token.level and (token.tag == "h2" or not at)
    ]
    title, start = "", 0
    if headings and headings[0][0] == "h1":
        _, (_, start), title = headings.pop(0)
    headings = [heading for heading in headings if heading[0] == "h2"]
    starts, stops = [start, *(span[1] for _, span, _ in headings)], [*(span[0] for _, span, _ in headings), len(lines)]
    opening, *texts = ("\n".join(lines[a:b]).rstrip().lstrip("\n") for a, b in zip(starts, stops, strict=True))
    return Prose(title, opening, tuple(zip((name for _, _, name in headings), texts, strict=True)))
