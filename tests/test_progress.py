"""The estimate of the time left."""

from pathlib import Path

from samestep.workflow.progress import Ended, time_left


def jobs(cells, rounds):
    return [Path(f"cell-{cell}/{number}.json") for number in rounds for cell in cells]


def first_rounds(cells, further_s=0):
    """Each takes 9 s, with 1 s between jobs; a later round will take 4 s."""
    return [Ended(str(job), 9, 4, False, further_s, at=10 * at) for at, job in enumerate(jobs(cells, [0]))]


def test_one_cell_gives_a_wide_range_for_the_others():
    assert time_left(jobs(range(1, 41), [0]), first_rounds([0])) == "about 2 min to 24 min"


def test_the_time_between_jobs_counts():
    assert time_left(jobs(range(6), [1, 2]), first_rounds(range(6))) == "about 60 s"


def test_more_cells_narrow_the_range_and_further_rounds_widen_it():
    left = jobs(range(16, 56), [0])
    assert time_left(left, first_rounds(range(16))) == "about 5 min to 9 min"
    assert time_left(left, first_rounds(range(16), further_s=16)) == "about 5 min to 28 min"


def test_light_cells_set_no_upper_bound_for_costly_ones_nor_costly_ones_a_lower_bound_for_light_ones():
    left = jobs(range(16, 56), [0])
    for costly in (left, jobs(range(16), [0])):
        assert time_left(left, first_rounds(range(16)), {job.parent for job in costly}) == "at least 60 s"
