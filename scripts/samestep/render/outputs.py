"""Writes the report's files, and never over one of the user's own."""

import sys
from collections.abc import Iterable, Mapping
from pathlib import Path

from samestep import paths
from samestep.files import write_atomically
from samestep.hardware.host import slug

# These tell our files from any that the user keeps in their place. The first release's page had only its title.
MARK = f"<!-- Written by `samestep report` from the records. Edits here are lost: keep yours in {paths.PROSE}. -->\n"
_FIGURE_MARK = "<!-- Drawn by `samestep report`. -->\n"
_OURS = (_FIGURE_MARK.strip(), MARK.partition(" from ")[0], "<title>Frameworks and backends</title>\n<style>\n  :root")


def _is_ours(path: Path) -> bool:
    content = path.read_text("utf-8", "replace")
    return not content.strip() or any(mark in content for mark in _OURS)


def destination(path: Path) -> Path:
    """Where a generated file goes: beside its place, if the user's own is there."""
    return path.with_suffix(f".generated{path.suffix}") if path.exists() and not _is_ours(path) else path


def write(path: Path, content: str) -> Path:
    if (place := destination(path)) != path:
        print(
            f"Warning: {path} was not written by samestep, so it is kept, and the new one is {place}. "
            "Move yours away to let samestep write there.",
            file=sys.stderr,
        )
    write_atomically(place, content)
    return place


def write_figures(figures: Mapping[str, str], hosts: Iterable[str]) -> None:
    """Writes these, and removes those of hosts that have no record any more.

    A figure that the report has merely stopped showing stays, since a README or another page may link it.
    """
    paths.FIGURES.mkdir(parents=True, exist_ok=True)
    written = [write(paths.FIGURES / name, svg + _FIGURE_MARK) for name, svg in figures.items()]
    prefixes = tuple(map(slug, hosts))
    for path in set(paths.FIGURES.glob("*.svg")) - set(written):
        if not path.name.startswith(prefixes) and _FIGURE_MARK.strip().encode() in path.read_bytes():
            path.unlink()
