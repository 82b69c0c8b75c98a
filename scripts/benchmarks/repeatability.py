"""Does a second, independent run confirm the first one's rankings?

Usage: python scripts/benchmarks/repeatability.py FIRST SECOND [KEY=VALUE...]
Each is a folder in which the matrix is run unless it is measured there already.
"""

import contextlib
import itertools
import statistics
import subprocess
import sys
from pathlib import Path

from samestep.analyse.rows import Row, make_rows
from samestep.workflow.state import read_chosen


def run_matrix(folder: Path, settings: list[str]) -> list[Row]:
    folder.mkdir(parents=True, exist_ok=True)
    command = [sys.executable, "-m", "samestep", "run", "--cores", "4", "results/matrix.csv", "--config", *settings]
    subprocess.run(command, cwd=folder, check=True)
    with contextlib.chdir(folder):
        return make_rows(read_chosen(""))


def read_run(path: Path, settings: list[str]) -> dict[object, Row]:
    rows = run_matrix(path, settings)
    return {row.entry.identity: row for row in rows if row.speed and row.speed.low and not row.entry.study}


def main() -> None:
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    first, second = (read_run(Path(path), sys.argv[3:]) for path in sys.argv[1:3])
    if not (both := [key for key in first if key in second]):
        sys.exit("The runs share no row with an interval. They need the same host label and settings, and two rounds.")
    rivals = ((a, b) for a, b in itertools.permutations(both, 2) if first[a].contest == first[b].contest)
    claims = [(a, b) for a, b in rivals if first[a].beats(first[b])]
    confirmed = sum(second[a].beats(second[b]) for a, b in claims)
    same_way = sum((second[a].over(second[b]) or 0) > 1 for a, b in claims)
    reversals = [(first[a].runner, first[b].runner) for a, b in claims if second[b].beats(second[a])]
    print(f"{len(both)} rows. Of {len(claims)} wins in the first run, the second repeats {confirmed}.")
    print(f"It has {same_way} in the same order, and reverses {len(reversals)}: {reversals}")
    for name, rows in (("first", first), ("second", second)):
        for figure in ("speed", "as_clocked"):
            widths = [getattr(rows[key], figure).half_width for key in both]
            print(f"Median half-width of {figure} in the {name} run: {statistics.median(widths):.1%}")


if __name__ == "__main__":
    main()
