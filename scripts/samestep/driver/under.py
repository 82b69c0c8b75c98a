"""Runs a runner under a profiler or a debugger. It reads its requests from a file, so the harness stays idle."""

import json
import os
import shlex
import shutil
import signal
import subprocess
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

from samestep import protocol
from samestep.driver import launch
from samestep.driver.channel import REFUSALS, parse_reply
from samestep.errors import CellError, UserError
from samestep.plan.cells import Cell
from samestep.prepare.builds import Installed

_OF_THE_TERMINAL = ("TERM", "COLORTERM", "DISPLAY", "WAYLAND_DISPLAY", "DEVELOPER_DIR")


def read_command(text: str) -> list[str]:
    """Splits a command into words as a shell would, though no shell runs it."""
    try:
        words = shlex.split(text)
    except ValueError as error:
        raise UserError(f"--under: {str(error).lower()}") from None
    if not words:
        raise UserError("--under needs a command, such as 'perf record -g --'")
    if not (program := shutil.which(words[0])):
        raise UserError(f"--under: there is no program {words[0]!r} here; install it, or give its path")
    return [program, *words[1:]]


def _with_own_input(tool: Sequence[str], requests: Path) -> list[str] | None:
    """Tells a tool that does not hand its standard input on where the runner's is. Gives None for any other tool."""
    name = Path(tool[0]).name.removeprefix("rust-")
    if name == "gdb":
        feed = requests.with_name("feed")
        feed.write_text(f'exec "$@" < {shlex.quote(str(requests))} > /dev/null\n')
        return [tool[0], "-iex", f"set exec-wrapper /bin/sh {shlex.quote(str(feed))}", *tool[1:]]
    if name == "lldb":
        return [tool[0], "-O", f"settings set target.input-path {json.dumps(str(requests))}", *tool[1:]]
    if "xctrace" in (name, *tool[1:2]) and "--launch" in tool:
        at = tool.index("--launch")
        return [*tool[:at], "--target-stdin", str(requests), *tool[at:]]
    return None


def _pass_on(lines: Iterable[bytes]) -> CellError | None:
    """Prints what a tool writes, without the runner's replies. Gives the first of those that is a refusal."""
    refusals = []
    for line in lines:
        if (reply := parse_reply(line)) is None:
            sys.stdout.buffer.write(line)
            sys.stdout.buffer.flush()
        else:
            refusals += [CellError(status, str(reply[key])) for key, status in REFUSALS.items() if key in reply]
    return refusals[0] if refusals else None


def run_under(
    tool: Sequence[str], cell: Cell, installed: Installed, home: Path, script: Iterable[protocol.Request], scratch: Path
) -> int:
    """Runs the tool in the caller's folder, where it leaves its files. Gives its exit status."""
    assert cell.program
    requests = scratch / "requests.jsonl"
    requests.write_text("".join(f"{request.model_dump_json()}\n" for request in script), encoding="utf-8")
    runner = [installed.expand(word) for word in cell.program.setup.command]
    env = {name: os.environ[name] for name in _OF_THE_TERMINAL if name in os.environ}
    env["PYTHONPERFSUPPORT"] = "1"  # so that perf can name Python's functions too
    env |= launch.environment(cell.program, installed, cell.device, cell.threads, home)
    interactive = _with_own_input(tool, requests)
    # The output goes to a file, since perf would send its data down a pipe.
    with requests.open("rb") as file, (scratch / "output").open("wb") as output, launch.only_cpus(cell.threads):
        stdin, stdout = (None, None) if interactive else (file, output)
        process = subprocess.Popen([*(interactive or tool), *runner], stdin=stdin, stdout=stdout, env=env)
    # Ctrl-C is for the tool: perf then writes its data, and a debugger stops at its prompt.
    handler = signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        status = process.wait()
    finally:
        signal.signal(signal.SIGINT, handler)
    with (scratch / "output").open("rb") as lines:
        if refusal := _pass_on(lines):
            raise refusal
    return status
