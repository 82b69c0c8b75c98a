"""What `samestep doctor --bundle` writes: the facts that a bug report needs, and nothing about the user."""

import importlib.metadata
import os
import platform
import re
from collections import deque
from collections.abc import Iterable, Iterator
from pathlib import Path

from samestep import paths
from samestep.credentials import redact
from samestep.errors import UserError
from samestep.files import tree_digest, write_atomically
from samestep.hardware import nvidia
from samestep.hardware.host import output_of
from samestep.network.built_in import BUILT_IN
from samestep.plan.manifests import find_runners
from samestep.plan.programs import DEVICE_SELECTORS, HANDICAPS, passed_variables
from samestep.store.privacy import scrub
from samestep.terms import DEVICES

_PACKAGES = ("samestep", "snakemake", "uv", "py-rattler", "numpy")
_TOOLS = ("cc", "cargo", "julia", "cmake")
_SETTINGS = ("SAMESTEP_*", "UV_*", "CARGO_*", "SSL_CERT_*", "*_PROXY", "*_proxy", *DEVICE_SELECTORS, *HANDICAPS)
_IDENTIFYING = re.compile(
    r"\w+://\S+|\S+@\S+|\b(GPU|MIG)-[0-9a-f][\w/-]*|\b\d{1,3}(\.\d{1,3}){3}\b|(?<=/Users/)[^/]+|(?<=/home/)[^/]+"
    r"|\b[\w.-]+\.(com|net|org|io|dev|edu|gov|local|lan|internal|corp|example|invalid)\b"
)
_TROUBLE = re.compile(r"error|fail|panic|fatal|traceback|exception", re.IGNORECASE)
_LOGS, _LINES, _WIDTH = 20, 40, 400


def public(text: str) -> str:
    """A line as records would hold it, and also without addresses and serial numbers."""
    return scrub(_IDENTIFYING.sub("…", redact(text)))


def _versions() -> Iterator[str]:
    wsl = " under WSL" if nvidia.WSL_LIBRARIES.is_dir() else ""
    kernel = re.match(r"\d*(\.\d+)?", platform.release())
    yield f"{platform.system()} {kernel and kernel[0]}{wsl}, {' '.join(platform.libc_ver())}"
    yield f"Python {platform.python_version()}"
    yield from (f"{x.name} {x.version}" for name in _PACKAGES for x in importlib.metadata.distributions(name=name))
    yield f"harness {tree_digest(paths.PACKAGE)}, runners {tree_digest(paths.RUNNERS)}"
    for tool in _TOOLS:
        yield public(f"{tool}: " + (output_of(tool, "--version").partition("\n")[0] or "none"))


def _words(text: str) -> set[str]:
    return set(re.split(r"[-_./]", text))


def _own_logs() -> list[Path]:
    """The logs that are named after packaged runners and models alone, newest first."""
    runners = find_runners().values()
    names = [*(x.name for x in runners), *(x.folder.name for x in runners), *os.listdir(paths.ENVIRONMENTS)]
    known = _words("-".join([*names, *BUILT_IN, *DEVICES, "build-check-lock-log-matrix-report"]))
    logs = (
        path
        for path in paths.LOGS.rglob("*.log")
        if all(re.fullmatch(r"\d+|[0-9a-f]{8,}", x) for x in _words(path.relative_to(paths.LOGS).as_posix()) - known)
    )
    return sorted(filter(Path.is_file, logs), key=lambda path: path.stat().st_mtime, reverse=True)


def _troubled_logs() -> Iterator[tuple[str, list[str]]]:
    for path in _own_logs():
        with path.open(encoding="utf-8", errors="replace") as file:
            tail = deque(file, _LINES)
        if any(map(_TROUBLE.search, tail)):
            yield f"the end of {path.relative_to(paths.LOGS)}", [public(line[: 10 * _WIDTH])[:_WIDTH] for line in tail]


def write_bundle(path: Path, findings: Iterable[str]) -> None:
    if path.is_dir():
        raise UserError(f"--bundle needs the name of a file, and {path} is a folder")
    sections = [
        ("samestep doctor", list(findings)),
        ("versions", list(_versions())),
        ("variables that are set, without their values", [public(name) for name in passed_variables(_SETTINGS)]),
        *list(_troubled_logs())[:_LOGS],
    ]
    write_atomically(path, "\n".join("\n".join([f"== {title}", *lines, ""]) for title, lines in sections))
