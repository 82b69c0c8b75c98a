"""`samestep profile --under`: checks a runner, and then has it work steadily under another tool."""

import math
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from samestep import paths, protocol
from samestep.analyse.samples import clocked_speed
from samestep.driver.homes import own_home
from samestep.driver.session import setup_request
from samestep.driver.under import run_under
from samestep.hardware.lock import hold_machine
from samestep.measure.bench import Bench
from samestep.measure.requests import Entrant, Rules
from samestep.plan.cells import Cell
from samestep.plan.settings import Settings
from samestep.prepare.builds import install
from samestep.prepare.data import write_raw
from samestep.questions.fixed import FixedRounds
from samestep.questions.loop import answer
from samestep.reference import inputs
from samestep.store.entries import make_entry
from samestep.store.log import Log
from samestep.store.privacy import public_name
from samestep.tasks import make_task
from samestep.workflow.comparison import build_side, select_side

_LOG = paths.LOGS / "profile.log"
_STEPS_IF_UNTIMED = 20


def _steps_in(seconds: float, cell: Cell, settings: Settings) -> int:
    """Checks and times the runner. One that fails is run all the same, since that is what a debugger is for."""
    entrant, log = Entrant(cell, make_entry(cell, "", None, series="under"), _LOG), Log()
    rules = Rules(f"checking {public_name(cell.name)}", settings.timeout, timed=False)
    answer(FixedRounds([entrant], 1), Bench(rules), log)
    entry = log.trouble(entrant.entry) or log.so_far(entrant.entry)
    if entry.status == "ok":
        return math.ceil(seconds * clocked_speed(entry) / cell.problem.batch)
    print(f"samestep: running it anyway, though its check says {entry.status}: {entry.reason}", file=sys.stderr)
    return _STEPS_IF_UNTIMED


def _script(cell: Cell, steps: int, scratch: Path) -> Iterator[protocol.Request]:
    """Yields the requests for so many steps. Like a timed process, a training starts again after each epoch."""
    task = make_task(cell.problem, _LOG)
    batches = inputs.batches(cell.problem, task.data.count, 1)[: min(steps, task.step_range[1])]
    write_raw(weights := scratch / "weights.f32", inputs.pack(task.weights()))
    write_raw(indices := scratch / "batches.i32", batches)
    yield setup_request(cell, task.handed_over(scratch))
    for number in range(math.ceil(steps / len(batches))):
        if not number or cell.problem.network.trains:
            yield protocol.Weights(verb="load", path=str(weights))
        yield from task.requests(str(indices), *batches.shape)


def loop_under(tool: Sequence[str], name: str, settings: Settings, seconds: float) -> int:
    """Gives the tool's exit status."""
    cell, _ = select_side(name, settings)
    assert cell.program
    program = cell.program.model_copy(update={"debug": True})
    cell = cell.model_copy(update={"program": program})
    _LOG.unlink(missing_ok=True)
    build_side(name, cell, _LOG)
    steps, installed = _steps_in(seconds, cell, settings), install(program, _LOG)
    print(f"Running {steps:,} steps of {cell.label} under {Path(tool[0]).name}", file=sys.stderr, flush=True)
    with (
        hold_machine(f"profiling {public_name(name)}", alone=True),
        own_home(cell.recipe, empty=False) as home,
        tempfile.TemporaryDirectory(prefix="samestep-") as scratch,
    ):
        return run_under(tool, cell, installed, home, _script(cell, steps, Path(scratch)), Path(scratch))
