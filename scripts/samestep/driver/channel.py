"""A runner's process, and the exchange of JSON lines with it."""

import contextlib
import json
import os
import re
import selectors
import signal
import subprocess
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import psutil

from samestep.errors import CellError, Status
from samestep.processes import ProcessGroup

_LONGEST_LINE = 2**20
REFUSALS: dict[str, Status] = {"error": "failed", "unsupported": "unsupported", "unavailable": "unavailable"}


class BoundedLog:
    """Appends the first and the last part of what a runner prints to a file."""

    PART = 2**17

    def __init__(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        self._file = path.open("ab", buffering=0)
        self._seen = 0
        self._tail = b""

    def write(self, chunk: bytes) -> None:
        self._file.write(chunk[: max(0, self.PART - self._seen)])
        self._seen += len(chunk)
        self._tail = (self._tail + chunk)[-self.PART :]

    def last_lines(self) -> str:
        return "\n".join(self._tail.decode(errors="replace").splitlines()[-40:])

    def last_words(self) -> str:
        lines = [line.strip() for line in self.last_lines().splitlines() if line.strip()]
        causes = [line for line in lines if re.search(r"error|panicked|exception|fatal", line, re.IGNORECASE)]
        return (causes or lines or [""])[-1][:300]

    def close(self) -> None:
        if (beyond := self._seen - self.PART) > 0:
            cut = f"\n[{beyond - self.PART} bytes left out]\n".encode() if beyond > self.PART else b""
            self._file.write(cut + self._tail[-beyond:])
        self._file.close()


class Channel:
    """`timeout` bounds the time that the process spends on requests, so time spent suspended does not count."""

    def __init__(self, command: Sequence[str], env: Mapping[str, str], cwd: Path, log: Path, timeout: float) -> None:
        self._timeout, self._spent = timeout, 0.0
        self._pending, self._last_request_failed = b"", False
        self._children: set[psutil.Process] = set()
        pipe = subprocess.PIPE
        try:
            self._group = ProcessGroup(command, stdin=pipe, stdout=pipe, stderr=pipe, bufsize=0, env=env, cwd=cwd)
        except OSError as error:
            raise CellError("failed", f"cannot start {Path(command[0]).name}: {error.strerror}") from None
        self._child: Any = self._group.child
        self._log = BoundedLog(log)
        self._selector = selectors.DefaultSelector()
        for stream in (self._child.stdout, self._child.stderr):
            assert stream
            self._selector.register(stream, selectors.EVENT_READ)
        with contextlib.suppress(OSError):  # if memory runs out, the runner is the one to go
            Path(f"/proc/{self._child.pid}/oom_score_adj").write_text("1000")

    def ask(self, verb: str, **request: object) -> tuple[dict[str, Any], float]:
        """The reply, and the seconds that it took."""
        line = json.dumps({"verb": verb, **request}).encode() + b"\n"
        self._last_request_failed = True
        chatter, start = 0, time.perf_counter()
        with contextlib.suppress(BrokenPipeError):  # reading finds out how it died
            self._child.stdin.write(line)
        while True:
            text = self._read_line(verb, start + self._timeout - self._spent)
            seconds = time.perf_counter() - start
            if (reply := parse_reply(text)) is not None:
                break
            if verb != "setup":  # until then, a framework may print before the kit has taken the channel
                raise CellError("failed", f"its reply to {verb} is not a JSON object: {text[:80]!r}")
            self._log.write(text + b"\n")
            chatter += len(text) + 1
            if chatter > _LONGEST_LINE:
                raise CellError("failed", "it floods standard output instead of replying to setup")
        self._spent += seconds
        for key, status in REFUSALS.items():
            if key in reply:
                raise CellError(status, " ".join(str(reply[key]).split())[:400] or f"{key} in {verb}", str(reply[key]))
        self._last_request_failed = False
        return reply, seconds

    def _read_line(self, verb: str, deadline: float) -> bytes:
        while b"\n" not in self._pending:
            if len(self._pending) > _LONGEST_LINE:
                raise CellError("failed", f"its reply to {verb} is longer than {_LONGEST_LINE} bytes")
            if time.perf_counter() > deadline:
                raise CellError("timeout", f"no reply to {verb} within the round's {self._timeout:g} s; see `timeout`")
            # A child of the runner's can hold the pipes open after the runner has died.
            dead = self._child.poll() is not None
            if not self._drain(0 if dead else 0.5) and dead:
                raise CellError("failed", self._cause_of_death(verb), self._log.last_lines())
        line, _, self._pending = self._pending.partition(b"\n")
        return line

    def _drain(self, wait: float) -> bool:
        if not self._selector.get_map():
            time.sleep(min(wait, 0.01))
            return False
        events = self._selector.select(wait)
        for key, _ in events:
            if not (chunk := os.read(key.fd, 2**16)):
                self._selector.unregister(key.fileobj)
            elif key.fileobj is self._child.stdout:
                self._pending += chunk
            else:
                self._log.write(chunk)
        return bool(events)

    def _cause_of_death(self, verb: str) -> str:
        code = self._child.returncode
        how = f"it exited with code {code}" if code >= 0 else f"it was killed by {signal.Signals(-code).name}"
        hint = ", probably for want of memory," if code == -signal.SIGKILL else ""
        return f"{how}{hint} during {verb}" + (f": {words}" if (words := self._log.last_words()) else "")

    @property
    def is_alive(self) -> bool:
        """Whether it can still be asked: it has not ended, and its last request succeeded."""
        return not self._last_request_failed and self._child.poll() is None

    def suspend(self) -> None:
        self._group.signal(signal.SIGSTOP)

    def resume(self) -> None:
        self._group.signal(signal.SIGCONT)

    def family(self) -> list[psutil.Process]:
        """The process and its descendants. They are remembered, in case one leaves the group."""
        with contextlib.suppress(psutil.Error):
            process = psutil.Process(self._child.pid)
            children = process.children(recursive=True)
            self._children.update(children)
            return [process, *children]
        return []

    def finish(self) -> int:
        """Ends the process, and gives its `ru_maxrss`."""
        self._group.signal(signal.SIGKILL)
        _, self._child.returncode, usage = os.wait4(self._child.pid, 0)
        return usage.ru_maxrss

    def close(self) -> None:
        self.family()
        self._group.close()
        for child in self._children:
            with contextlib.suppress(psutil.Error):
                child.kill()
        self._selector.close()
        for stream in (self._child.stdin, self._child.stdout, self._child.stderr):
            stream.close()
        self._log.close()


def parse_reply(text: bytes) -> dict[str, Any] | None:
    try:
        reply = json.loads(text)
    except (ValueError, RecursionError):
        return None
    return reply if isinstance(reply, dict) else None
