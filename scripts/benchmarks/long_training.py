"""Does a model learn what it should? Trains it for 2,000 steps, and prints its test loss on the way.

Usage: python scripts/benchmarks/long_training.py [KEY=VALUE...]
"""

import numpy as np
from common import LOG, read_settings, runnable_cells

from samestep.driver.session import open_session
from samestep.reference import inputs, training

STEPS = 2000
_SCORED = 1000  # steps between two test losses


def main() -> None:
    for cell, task in runnable_cells(read_settings("runners=torch,jax", "models=gpt")):
        network, start, test = cell.problem.network, task.weights(), task.test
        longer = cell.problem.model_copy(update={"network": network.model_copy(update={"steps": STEPS})})
        parts = np.split(inputs.training_batches(longer, task.train.count), STEPS // _SCORED)
        with open_session(cell, task, LOG, 10**6) as session:
            session.load(start)
            for number, batches in enumerate(parts, 1):
                session.train(batches)
                ending = training.ending(network, start, session.save(), test.images, test.labels)
                print(f"{cell.label}: test loss {ending.loss:.3f} after {number * _SCORED} steps", flush=True)


if __name__ == "__main__":
    main()
