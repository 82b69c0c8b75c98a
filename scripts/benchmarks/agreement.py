"""Is the ratio of two rows' `speed` the ratio that `samestep compare` finds between them directly?

Usage: python scripts/benchmarks/agreement.py FOLDER [BUDGET]
The matrix of these runners is run in FOLDER, unless it is measured there already.
"""

import math
import statistics
import sys
from pathlib import Path

from repeatability import run_matrix

from samestep.plan.settings import load_settings
from samestep.store.log import Log
from samestep.workflow.comparison import run_comparison

# Each pair joins two kinds: OpenMP (floor, tch, torch), XLA (jax, equinox), Rust (candle, rlx) and bound by Python.
PAIRS = (
    ("torch", "jax"),
    ("floor", "rlx-graphfused"),
    ("tch", "equinox"),
    ("candle", "jax"),
    ("torch-xla", "rlx-graphfused"),
    ("tensorflow-loop", "floor"),
    ("torch", "candle"),
    ("torch-xla", "tch"),
)


def main() -> None:
    if not sys.argv[1:]:
        sys.exit(__doc__)
    budget, names = float(sys.argv[2]) if sys.argv[2:] else 40, sorted({name for pair in PAIRS for name in pair})
    rows = run_matrix(Path(sys.argv[1]), [f"runners={','.join(names)}", "models=mlp"])
    speeds = {row.runner: row.speed for row in rows}
    gaps, beyond = [], 0
    for a, b in PAIRS:
        one, other = speeds[a], speeds[b]
        assert one and one.high and other and other.high
        ratio, reach = (
            other.value / one.value,
            math.hypot(math.log(one.high / one.value), math.log(other.high / other.value)),
        )
        # With a threshold at the answer itself, it uses its budget instead of stopping at the first clear verdict.
        direct = run_comparison((a, b), "benchmark", load_settings({"models": "mlp"}), Log(), budget, 0, ratio)
        gaps.append(abs(math.log(direct.ratio / ratio)))
        beyond += direct.ratio_low > ratio * math.exp(reach) or direct.ratio_high < ratio / math.exp(reach)
        print(
            f"{b} over {a}: {ratio:.3f} ±{reach:.1%} by speed; {direct.ratio:.3f} ({direct.ratio_low:.3f} to "
            f"{direct.ratio_high:.3f}) directly, in {direct.heats} heats",
            flush=True,
        )
    print(
        f"Median disagreement {statistics.median(gaps):.1%}, greatest {max(gaps):.1%}; {beyond} beyond the intervals."
    )


if __name__ == "__main__":
    main()
