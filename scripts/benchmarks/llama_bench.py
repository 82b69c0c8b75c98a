"""The speed of `llama-cpp` under the harness, as a share of `llama-bench`'s on the same file, the two in alternation.

Usage: python scripts/benchmarks/llama_bench.py [KEY=VALUE...]; `rounds` is the number of alternations.
"""

import json
import subprocess
import tempfile
from pathlib import Path

from common import LOG, geometric_estimate, read_settings, runnable_cells, warm_up, with_command

from samestep.driver.session import open_session
from samestep.hardware.lock import hold_machine
from samestep.measure.lanes import RunnerLane
from samestep.plan.cells import Cell
from samestep.prepare.builds import install
from samestep.tasks.task import Task

# Starts the runner so that it also writes its GGUF file to the path in the first argument.
KEEPING_THE_FILE = """
import os, runpy, sys
kept, sys.argv = sys.argv[1], sys.argv[2:]
sys.path.insert(0, os.path.dirname(sys.argv[0]))
import conversion
write = conversion.write_gguf
conversion.write_gguf = lambda path, *rest: (write(path, *rest), os.path.exists(kept) or write(kept, *rest))
runpy.run_path(sys.argv[0], run_name="__main__")
"""


def shares(cell: Cell, task: Task, count: int, gguf: Path) -> list[float]:
    assert cell.program
    python, *script = cell.program.setup.command
    wrapped = with_command(cell.program, python, "-c", KEEPING_THE_FILE, str(gguf), *script)
    tool = Path(install(cell.program, LOG).places["env"], "bin", "llama-bench")
    steps = task.step_range[1]
    options = {"-m": gguf, "-t": cell.threads, "-p": 0, "-d": cell.problem.network.prompt, "-n": steps, "-r": 1}
    command = [str(tool), *(str(word) for option in options.items() for word in option), "-o", "json"]
    found = []
    with open_session(cell.model_copy(update={"program": wrapped}), task, LOG, 600) as session:
        runner = RunnerLane(session, task)
        warm_up(runner)
        for _ in range(count):
            with runner.turn():
                seconds = runner.work(steps)
            output = subprocess.run(command, capture_output=True, check=True).stdout
            found.append(steps / seconds / json.loads(output)[0]["avg_ts"])
    return found


def main() -> None:
    settings = read_settings("runners=llama-cpp", "models=HuggingFaceTB/SmolLM2-135M", "rounds=20")
    with hold_machine("a benchmark", alone=True), tempfile.TemporaryDirectory() as folder:
        for number, (cell, task) in enumerate(runnable_cells(settings)):
            gguf = Path(folder, f"{number}.gguf")
            share, low, high = geometric_estimate(shares(cell, task, settings.rounds or 4, gguf))
            print(f"{cell.label}: {share:.3f} ({low:.3f} to {high:.3f}) of llama-bench's speed", flush=True)


if __name__ == "__main__":
    main()
