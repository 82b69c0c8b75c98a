"""The workflow's own cost: a run with nothing to do, and adding one round with no history and with a long one.

Usage: python scripts/benchmarks/workflow_cost.py [OTHER_SAMESTEP]
OTHER_SAMESTEP is the `samestep` command of another installation, whose run with nothing to do is timed in turn.
Give both the same plug-ins: Snakemake takes a third of a second to import the one for Slurm.
"""

import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from copied_records import write_copies

from samestep import paths

CELLS = 10
OURS = (sys.executable, "-m", "samestep")


def seconds_of_run(command: tuple[str, ...], folder: Path, *settings: str) -> float:
    folder.mkdir(exist_ok=True)
    words = ["run", "--cores", "4", "results/matrix.csv", "--config", "models=mlp", "epochs=0", *settings]
    start = time.perf_counter()
    subprocess.run([*command, *words], cwd=folder, check=True, capture_output=True)
    return time.perf_counter() - start


def repeated_run(scratch: Path, commands: list[tuple[str, ...]]) -> None:
    script = str(paths.RUNNERS / "numpy" / "runner.py")
    manifest = {
        "environment": "numpy",
        "command": ["{python}", script],
        "variants": [f"copy-{n}" for n in range(CELLS)],
    }
    (scratch / "copies").mkdir()
    (scratch / "copies" / "runner.yaml").write_text(json.dumps(manifest))
    settings = (f"runner_dirs={scratch / 'copies'}", "runners=copy-*", "rounds=1")
    turns = [[seconds_of_run(x, scratch / str(at), *settings) for at, x in enumerate(commands)] for _ in range(10)]
    ours, *others = (statistics.median(times[1:]) for times in zip(*turns, strict=True))
    against = "".join(f", {ours / other:.2f} times the other installation's" for other in others)
    print(f"A repeated run of {CELLS} cells takes {ours:.2f} s{against}.", flush=True)


def one_more_round(scratch: Path) -> None:
    write_copies(scratch / "long" / paths.RECORDS)
    turns = [
        [
            seconds_of_run(OURS, scratch / x, "runners=numpy", f"rounds={count}", "busy_repeats=0")
            for x in ("none", "long")
        ]
        for count in range(1, 7)
    ]
    without, with_history = (statistics.median(times[1:]) for times in zip(*turns, strict=True))
    print(f"Adding a round takes {without:.1f} s, and {with_history / without:.2f} times that after a long history.")
    print(
        f"The run that first meets that history, and indexes it, takes {turns[0][1] / turns[0][0]:.2f} times as long."
    )


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        repeated_run(Path(scratch), [OURS, *((other,) for other in sys.argv[1:])])
        one_more_round(Path(scratch))


if __name__ == "__main__":
    main()
