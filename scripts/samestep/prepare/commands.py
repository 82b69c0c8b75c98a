"""Runs installers and compilers, and says in one line why one broke."""

import contextlib
import os
import re
import shlex
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import IO

from samestep import paths
from samestep.credentials import redact
from samestep.disks import full_disk_advice
from samestep.errors import CellError, printable
from samestep.processes import ProcessGroup

PROGRESS_S = 20
_TAIL_BYTES = 4096
_NO_SOURCE = re.compile(
    r"dns error|failed to lookup address|could ?n.t resolve host|name or service not known|connection refused"
    r"|network is unreachable|error sending request|failed to connect to|temporary failure in name resolution",
    re.IGNORECASE,
)
_CERTIFICATE = re.compile(
    r"invalid peer certificate|unknownissuer|certificate[ _]verify[ _]failed|ssl (peer )?certificate"
    r"|self.signed certificate|unable to get local issuer",
    re.IGNORECASE,
)
_NO_LOGIN = re.compile(
    r"\b40[17] (unauthorized|proxy auth)|got 40[17]\b|no token found|token rejected|authenticated registries require",
    re.IGNORECASE,
)


def trouble(doing: str, output: str, known: Mapping[str, str] | None = None) -> CellError:
    """`unavailable` if a package source could not be reached or the manifest knows the symptom; else `failed`."""
    for symptom, reason in (known or {}).items():
        if symptom in output:
            return CellError("unavailable", reason)
    if "no space left on device" in output.lower():
        return CellError("failed", f"{doing}: No space left on device: {full_disk_advice()}")
    if _CERTIFICATE.search(output):
        fix = "set SSL_CERT_FILE and CARGO_HTTP_CAINFO to a bundle that has its root"
        return CellError("unavailable", f"{doing}: a package source's or proxy's certificate is not trusted; {fix}")
    if _NO_LOGIN.search(output):
        fix = "put it in ~/.netrc, or for Cargo in CARGO_REGISTRIES_NAME_TOKEN"
        return CellError("unavailable", f"{doing}: a package source or proxy wants a valid login; {fix}")
    if found := _NO_SOURCE.search(output):
        return CellError("unavailable", f"{doing}: a package source cannot be reached ({found.group().lower()})")
    lines = [line.strip() for line in output.splitlines() if line.strip()] or ["it printed nothing"]
    first = next((index for index, line in enumerate(lines) if re.search(r"\berror\b", line, re.IGNORECASE)), -2)
    return CellError("failed", f"{doing}: {redact(' '.join(lines[first:][:3]))[:400]}")


def _wait_aloud(child: subprocess.Popen[bytes], doing: str, output: IO[bytes]) -> int:
    """Waits for a command, and prints its latest line now and then."""
    start = time.monotonic()
    while True:
        with contextlib.suppress(subprocess.TimeoutExpired):
            return child.wait(PROGRESS_S)
        size = os.fstat(output.fileno()).st_size
        tail = os.pread(output.fileno(), _TAIL_BYTES, max(0, size - _TAIL_BYTES)).decode(errors="replace")
        whole_lines = tail.splitlines()[size > _TAIL_BYTES :]  # a secret that was cut in two could not be blotted out
        latest = next((line.strip() for line in reversed(whole_lines) if line.strip()), "")
        news = f": {printable(redact(latest.replace(str(paths.cache()), '…')))[:120]}" if latest else ""
        print(f"Still {doing} after {time.monotonic() - start:.0f} s{news}", file=sys.stderr, flush=True)


def run_logged(
    doing: str,
    command: Sequence[str],
    log: Path,
    *,
    env: Mapping[str, str] | None = None,
    cwd: Path | None = None,
    known: Mapping[str, str] | None = None,
) -> None:
    log.parent.mkdir(parents=True, exist_ok=True)
    # The output passes through an unnamed file, so that no interruption leaves a secret in the log.
    with log.open("a", encoding="utf-8") as file, tempfile.TemporaryFile(dir=log.parent) as raw:
        print(redact(f"$ {shlex.join(command)}"), file=file, flush=True)
        try:
            group = ProcessGroup(command, stdin=subprocess.DEVNULL, stdout=raw, stderr=raw, env=env, cwd=cwd)
        except OSError as error:
            raise CellError("failed", f"{doing}: cannot start {Path(command[0]).name}: {error.strerror}") from None
        with contextlib.closing(group):
            code = _wait_aloud(group.child, doing, raw)
        raw.seek(0)
        file.write(output := redact(raw.read().decode(errors="replace")))
    if code:
        raise trouble(doing, output, known)
