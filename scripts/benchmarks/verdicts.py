"""How often `samestep compare` cries wolf, and how often it catches a planted slowdown.

Usage: python scripts/benchmarks/verdicts.py simulated | self [COUNT [BUDGET]] | planted PERCENT [COUNT [BUDGET]]
A planted slowdown is judged with a margin of 1%, and a runner against itself with the default one.
"""

import json
import random
import sys
import tempfile
from collections import Counter
from pathlib import Path

from simulation import MadeUp, SimulatedBench, entrant

from samestep import paths
from samestep.analyse.intervals import verdict_of
from samestep.cli.compare import COMPARE_S
from samestep.plan.settings import load_settings
from samestep.questions.duel import Duel
from samestep.questions.loop import answer
from samestep.store.log import Log
from samestep.workflow.comparison import run_comparison

MARGIN = 0.03


def simulated(count: int = 3000) -> None:
    draw = random.Random(0)
    for spread in (0.005, 0.02, 0.1):
        verdicts = Counter[str]()
        for _ in range(count):
            duel, log = Duel(entrant("a"), entrant("b"), COMPARE_S, margin=0.01), Log()
            sides = {name: (1.0, MadeUp(draw, visit=0.06, process=spread, drift=0)) for name in "ab"}
            answer(duel, SimulatedBench(sides, start_s=1), log)
            verdicts[verdict_of(duel.ratio(log), duel.margin)] += 1
        false_alarms = (verdicts["faster"] + verdicts["slower"]) / count
        print(f"processes spread by {spread:.1%}: called different {false_alarms:.2%} of {count} times", flush=True)


def measured(percent: float, count: float = 10, budget: float = COMPARE_S) -> None:
    with tempfile.TemporaryDirectory() as folder:
        script = Path(__file__).resolve().with_name("slowed_numpy.py")
        command = ["{python}", str(script), str(paths.RUNNERS / "numpy")]
        # Both sides run the same script, since merely being another script moves the speed by about 1%.
        variants = {name: {"options": {"percent": x}} for name, x in (("plain", 0), ("slowed", percent))}
        manifest = {"environment": "numpy", "command": command, "variants": variants}
        sides, margin = (("plain", "slowed"), 0.01) if percent else (("numpy", "numpy"), MARGIN)
        Path(folder, "runner.yaml").write_text(json.dumps(manifest))
        settings = load_settings({"models": "mlp", "runner_dirs": [folder]})
        results = []
        for _ in range(int(count)):
            results.append(x := run_comparison(sides, "benchmark", settings, Log(), budget, margin, None))
            interval = f"{x.ratio:.3f} ({x.ratio_low:.3f} to {x.ratio_high:.3f})"
            print(f"{x.verdict}: {interval}, {x.heats} heats in {x.seconds:.0f} s", flush=True)
    print(dict(Counter(x.verdict for x in results)), f"longest: {max(x.seconds for x in results):.0f} s")


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["simulated"]:
            simulated()
        case ["self", *numbers]:
            measured(0, *map(float, numbers))
        case ["planted", percent, *numbers]:
            measured(float(percent), *map(float, numbers))
        case _:
            sys.exit(__doc__)
