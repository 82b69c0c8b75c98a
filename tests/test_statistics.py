"""Intervals, ranks, warnings and verdicts, on timings that are made up."""

import itertools
import math
import os
import random
import sys
from collections import namedtuple
from types import SimpleNamespace

import psutil
import pytest
from scipy import stats

from samestep.analyse.intervals import Estimate, LogMean, verdict_of
from samestep.analyse.rows import make_rows
from samestep.analyse.samples import log_pace
from samestep.analyse.studies import analyse_study
from samestep.analyse.warnings import machine_warnings
from samestep.hardware.host import allowed_cpus, cpu_quota
from samestep.measure import disturbance
from samestep.measure.disturbance import Watch
from samestep.render.table import columns, compared_columns
from samestep.store.rounds import Disturbance
from support import around, made_up, with_visits


def test_a_row_by_itself_has_students_interval_on_the_logarithms():
    wanted = stats.ttest_1samp([math.log(x) for x in (90, 100, 125, 104)], 0).confidence_interval()
    (row,) = make_rows([made_up("a", [90, 100, 125, 104])])
    assert row.speed[1:] == pytest.approx([math.exp(x) for x in wanted])


def test_a_row_with_few_rounds_borrows_its_spread_unless_it_is_unlike_the_others():
    others = [made_up(f"r{at}", around(200 + 50 * at, 0.03)) for at in range(5)]
    rows = {x.runner: x for x in make_rows([*others, made_up("few", [100, 103]), made_up("odd", around(50, 0.3))])}
    (alone,), (odd_alone,) = make_rows([made_up("few", [100, 103])]), make_rows([made_up("odd", around(50, 0.3))])
    assert rows["few"].speed.half_width < 0.06 < 0.15 < alone.speed.half_width and rows["r0"].speed.half_width < 0.04
    assert tuple(rows["odd"].speed) == pytest.approx(tuple(odd_alone.speed))


@pytest.mark.parametrize("flagged", [False, True])
def test_one_visit_in_which_the_pacer_collapsed_does_not_move_a_row(flagged):
    entry = made_up("a", around(100))
    rounds = [x.model_copy(update={"visits": x.visits * 4}) for x in entry.rounds]
    changes = {"pacer_slices": ((10, 0.65),) * 3, "disturbance": Disturbance(busy=0.5 * flagged)}
    rounds[0] = rounds[0].model_copy(
        update={"visits": (*rounds[0].visits, rounds[0].visits[0].model_copy(update=changes))}
    )
    (row,) = make_rows([entry.with_rounds(rounds)])
    assert row.speed.value == pytest.approx(100, rel=0.005)


def test_pace_divides_out_a_drift_that_both_share():
    pacer, own = [(10, 0.05 * 1.2**at) for at in range(5)], [(40, 0.1 * 1.2 ** (at + 0.5)) for at in range(4)]
    (visit,) = with_visits(made_up("a", [1]), slices=own, pacer_slices=pacer).rounds[0].visits
    assert math.exp(log_pace(visit)) == pytest.approx(2)


@pytest.mark.parametrize(
    ("low", "high", "verdict"),
    [
        (1.01, 1.04, "same"),
        (0.96, 1.05, "same"),
        (1.01, 1.06, "faster"),
        (0.9, 0.99, "slower"),
        (0.46, 3.08, "undecided"),
    ],
)
def test_the_three_verdicts(low, high, verdict):
    assert verdict_of(Estimate(math.sqrt(low * high), low, high)) == verdict


def test_the_csv_holds_each_row_against_the_leader_and_the_leader_against_the_next_framework():
    speeds = {"a": around(200), "a2": around(199), "b": around(170, 0.3), "c": around(100)}
    rows = make_rows([made_up(name, own, entry={"framework": name[0]}) for name, own in speeds.items()])
    assert [(line["against"], line["verdict"]) for line in compared_columns(rows, rows)] == [
        ("b", "undecided"),
        ("a", "same"),
        ("a", "undecided"),
        ("a", "slower"),
    ]


