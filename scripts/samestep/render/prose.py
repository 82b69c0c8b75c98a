"""An author's own Markdown, which is set into the report and never written to."""

import difflib
import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from markdown_it import MarkdownIt
from markupsafe import Markup

from samestep import limits, paths
from samestep.errors import UserError, unknown
from samestep.render.publishable import publishable
from samestep.schema import read_text

# What may stand between double braces, each with the words that it takes.
KINDS = {
    "speed": "RUNNER MODEL",
    "ratio": "RUNNER OTHER MODEL",
    "verdict": "RUNNER OTHER MODEL",
    "figure": "MEASURE RUNNER MODEL",
    "claim": "RUNNER faster|slower|same OTHER MODEL",
    "study": "NAME",
    "answer": "NAME",
    "comparison": "A B MODEL",
    "profile": "RUNNER [OTHER] MODEL",
}
PLACES = ("before", "after")
_MISSPELT = 0.75  # difflib's ratio, from which a word is taken for a slip, and not for another tool's
_MARKDOWN = MarkdownIt("commonmark", {"html": False}).enable("table")
_BRACES = re.compile(r"\{\{\s*([^\W\d_]+(?=[\s}])[^{}]{0,500}?)\s*\}\}")
_MARKER = re.compile("\ue000[0-9]+\ue001")  # holds a citation's place, in characters for private use


class Citation(NamedTuple):
    text: str  # between the braces
    origin: str  # the file and the line

    @property
    def kind(self) -> str:
        return self.text.split()[0].lower()

    def error(self, cause: object) -> UserError:
        return UserError(f"{self.origin}: {{{{ {self.text} }}}}: {cause}")


class Section(NamedTuple):
    heading: str
    text: str
    place: Citation | None = None  # before or after one of the report's sections


def _same(heading: str, other: str) -> bool:
    return heading.casefold() == other.casefold()


def _as_markdown(sections: Collection[Section]) -> Markup:
    return Markup("".join(f"\n## {section.heading}\n\n{section.text}\n" for section in sections))


@dataclass(frozen=True)
class Prose:
    title: str = ""
    opening: str = ""  # what comes before the first section
    sections: tuple[Section, ...] = ()
    citations: Mapping[str, Citation] = field(default_factory=dict)  # by the markers that stand for them

    def cited(self, cite: Callable[[str], str]) -> "Prose":
        """Gives the prose with each citation's figures in its place."""

        def figures(marker: re.Match[str]) -> str:
            if not (citation := self.citations.get(marker[0])):
                return marker[0]
            try:
                return cite(citation.text)
            except UserError as error:
                raise citation.error(error) from None

        def filled(text: str) -> str:
            return _MARKER.sub(figures, text).strip("\n")

        title, opening = filled(self.title), filled(self.opening)
        sections = tuple(Section(filled(x.heading), filled(x.text), x.place) for x in self.sections)
        return replace(self, title=title, opening=opening, sections=sections, citations={})

    def _heading_beside(self, place: Citation, headings: Collection[str]) -> str:
        wanted = " ".join(place.text.split()[1:]).strip("\"'\u201c\u201d")
        if found := next((heading for heading in headings if _same(heading, wanted)), None):
            return found
        raise place.error(unknown("section", wanted, headings))

    def placed(self, side: str, heading: str, headings: Collection[str]) -> Markup:
        """Gives the author's sections that go before or after one of the report's `headings`."""
        own = ((x, x.place) for x in self.sections if x.place and x.place.kind == side)
        return _as_markdown([x for x, place in own if self._heading_beside(place, headings) == heading])

    def under(self, heading: str) -> Markup:
        """Gives the author's text under a heading that the report has too, with a blank line on each side."""
        own = (x.text for x in self.sections if _same(x.heading, heading) and not x.place)
        return Markup("".join(f"\n{text}\n" for text in own if text))

    def others(self, headings: Collection[str]) -> Markup:
        """Gives the author's sections that name no place, and whose headings are none of these."""
        return _as_markdown([x for x in self.sections if not (x.place or any(_same(x.heading, y) for y in headings))])

    @property
    def html(self) -> Markup:
        """All but the title. HTML in it stays text."""
        return Markup(_MARKDOWN.render(f"{self.opening}\n{_as_markdown(self.sections)}"))


def prose_path(given: Path | None) -> Path:
    return given.expanduser() if given else paths.PROSE


def _with_markers(text: str, path: Path) -> tuple[str, dict[str, Citation]]:
    """Gives the text for readers, with a marker in the place of each citation. Braces in code stay as they are."""
    written, citations = dict[str, str](), dict[str, Citation]()

    def mark(braces: re.Match[str]) -> str:
        word = braces[1].split()[0].lower()
        if not difflib.get_close_matches(word, [*KINDS, *PLACES], cutoff=_MISSPELT):
            return braces[0]
        if len(written) == limits.CITATIONS.most:
            raise UserError(f"{path}: this is past the limit of {limits.CITATIONS}")
        marker, line = f"\ue000{len(written)}\ue001", text.count("\n", 0, braces.start()) + 1
        written[marker], citations[marker] = braces[0], Citation(" ".join(braces[1].split()), f"{path}, line {line}")
        return marker

    marked = publishable(_BRACES.sub(mark, text), path)
    words = (child for token in _MARKDOWN.parse(marked) for child in token.children or () if child.type == "text")
    in_prose = {marker for child in words for marker in _MARKER.findall(child.content)}
    citations = {marker: citation for marker, citation in citations.items() if marker in in_prose}
    for citation in (x for x in citations.values() if x.kind not in (*KINDS, *PLACES)):
        raise citation.error(unknown("citation", citation.kind, [*KINDS, *PLACES]))
    return _MARKER.sub(lambda x: x[0] if x[0] in citations else written.get(x[0], x[0]), marked), citations


def _section(heading: str, text: str, citations: Mapping[str, Citation]) -> Section:
    """Takes out of a section the line that says where it goes."""
    places = [x for x in _MARKER.findall(heading + text) if x in citations and citations[x].kind in PLACES]
    if not places:
        return Section(heading, text)
    if places[1:]:
        raise citations[places[1]].error("the section has a place already")
    return Section(
        heading.replace(places[0], "").strip(), text.replace(places[0], "").strip("\n"), citations[places[0]]
    )


def read_prose(given: Path | None) -> Prose:
    path = prose_path(given)
    if not (given or path.exists()):
        return Prose()
    if path.resolve() in (x.resolve() for x in (*paths.REPORT_FILES, *paths.LINKED_PAGES.values())):
        raise UserError(f"prose: samestep writes {path} itself; keep your text in another file, such as {paths.PROSE}")
    text, citations = _with_markers(read_text(path, limits.PROSE_BYTES).replace("\r\n", "\n").replace("\r", "\n"), path)
    lines, tokens = text.split("\n"), _MARKDOWN.parse(text)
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
    if place := _section(title, opening, citations).place:
        raise place.error("it places a section, so write it under a `##` heading")
    sections = (_section(name, own, citations) for (_, _, name), own in zip(headings, texts, strict=True))
    return Prose(title, opening, tuple(sections), citations)
