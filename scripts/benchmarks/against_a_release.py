"""How long does this checkout take to reach the width that an earlier release reaches, and do their speeds agree?

Usage: python scripts/benchmarks/against_a_release.py SAMESTEP FOLDER [ROUNDS]
SAMESTEP is the earlier release's command, which takes ROUNDS rounds of six unlike runners. This one takes a third of
that time. It runs between the two halves of the earlier release's rounds, so that both see the same machine.
"""

import csv
import statistics
import subprocess
import sys
import time
from pathlib import Path

SETTINGS = ("models=mlp", "runners=numpy,torch,jax,tensorflow,rlx,ort", "epochs=0")
SHARE = 1 / 3


def seconds_of_run(command: list[str], folder: Path, *settings: str) -> float:
    folder.mkdir(parents=True, exist_ok=True)
    words = [*command, "run", "--cores", "4", "results/matrix.csv", "--config", *SETTINGS, *settings]
    start = time.monotonic()
    subprocess.run(words, cwd=folder, check=True, capture_output=True)
    return time.monotonic() - start


def speeds(folder: Path) -> dict[str, list[float]]:
    with (folder / "results" / "matrix.csv").open(newline="") as file:
        return {
            row["runner"]: [float(row[x]) for x in ("speed", "speed_low", "speed_high")] for row in csv.DictReader(file)
        }


def median_half_width(rows: dict[str, list[float]]) -> float:
    return statistics.median((high - low) / 2 / speed for speed, low, high in rows.values())


def main(release: str, folder: Path, rounds: int) -> None:
    ours = [sys.executable, "-m", "samestep"]
    earlier_s = seconds_of_run([release], folder / "earlier", f"rounds={rounds // 2}")
    checks_s = seconds_of_run(ours, folder / "checks", "budget=0")
    own_s = seconds_of_run(ours, folder / "own", f"budget={max(0, 2 * SHARE * earlier_s - checks_s):.0f}")
    earlier_s += seconds_of_run([release], folder / "earlier", f"rounds={rounds}")
    earlier, own = speeds(folder / "earlier"), speeds(folder / "own")
    for runner, (speed, low, high) in own.items():
        other, other_low, other_high = earlier[runner]
        agree = "overlap" if low < other_high and other_low < high else "do NOT overlap"
        print(f"{runner}: {speed / other:.3f} times the earlier speed; the intervals {agree}")
    widths = median_half_width(earlier), median_half_width(own)
    print(f"Earlier: {widths[0]:.1%} in {earlier_s:.0f} s. This one: {widths[1]:.1%} in {own_s:.0f} s.")
    # A half-width falls with the square root of the time.
    print(f"The same width takes {own_s / earlier_s * (widths[1] / widths[0]) ** 2:.2f} of the time.")


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    main(sys.argv[1], Path(sys.argv[2]), int(sys.argv[3]) if sys.argv[3:] else 32)
