"""Runs one small case in a framework, and compares the result with a float64 reference's. Exits 1 if they differ.

It needs NumPy and the framework. README.md says what the case is, and runner/ holds the code that uses the framework.
"""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

HERE = Path(__file__).resolve().parent
SHOWN = 6  # values of a tensor
CANNOT_RUN = 2  # the exit status if the case says nothing here


def expand(text: str) -> str:
    places = {
        "here": HERE,
        "dir": HERE / "runner",
        "build": HERE / "build",
        "env": sys.prefix,
        "python": sys.executable,
    }
    return re.sub(r"\{(\w+)\}", lambda found: str(places.get(found[1], found[0])), text)


def with_variables(variables: dict[str, str]) -> dict[str, str]:
    return {**os.environ, **{name: expand(value) for name, value in variables.items()}}


def build(recipe: dict[str, Any]) -> None:
    (HERE / "build").mkdir(exist_ok=True)
    env = with_variables(recipe["variables"])
    if cargo := recipe["cargo"]:
        target = Path(env.setdefault("CARGO_TARGET_DIR", str(HERE / "target"))).resolve()
        env.setdefault("RUSTFLAGS", "-C target-cpu=native")
        words = ["--bin", cargo["binary"], "--features", ",".join(cargo["features"])]
        subprocess.run(
            ["cargo", "build", "--release", *words, f"--manifest-path={HERE}/runner/Cargo.toml"], env=env, check=True
        )
        shutil.copy(target / "release" / cargo["binary"], HERE / "build")
    if recipe["command"]:
        subprocess.run([expand(word) for word in recipe["command"]], env=env, cwd=HERE / "build", check=True)


class Runner:
    """The program in runner/, which answers one line of JSON with another, and takes arrays as files."""

    def __init__(self, case: dict[str, Any], scratch: Path) -> None:
        self.scratch = scratch
        command, pipe = [expand(word) for word in case["command"]], subprocess.PIPE
        env = with_variables(case["variables"])
        self.process: Any = subprocess.Popen(command, stdin=pipe, stdout=pipe, env=env, cwd=scratch, text=True)

    def file(self, name: str, array: Any) -> str:
        array.tofile(path := self.scratch / name)
        return str(path)

    def ask(self, verb: str, **request: Any) -> dict[str, Any]:
        print(json.dumps(request | {"verb": verb}), file=self.process.stdin, flush=True)
        line = next((line for line in self.process.stdout if line.startswith("{")), None)
        reply: dict[str, Any] = json.loads(line) if line else {"error": f"exit status {self.process.wait()}"}
        if "error" in reply:
            raise RuntimeError(f"{verb} failed: {reply['error']}")
        if refusal := reply.get("unsupported") or reply.get("unavailable"):
            raise OSError(refusal)
        return reply

    def answer(self, case: dict[str, Any], arrays: Any) -> Any:
        """Gives the weights after the case's batches, or their logits."""
        self.ask("load", path=self.file("weights", arrays["weights"]))
        task, out, logits = case["setup"]["task"], self.scratch / "out", []
        for batches in np.split(arrays["batches"], case["cuts"]):
            request = {"path": self.file("batches", batches), "steps": len(batches), "batch": batches.shape[1]}
            if task == "train":
                self.ask(task, **request)
            else:
                self.ask(task, out=str(out), **request)
                logits.append(np.fromfile(out, "<f4"))
        if logits:
            return np.concatenate(logits)
        self.ask("save", path=str(out))
        return np.fromfile(out, "<f4")


def run(case: dict[str, Any], arrays: Any) -> Any:
    with tempfile.TemporaryDirectory() as scratch:
        runner = Runner(case, Path(scratch))
        try:
            data = {name: runner.file(name, arrays[name]) for name in ("images", "labels")}
            hello = runner.ask("setup", **case["setup"] | data)
            print(f"{case['framework']} {hello['version']} on {hello['device']}")
            runner.answer(case, arrays)  # so that any state that survives a load of the weights is there
            return runner.answer(case, arrays)
        finally:
            runner.process.kill()
            runner.process.wait()


def compare(case: dict[str, Any], arrays: Any, answer: Any) -> bool:
    """Prints what was due and what came, and says whether every tensor is within rounding."""
    if case["setup"]["task"] == "train":
        answer = answer.astype(np.float64) - arrays["weights"]
    ends = np.cumsum([tensor["size"] for tensor in case["tensors"]])[:-1]
    parts = (np.split(array, ends) for array in (arrays["due"], answer, arrays["counted"]))
    all_right = True
    for tensor, due, came, counted in zip(case["tensors"], *parts):  # noqa: B905, for Python 3.9
        misses = np.where(counted, came - due, 0)
        right = bool(np.linalg.norm(misses) <= tensor["allowed"])
        all_right &= right
        print(f"{tensor['name']}: {'right' if right else 'WRONG'}")
        if not right:
            worst = np.sort(np.argsort(-np.nan_to_num(np.abs(misses), nan=np.inf))[:SHOWN])
            print(f"  off by {np.linalg.norm(misses):.3g}, where rounding explains {tensor['allowed']:.3g}")
            print(f"  at:   {worst}\n  due:  {due[worst]}\n  came: {came[worst]}")
    return all_right


def main() -> int:
    np.set_printoptions(linewidth=120)
    case, arrays = json.loads((HERE / "case.json").read_text("utf-8")), np.load(HERE / "case.npz")
    try:
        if case["build"]:
            build(case["build"])
        return 0 if compare(case, arrays, run(case, arrays)) else 1
    except RuntimeError as error:
        print(f"due: no error\ncame: {error}")
        return 1
    except (OSError, subprocess.CalledProcessError) as error:
        print(f"The case cannot run here: {error}")
        return CANNOT_RUN


if __name__ == "__main__":
    sys.exit(main())
