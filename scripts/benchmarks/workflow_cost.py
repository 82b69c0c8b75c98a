"""The workflow's own cost: planning, merging and rendering, at one number of cells and at ten times that.

Usage: python scripts/benchmarks/workflow_cost.py [CELLS]
One real round of the NumPy runner stands in for the rounds of many runners that differ only in name.
"""

import contextlib
import json
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from common import LOG, runnable_cells

from samestep import paths
from samestep.measure.round import measure_round
from samestep.plan.selection import find_machine, select_cells
from samestep.plan.settings import load_settings
from samestep.render.report import write_report
from samestep.store.rounds import Round
from samestep.workflow.results import tabulate
from samestep.workflow.run import Run, make_plan, shelf_of


def stage_times(count: int, real: Round) -> dict[str, float]:
    command = ["{python}", str(paths.RUNNERS / "numpy" / "runner.py")]
    manifest = {"environment": "numpy", "command": command, "variants": [f"copy-{n}" for n in range(count)]}
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder), open("log", "w") as log:
        Path("copies").mkdir()
        Path("copies/runner.yaml").write_text(json.dumps(manifest))
        start = time.perf_counter()
        settings = load_settings({"runner_dirs": "copies", "runners": "copy-*", "models": "mlp"})
        machine = find_machine(settings)
        cells = select_cells(settings, machine)
        run = Run.create(make_plan(settings, machine, cells), cells)
        times = {"planning": time.perf_counter() - start}
        for index, number in run.plan.rounds:
            if shelf := shelf_of(cells[index], machine):
                shelf.add(real.model_copy(update={"number": number}))
        stages: dict[str, Callable[[], object]] = {"merging": lambda: tabulate(run), "rendering": write_report}
        for stage, work in stages.items():
            start = time.perf_counter()
            with contextlib.redirect_stderr(log):
                work()
            times[stage] = time.perf_counter() - start
    return times


def main() -> None:
    count = int(sys.argv[1]) if sys.argv[1:] else 30
    cell, expected = next(runnable_cells(load_settings({"runners": "numpy", "models": "mlp"})))
    real = measure_round(cell, expected, 0, LOG, 600)
    stage_times(2, real)  # pays for imports and first calls
    few, many = stage_times(count, real), stage_times(10 * count, real)
    for stage in few:
        print(f"{stage}: {few[stage]:.2f} s for {count} cells; ten times as many take {many[stage] / few[stage]:.1f}x")


if __name__ == "__main__":
    main()
