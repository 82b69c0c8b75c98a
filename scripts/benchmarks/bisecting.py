"""How often `samestep history` and `samestep bisect` find planted commits, and how long they take.

Each trial makes a repository of 30 commits. One slows its runner by 10%, one does not build, and a later one breaks a
gradient. The trial's number seeds their places.

Usage: python scripts/benchmarks/bisecting.py [TRIALS] [KEY=VALUE...]
"""

import json
import random
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from samestep import paths

COMMITS = 30
RUNNER = "mine@repo"


class Planted(NamedTuple):
    """Positions among the commits."""

    slower: int
    unbuilt: int
    wrong: int

    @classmethod
    def drawn(cls, seed: int) -> "Planted":
        """A commit that does not build never comes right before a culprit, since then only a range is right."""
        draw = random.Random(seed)
        while True:
            slower, unbuilt, wrong = (draw.randrange(1, COMMITS) for _ in range(3))
            if max(slower, unbuilt + 1) < wrong and slower not in (unbuilt, unbuilt + 1):
                return cls(slower, unbuilt, wrong)


def _git(folder: Path, *words: str) -> str:
    settings = ["-c", "user.name=benchmark", "-c", "user.email=benchmark@invalid", "-c", "commit.gpgsign=false"]
    return subprocess.check_output(["git", *settings, *words], cwd=folder, text=True)


def make_repository(folder: Path, planted: Planted) -> list[str]:
    """Commits a copy of the NumPy runner, under the script that slows it. Gives the commits, oldest first."""
    shutil.copytree(paths.RUNNERS / "numpy", folder / "framework", ignore=shutil.ignore_patterns("*.yaml", "__*__"))
    shutil.copy(Path(__file__).with_name("slowed_numpy.py"), folder)
    _git(folder, "init", "--quiet")
    for at in range(COMMITS):
        manifest = {
            "environment": "numpy",
            "command": ["{python}", "{dir}/slowed_numpy.py", "{dir}/framework"],
            "variants": {"mine": {"options": {"percent": 10 if at >= planted.slower else 0}}},
            "build": {"command": ["false"]} if at == planted.unbuilt else None,
        }
        (folder / "runner.yaml").write_text(json.dumps(manifest))
        (folder / "version.txt").write_text(f"{at}\n")
        if at == planted.wrong:
            with (folder / "framework" / "layers.py").open("a") as layers:
                layers.write("\nRelu.backward = lambda self, d: d\n")
        _git(folder, "add", ".")
        _git(folder, "commit", "--quiet", "--message", f"Commit {at}")
    return _git(folder, "rev-list", "--reverse", "HEAD").split()


class Trial:
    """Each method runs one command, and gives what it named and what it should have."""

    def __init__(self, folder: Path, seed: int, settings: list[str]) -> None:
        self.planted = Planted.drawn(seed)
        self._folder, self._settings = folder, ["runner_dirs=repo", "threads=1", *settings]
        self._commits = make_repository(folder / "repo", self.planted)

    def _samestep(self, *words: str) -> str:
        command = [sys.executable, "-m", "samestep", *words, "--config", *self._settings]
        done = subprocess.run(command, cwd=self._folder, capture_output=True, text=True, check=False)
        if done.returncode:
            print(done.stderr.strip().rpartition("\n")[2], file=sys.stderr)
        return done.stdout

    def history(self) -> tuple[object, object]:
        lines = self._samestep("history", RUNNER, f"{self._commits[0]}..HEAD").splitlines()[1:]
        marks = {
            at: line.split()[-1] for at, line in enumerate(lines) if line.endswith(("slower", "faster", "first wrong"))
        }
        if marks != (due := {self.planted.slower: "slower", self.planted.wrong: "wrong"}):
            print(*lines, sep="\n", file=sys.stderr)
        return marks, due

    def _bisect(self, bad: int) -> list[int]:
        found = json.loads(self._samestep("bisect", RUNNER, self._commits[0], self._commits[bad], "--json") or "{}")
        return list(map(self._commits.index, found.get("candidates", ())))

    def bisect_for_speed(self) -> tuple[object, object]:
        return self._bisect(self.planted.wrong - 1), [self.planted.slower]

    def bisect_for_the_result(self) -> tuple[object, object]:
        return self._bisect(COMMITS - 1), [self.planted.wrong]


def main(trials: int, settings: list[str]) -> None:
    commands: list[Callable[[Trial], tuple[object, object]]]
    commands = [Trial.history, Trial.bisect_for_speed, Trial.bisect_for_the_result]
    results: dict[str, list[tuple[bool, float]]] = {x.__name__.replace("_", " "): [] for x in commands}
    for seed in range(trials):
        with tempfile.TemporaryDirectory() as folder:
            trial = Trial(Path(folder), seed, settings)
            print(f"trial {seed}: {trial.planted}", flush=True)
            for name, command in zip(results, commands, strict=True):
                start = time.monotonic()
                named, due = command(trial)
                results[name].append((named == due, minutes := (time.monotonic() - start) / 60))
                print(f"  {name}: {'right' if named == due else 'NOT right'}, {named}, {minutes:.1f} min", flush=True)
    results["all three"] = [
        (all(right for right, _ in own), sum(minutes for _, minutes in own))
        for own in zip(*results.values(), strict=True)
    ]
    for name, own in results.items():
        rights, times = zip(*own, strict=True)
        took = f"median {statistics.median(times):.1f} min, longest {max(times):.1f} min"
        print(f"{name}: right {sum(rights)} times in {trials}; {took}")


if __name__ == "__main__":
    match [word for word in sys.argv[1:] if "=" not in word] or ["10"]:
        case [count] if count.isdigit() and int(count):
            main(int(count), [word for word in sys.argv[1:] if "=" in word])
        case _:
            sys.exit(__doc__)
