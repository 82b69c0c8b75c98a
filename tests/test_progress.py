"""The time left follows from the budget."""

import pytest

from samestep.workflow.progress import time_left


@pytest.mark.parametrize(
    ("looks_s", "looks_left", "budgets_s", "said"),
    [
        ([10, 20], 40, [300, 300], "about 10 min of checks and at most 10 min of timing left"),
        ([10], 0, [300, 60, -290], "at most 70 s of timing left"),
        ([10], 1, [None], "about 10 s of checks and the further rounds left"),
        ([], 3, [], "checks left"),
        ([10], 0, [], "nothing left"),
    ],
)
def test_time_left(looks_s, looks_left, budgets_s, said):
    assert time_left(looks_s, looks_left, budgets_s) == said
