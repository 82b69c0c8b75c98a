"""Intervals, ranks, warnings and verdicts, on timings that are made up."""

import itertools
import math
import random
import sys
from collections import Counter, namedtuple
from types import SimpleNamespace

import psutil
import pytest
from scipy import stats

from samestep.analyse.intervals import ADAPTIVE_ALPHA, LogMean, geometric_estimate, relative_rate
from samestep.analyse.rows import make_rows
from samestep.analyse.stopping import GOALS, rounds_wanted
from samestep.analyse.studies import analyse_study
from samestep.analyse.verdict import decide
from samestep.analyse.warnings import machine_warnings
from samestep.hardware.host import allowed_cpus, cpu_quota
from samestep.measure.machine import Watch
from samestep.render.table import columns
from samestep.store.rounds import Disturbance
from support import around, made_up


def test_the_interval_is_students_on_the_logarithms():
    logs = [math.log(x) for x in (90, 100, 125, 104)]
    wanted = stats.ttest_1samp(logs, 0).confidence_interval()
    assert geometric_estimate([90, 100, 125, 104])[1:] == pytest.approx([math.exp(x) for x in wanted])


def test_pace_divides_out_a_drift_that_both_share():
    pacer = [(10, 0.05 * 1.2**at) for at in range(5)]
    assert relative_rate([(40, 0.1 * 1.2 ** (at + 0.5)) for at in range(4)], pacer) == pytest.approx(2)


def test_rows_within_noise_share_a_rank():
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


def test_a_rank_never_improves_as_speed_falls():
    draw = random.Random(0)
    for _ in range(50):
        entries = [
            made_up(f"r{at}", around(draw.uniform(100, 160), draw.choice([0.002, 0.03, 0.3]))) for at in range(9)
        ]
        rows = make_rows(entries)
        assert all(a.speed.value >= b.speed.value and a.rank <= b.rank for a, b in itertools.pairwise(rows))
        assert not any(a.beats(b) for a, b in itertools.permutations(rows, 2) if a.rank >= b.rank)


def test_two_rows_differ_by_welchs_test():
    draw = random.Random(0)
    for _ in range(300):
        a, b = (
            [draw.gauss(mean, spread) for _ in range(count)] for mean, spread, count in ((0.1, 0.03, 4), (0, 0.06, 9))
        )
        wanted = stats.ttest_ind(a, b, equal_var=False, alternative="greater").pvalue < 0.005
        assert LogMean.of(list(map(math.exp, a))).exceeds(LogMean.of(list(map(math.exp, b)))) == wanted


def test_speed_is_pace_at_the_pacers_usual_speed():
    """The host ran at half its speed while `b` was measured."""
    slowed = made_up("b", around(100))
    rounds = [x.model_copy(update={"pacer_slices": ((10, 0.1),) * 3}) for x in slowed.rounds]
    others = [made_up(name, around(speed)) for name, speed in (("a", 150), ("c", 50))]
    b, a, c = make_rows([*others, slowed.model_copy(update={"rounds": rounds})])
    assert [x.speed.value for x in (b, a, c)] == pytest.approx([200, 150, 50], rel=1e-3)
    line = columns(b)
    assert (line["imgs_per_s"], line["step_ms"], line["pace"]) == pytest.approx((100, 1280, 1), rel=1e-3)
    assert (b.rank, b.over(a)) == (1, pytest.approx(line["speed"] / columns(a)["speed"]))


def test_a_row_beyond_the_processors_peak_gets_a_note():
    line = made_up("line", around(100))
    peak = 110 * line.flop / 1e9
    line = line.model_copy(update={"rounds": [x.model_copy(update={"peak_gflops": peak}) for x in line.rounds]})
    rows = make_rows([line, made_up("near", around(120)), made_up("beyond", around(500))])
    assert [row.runner for row in rows if "measured peak" in " ".join(row.notes)] == ["beyond"]


@pytest.mark.parametrize(("preset", "least", "spread"), [("full", 4, 0.05), ("full", 4, 0.08), ("quick", 3, 0.15)])
def test_intervals_hold_although_they_decide_when_to_stop(preset, least, spread):
    draw, held = random.Random(0), 0
    for _ in range(3000):
        values, wanted = [], least
        while wanted > len(values):
            values += [math.exp(draw.gauss(0, spread)) for _ in range(wanted - len(values))]
            wanted = rounds_wanted(values, 0, GOALS[preset])
        _, low, high = geometric_estimate(values, ADAPTIVE_ALPHA)
        held += low < 1 < high
    assert held / 3000 > 0.942  # 95%, less two standard errors


def test_further_rounds_go_where_intervals_are_wide_and_rounds_are_cheap():
    narrow, wide, wild = (around(1, spread) + around(1, spread)[:2] for spread in (0.01, 0.1, 0.5))
    assert [rounds_wanted(x, 1, GOALS["full"]) for x in (narrow, wide)] == [6, 12]
    assert [rounds_wanted(x, 60, GOALS["full"]) for x in (wide, wild)] == [6, 12]


@pytest.mark.skipif(sys.platform != "linux" or len(allowed_cpus()) < 2, reason="needs two CPUs that can be pinned")
def test_only_the_cpus_that_a_heat_may_use_count_as_busy(monkeypatch):
    ours, other = allowed_cpus()[:2]
    counters = namedtuple("counters", "user nice system")

    def busy_if_worked_on(cpu):
        worked = iter((0, 1e6))
        cpus = range(max(ours, other) + 1)
        monkeypatch.setattr(
            psutil, "cpu_times", lambda percpu: [counters(next(worked) if at == cpu else 0, 0, 0) for at in cpus]
        )
        pinned = SimpleNamespace(cpu_affinity=lambda: [ours], cpu_times=lambda: (0,) * 4)
        return Watch([pinned], threads=1).disturbance().too_busy

    assert busy_if_worked_on(ours) and not busy_if_worked_on(other)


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


def test_the_layers_study_sets_each_layer_against_the_bare_network_and_the_best_runner():
    speeds = {"a": {"bare-images": 1280, "relu": 640, "gelu": 128}, "b": {"bare-images": 640, "relu": 320, "gelu": 512}}
    entries = [
        made_up(x, around(speed), model=model, network=model) for x in speeds for model, speed in speeds[x].items()
    ]
    first, *_, last = analyse_study("layers", make_rows(entries))
    assert (first["runner"], first["model"], first["best"], first["verdict"]) == ("a", "gelu", "b", "slower")
    assert (first["times_best"], first["over_bare_us"]) == pytest.approx((4, 900_000), rel=1e-3)
    assert (last["runner"], last["model"], last["verdict"]) == ("b", "gelu", "best")
