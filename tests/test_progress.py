"""The estimate of the time left."""

from pathlib import Path

from samestep.workflow.progress import Ended, time_left


def jobs(cells, rounds):
    return [Path(f"cell-{cell}/{number}.json") for number in rounds for cell in cells]


def first_rounds(cells, further_s=0):
    """Each takes 9 s, with 1 s between jobs; a later round will take 4 s."""
    return [Ended(str(job), 9, 4, False, further_s, at=10 * at) for at, job in enumerate(jobs(cells, [0]))]


def test_one_cell_says_nothing_of_the_others():
    assert time_left(jobs(range(1, 6), [0]) + jobs(range(6), [1, 2]), first_rounds([0])) == "at least 26 s"


def test_the_time_between_jobs_counts():
    assert time_left(jobs(range(6), [1, 2]), first_rounds(range(6))) == "about 60 s"


def test_cells_that_were_seen_stand_for_the_rest_and_further_rounds_widen_the_estimate():
    left = jobs(range(10, 20), [0]) + jobs(range(20), [1])
    assert time_left(left, first_rounds(range(10), further_s=16)) == "about 3 min to 10 min"
