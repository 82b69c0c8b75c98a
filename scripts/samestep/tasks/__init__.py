"""What a runner can be asked to do. Each task has its own check, timed request and verification."""

from pathlib import Path

from samestep.plan.cells import Problem
from samestep.prepare.data import ensure_data
from samestep.tasks.generate import Generate
from samestep.tasks.infer import Infer
from samestep.tasks.task import Task
from samestep.tasks.train import Train

_TASKS: dict[str, type[Task]] = {"train": Train, "infer": Infer, "generate": Generate}


def make_task(problem: Problem, log: Path) -> Task:
    """Gives the task for a problem, with its data in the cache."""
    return _TASKS[problem.network.task](problem, *ensure_data(problem.dataset, log))
