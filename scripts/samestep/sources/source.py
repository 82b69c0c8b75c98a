"""What names another version of a framework."""

from pathlib import Path

from samestep.schema import Frozen


class Revision(Frozen):
    """Where a release or a commit stands among the others of its framework."""

    lineage: str  # the repository's first commit; empty for releases
    place: tuple[int, ...]


class Source(Frozen):
    """Another version of a runner's framework than the locked one: a release, or a local checkout or wheel."""

    version: str = ""
    path: Path | None = None  # in the cache's copy
    digest: str = ""  # of the content at `path`, uncommitted edits included
    label: str  # for records: the version, or the commit
    revision: Revision | None = None
    copied: tuple[Path, Path] | None = None  # the top of the user's tree, and the copy of it that `path` lies in
