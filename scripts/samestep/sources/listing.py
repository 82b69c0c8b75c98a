"""Lists the files that make up a checkout as it stands: no ignored files, and nothing that tools have left behind."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from samestep import paths
from samestep.errors import UserError
from samestep.sources.exporting import GITLINK
from samestep.sources.git import Repository

_LEFT_ANYWHERE = (".git", "__pycache__", ".snakemake", ".DS_Store")
_LEFT_BY_BUILDS = ("build", "dist", "target")
_BUILD_FILES = ("pyproject.toml", "setup.py", "Cargo.toml")
_MARKS_OF_TOOLS = ("pyvenv.cfg", "CACHEDIR.TAG", "conda-meta")
_WRITTEN_BY_SAMESTEP = (
    *(paths.RECORDS, paths.LOGS, paths.COMPARISONS, paths.RESULTS / "studies", paths.RESULTS / "matrix.csv"),
    *(paths.PUBLISHED_RECORDS, paths.PUBLISHED_COMPARISONS, paths.FIGURES),
    *(*paths.REPORT_FILES, *paths.LINKED_PAGES.values()),
)


@dataclass
class Listing:
    files: list[Path] = field(default_factory=list)  # links among them
    unfilled: list[tuple[Repository, str, str]] = field(default_factory=list)  # submodules: parent, path and commit


class Lister:
    def __init__(self) -> None:
        self._own_outputs = {*(path.absolute() for path in _WRITTEN_BY_SAMESTEP), paths.cache()}
        self._left_behind: dict[Path, bool] = {}
        self.found = Listing()

    def _is_left_behind(self, path: Path) -> bool:
        """Whether a file or folder that git does not track is a tool's, and no source."""
        if path not in self._left_behind:
            built = path.name in _LEFT_BY_BUILDS and any((path.parent / name).exists() for name in _BUILD_FILES)
            marked = any(os.path.exists(path / name) for name in _MARKS_OF_TOOLS)
            named = path.name in _LEFT_ANYWHERE or path.name.endswith(".egg-info")
            self._left_behind[path] = built or marked or named
        return self._left_behind[path]

    def _is_own_output(self, path: Path) -> bool:
        return not self._own_outputs.isdisjoint((path, *path.parents))

    def add_folder(self, folder: Path) -> None:
        """Adds a folder that git knows nothing of."""
        for path in sorted(folder.iterdir()):
            if self._is_own_output(path) or self._is_left_behind(path):
                continue
            if path.is_symlink() or path.is_file():
                self.found.files.append(path)
            elif (path / ".git").exists():
                self.add_repository(Repository(path))
            elif path.is_dir():
                self.add_folder(path)

    def _tracked(self, repository: Repository) -> Iterator[Path]:
        for line in filter(None, repository.read("ls-files", "-t", "--stage", "-z").split("\0")):
            facts, _, name = line.partition("\t")
            (tag, mode, target, _), path = facts.split(), repository.top / name
            if mode == GITLINK and (path / ".git").exists():
                self.add_repository(Repository(path))
            elif mode == GITLINK:
                self.found.unfilled.append((repository, name, target))
            elif path.is_symlink() or path.is_file():
                yield path
            elif tag == "S":
                raise UserError(
                    f"{repository.top.name} is a sparse checkout, and lacks {name}; "
                    "name a revision, as in PATH#HEAD, or run `git sparse-checkout disable`"
                )

    def add_repository(self, repository: Repository) -> None:
        tracked = list(dict.fromkeys(self._tracked(repository)))  # a conflict lists a file several times
        self.found.files += [path for path in tracked if not self._is_own_output(path)]
        with_sources = {repository.top, *repository.top.parents, *(folder for x in tracked for folder in x.parents)}
        for name in filter(None, repository.read("ls-files", "--others", "--exclude-standard", "-z").split("\0")):
            path = repository.top / name
            untracked = (part for part in (path, *path.parents) if part not in with_sources)
            if self._is_own_output(path) or any(map(self._is_left_behind, untracked)):
                continue
            if name.endswith("/"):  # a repository inside this one
                self.add_repository(Repository(path))
            else:
                self.found.files.append(path)
