"""Intervals, ranks, warnings and verdicts, on timings that are made up."""

import itertools
import math
import random
from collections import Counter

import pytest
from scipy import stats

from samestep.analyse.intervals import geometric_estimate, relative_rate
from samestep.analyse.rows import make_rows
from samestep.analyse.verdict import decide
from samestep.analyse.warnings import machine_warnings
from samestep.measure.heat import SLICE_S, Lane
from samestep.plan.host import cpu_quota
from samestep.store.rounds import Disturbance
from support import around, made_up


def test_the_interval_is_students_on_the_logarithms():
    logs = [math.log(x) for x in (90, 100, 125, 104)]
    wanted = stats.ttest_1samp(logs, 0).confidence_interval()
    assert geometric_estimate([90, 100, 125, 104])[1:] == pytest.approx([math.exp(x) for x in wanted])


def test_pace_divides_out_a_drift_that_both_share():
    pacer = [(10, 0.05 * 1.2**at) for at in range(5)]
    assert relative_rate([(40, 0.1 * 1.2 ** (at + 0.5)) for at in range(4)], pacer) == pytest.approx(2)


def test_rank_counts_the_rows_that_beat_it():
    entries = [
        made_up("line", around(900), entry={"reference_line": True}),
        made_up("a", around(200)),
        made_up("b", around(199)),
        made_up("c", around(100)),
        made_up("once", [500]),
        made_up("bad", around(999), status="wrong"),
        made_up("elsewhere", around(1), host="beta"),
        made_up("narrower", around(1), precision="bf16"),
    ]
    rows = {row.runner: row for row in make_rows(entries)}
    ranks = {"line": None, "a": 1, "b": 1, "c": 3, "once": None, "bad": None, "elsewhere": 1, "narrower": 1}
    assert {name: row.rank for name, row in rows.items()} == ranks
    assert rows["bad"].speed is None and "no order is claimed" in rows["once"].notes[0]
    assert rows["a"].to_target_s == 3.5


def test_warnings_name_what_was_amiss():
    calm = made_up("a", around(100))

    def warnings(**changes):
        rounds = (calm.rounds[0].model_copy(update=changes), *calm.rounds[1:])
        return " ".join(machine_warnings([calm.model_copy(update={"rounds": rounds})]))

    assert not warnings()
    assert "busy in 1 of 4" in warnings(disturbance=Disturbance(busy=0.4))
    busy = calm.rounds[0].model_copy(update={"disturbance": Disturbance(busy=0.4)})
    assert machine_warnings([calm.model_copy(update={"study": "width", "rounds": (busy,)})])[0].endswith(
        "--study width"
    )
    assert "throttled" in warnings(disturbance=Disturbance(throttled=0.2))
    assert "drifted" in warnings(pacer_slices=((10, 0.1),) * 3)
    assert "drifted" not in warnings(pacer_slices=((10, 0.1),) * 3, disturbance=Disturbance(busy=0.4))
    assert "OPENBLAS_CORETYPE=Haswell" in warnings(variables={"OPENBLAS_CORETYPE": "Haswell"})


def verdicts(ratio, spread, count, **options):
    draw = random.Random(1)
    heats = (ratio * math.exp(draw.gauss(0, spread)) for _ in itertools.count())
    return Counter(decide(heats, 0.03, lambda: False, **options).word for _ in range(count))


def test_false_alarms_are_about_one_in_a_hundred():
    words = verdicts(1, 0.1, 4000)
    assert 0.004 < (words["faster"] + words["slower"]) / 4000 < 0.014


def test_verdicts_follow_the_truth():
    assert verdicts(0.9, 0.08, 200)["slower"] >= 198
    assert verdicts(1.1, 0.08, 200)["faster"] >= 198
    assert verdicts(1.005, 0.01, 200)["same"] >= 195


def test_a_spent_budget_still_gives_an_interval():
    verdict = decide(iter([0.9, 1.1]), 0.03, lambda: True)
    assert (verdict.word, verdict.heats) == ("undecided", 2)


class Scripted(Lane):
    def __init__(self, step_times):
        super().__init__(None, suspend=False)
        self.step_times, self.channel = step_times, self

    def resume(self):
        pass

    def work(self, steps):
        return steps * next(self.step_times)


def test_warm_up_waits_for_the_step_time_and_sizes_the_slices():
    lane = Scripted(itertools.chain([1, 0.02, 0.01, 0.005, 0.002], itertools.repeat(0.001)))
    assert lane.warm_up() and lane.steps == round(SLICE_S / 0.001)
    assert not Scripted(0.05 * 0.9**at for at in itertools.count()).warm_up()


@pytest.mark.parametrize(
    ("files", "quota"),
    [
        ({"cpu.max": "150000 100000"}, 1.5),
        ({"cpu.max": "max 100000"}, math.inf),
        ({"cpu.cfs_quota_us": "200000", "cpu.cfs_period_us": "100000"}, 2),
        ({"cpu.cfs_quota_us": "-1", "cpu.cfs_period_us": "100000"}, math.inf),
    ],
)
def test_container_limits(tmp_path, files, quota):
    for name, text in files.items():
        (tmp_path / name).write_text(text + "\n")
    assert cpu_quota([tmp_path]) == quota