def test_rows_that_none_of_them_beats_share_a_rank():
    entries = [
        made_up("line", around(900), entry={"reference_line": True}),
        made_up("a", around(200)),
        made_up("b", around(199)),
        made_up("c", around(100)),
        made_up("once", [500], model="cnn"),
        made_up("bad", around(999), status="wrong"),
        made_up("elsewhere", around(1), host="beta"),
        made_up("narrower", around(1), precision="bf16"),
    ]
    rows = {row.runner: row for row in make_rows(entries)}
    ranks = {"line": None, "a": 1, "b": 1, "c": 3, "once": None, "bad": None, "elsewhere": 1, "narrower": 1}
    assert {name: row.rank for name, row in rows.items()} == ranks
    assert rows["bad"].speed is None and "too few rounds" in rows["once"].notes[0]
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
        assert (verdict_of(LogMean.of(a).over(LogMean.of(b)), margin=0) == "faster") == wanted


def test_speed_is_pace_at_the_pacers_usual_speed():
    """The host ran at half its speed while `b` was measured."""
    slowed = with_visits(made_up("b", around(100)), pacer_slices=((10, 0.1),) * 3)
    others = [made_up(name, around(speed)) for name, speed in (("a", 150), ("c", 50))]
    b, a, c = make_rows([*others, slowed])
    assert [x.speed.value for x in (b, a, c)] == pytest.approx([200, 150, 50], rel=1e-3)
    line = columns(b)
    assert (line["imgs_per_s"], line["step_ms"], line["pace"]) == pytest.approx((100, 640, 1), rel=1e-3)
    assert line["gflops"] == pytest.approx(line["speed"] * slowed.flop / 1e9)
    assert (b.rank, b.over(a)) == (1, pytest.approx(line["speed"] / columns(a)["speed"]))


@pytest.mark.parametrize("limit", ["peak_gflops", "bandwidth_gb_s"])
def test_a_limit_that_was_mostly_measured_on_a_busy_machine_is_not_too_low(limit):
    line = made_up("line", [100, 100, 100])
    rounds = [x.model_copy(update={limit: rate}) for x, rate in zip(line.rounds, (8, 31, 16), strict=True)]
    (row,) = make_rows([line.model_copy(update={"rounds": rounds})])
    assert getattr(row, limit) == 31


def test_a_row_beyond_the_processors_peak_gets_a_note():
    line = made_up("line", around(100))
    peak = 110 * line.flop / 1e9
    line = line.model_copy(update={"rounds": [x.model_copy(update={"peak_gflops": peak}) for x in line.rounds]})
    rows = make_rows([line, made_up("near", around(120)), made_up("beyond", around(500))])
    assert [row.runner for row in rows if "measured peak" in " ".join(row.notes)] == ["beyond"]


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
        pinned = SimpleNamespace(pid=os.getpid(), cpu_affinity=lambda: [ours], cpu_times=lambda: (0,) * 4)
        return Watch([pinned], threads=1).disturbance().too_busy

    assert busy_if_worked_on(ours) and not busy_if_worked_on(other)


def test_a_visit_to_a_process_that_was_swapped_out_does_not_count(monkeypatch):
    pages = itertools.count(step=1000)
    monkeypatch.setattr(disturbance, "_pages_read", lambda _: next(pages))
    found = Watch([], threads=1).disturbance()
    assert found.swapped and found.model_copy(update={"busy": 0}).too_busy


def test_warnings_name_what_was_amiss():
    calm = made_up("a", around(100), entry={"study": "width"})

    def warnings(rounds=1, **changes):
        changed = with_visits(calm, **changes).rounds[:rounds]
        return " ".join(machine_warnings([calm.with_rounds([*changed, *calm.rounds[rounds:]])]))

    assert not warnings() and not warnings(disturbance=Disturbance(busy=0.4))
    said = warnings(3, disturbance=Disturbance(busy=0.4))
    assert "busy while 1 of 1 rows" in said and said.endswith("--study width")
    assert "throttled" in warnings(disturbance=Disturbance(throttled=0.2))
    assert "drifted" in warnings(pacer_slices=((10, 0.1),) * 3)
    assert "drifted" not in warnings(pacer_slices=((10, 0.1),) * 3, disturbance=Disturbance(busy=0.4))
    handicapped = [x.model_copy(update={"variables": {"OPENBLAS_CORETYPE": "Haswell"}}) for x in calm.rounds]
    assert "OPENBLAS_CORETYPE=Haswell" in machine_warnings([calm.with_rounds(handicapped)])[0]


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
