"""The wheel of a Python framework's checkout, built once for each content."""

import tempfile
import zipfile
from collections.abc import Callable
from email.parser import BytesHeaderParser
from pathlib import Path
from typing import NamedTuple

from packaging.utils import canonicalize_name

from samestep.errors import CellError
from samestep.files import digest
from samestep.plan.environments import Environment
from samestep.prepare import cache, wheels
from samestep.sources import copies


class Wheel(NamedTuple):
    path: Path
    name: str
    requirements: list[str]
    content: str  # a digest of its version and its files, without the description, which is often the README

    @property
    def is_pure(self) -> bool:
        """Whether it has no native code, which might look for libraries beside itself."""
        return self.path.name.endswith("-none-any.whl")


def _read(path: Path) -> Wheel:
    try:
        with zipfile.ZipFile(path) as archive:
            (about,) = (name for name in archive.namelist() if name.partition("/")[2] == "METADATA")
            metadata = BytesHeaderParser().parsebytes(archive.read(about))
            described = (about, about.replace("METADATA", "RECORD"))
            files = sorted((x.filename, x.file_size, x.CRC) for x in archive.infolist() if x.filename not in described)
    except (zipfile.BadZipFile, ValueError):
        raise CellError("failed", f"sources: {path.name} is neither a wheel nor a source distribution") from None
    requirements = sorted(map(str, metadata.get_all("Requires-Dist", [])))
    return Wheel(path, canonicalize_name(metadata["Name"]), requirements, digest(metadata["Version"], files))


def wheel_of(environment: Environment, python: Callable[[], Path], log: Path) -> Wheel:
    """Gives the wheel of an environment's local source. `python` gives the interpreter to build it with."""
    source = environment.local
    assert source and source.path
    path = source.path
    if path.suffix == ".whl":
        return _read(path)

    def fill(folder: Path) -> None:
        # A fresh copy, so that no earlier build's output gets in.
        with tempfile.TemporaryDirectory(prefix=".", dir=copies.store(), ignore_cleanup_errors=True) as scratch:
            project = path
            if source.copied:
                top, copy = source.copied
                copies.synchronise(copy, workplace := Path(scratch, top.name))
                project = workplace / path.relative_to(copy)
            arguments = ["build", "--wheel", "--python", str(python()), "--out-dir", str(folder), "--", str(project)]
            wheels.uv("building the wheel", arguments, log, environment.build_variables)

    folder = cache.ensure(cache.entry("builds", f"wheel-{environment.name}-{environment.key}"), fill)
    return _read(next(folder.glob("*.whl")))
