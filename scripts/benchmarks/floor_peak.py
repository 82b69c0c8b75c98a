"""floor's share of the multiply-add peak, with the two measured in alternation.

Usage: python scripts/benchmarks/floor_peak.py [KEY=VALUE...], with settings such as rounds=3 or threads=1.
"""

import statistics

from common import LOG, read_settings, relative_rate, runnable_cells, warm_up

from samestep.driver.session import open_session
from samestep.hardware.lock import hold_machine
from samestep.measure.lanes import Lane, RunnerLane
from samestep.plan.cells import Cell
from samestep.tasks.task import Task


class PeakLane(Lane):
    flop_per_step = 0.0

    def work(self, steps: int) -> float:
        reply, seconds = self.channel.ask("peak", steps=steps)
        self.flop_per_step = reply["flop"] / steps
        return seconds


def one_round(cell: Cell, task: Task) -> tuple[float, float]:
    """The FLOP per second of the peak and of the model, in one fresh process."""
    with open_session(cell, task, LOG, 600) as session:
        peak, model = PeakLane(session.channel), RunnerLane(session, task)
        warm_up(peak, model)
        blocks = relative_rate(peak, None)
        steps = blocks * relative_rate(model, peak)
    return blocks * peak.flop_per_step, steps * cell.problem.batch * cell.problem.network.flop


def main() -> None:
    settings = read_settings("runners=floor")
    for cell, task in runnable_cells(settings):
        with hold_machine("a benchmark", alone=True):
            rounds = [one_round(cell, task) for _ in range(settings.rounds or 4)]
        peak, own = (statistics.geometric_mean(column) for column in zip(*rounds, strict=True))
        shares = [part / most for most, part in rounds]
        print(
            f"{cell.label}: {own / peak:.0%} of a peak of {peak / 1e9:.0f} GFLOP/s"
            f" (rounds from {min(shares):.0%} to {max(shares):.0%})",
            flush=True,
        )


if __name__ == "__main__":
    main()
