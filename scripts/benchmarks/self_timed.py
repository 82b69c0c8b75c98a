"""Runs a Python runner with one more verb, `alone`: a long training loop that the process times itself."""

import runpy
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np

import samestep_kit

answer = samestep_kit._answer


def answer_or_loop(
    runner: samestep_kit.Runner, setup: samestep_kit.Setup, sequence: samestep_kit._Sequence, request: dict[str, Any]
) -> dict[str, Any]:
    if request["verb"] != "alone":
        return answer(runner, setup, sequence, request)
    batches = np.fromfile(request["path"], "<i4").reshape(request["steps"], request["batch"])
    lead_in = len(batches) // 10  # so that waking up, and cold caches, stay off this clock
    runner.train(batches[:lead_in])
    start = time.perf_counter()
    runner.train(batches[lead_in:])
    return {"steps_per_s": (len(batches) - lead_in) / (time.perf_counter() - start)}


samestep_kit._answer = answer_or_loop
sys.argv.pop(0)
sys.path.insert(0, str(Path(sys.argv[0]).parent))
runpy.run_path(sys.argv[0], run_name="__main__")
