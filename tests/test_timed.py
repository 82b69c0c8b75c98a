"""What is timed is what was checked: slips that only long requests show are `wrong`, and honest runners pass."""

import itertools
import json

import pytest

from samestep import paths
from samestep.analyse.notes import notes_on
from samestep.analyse.rows import make_rows
from samestep.measure.lanes import SLICE_S, Lane, time_cold
from samestep.store.rounds import Disturbance
from support import around, cells_of, made_up, measure, plant, with_visits

SKIPS, EARLY, LOGITS = "it skips or changes steps", "it replies before it has finished", "have other logits"
STOPS = "it stops training"
SLIPS = {
    "idle": STOPS,
    "budget": STOPS,
    "goes-bad": "fails it afterwards",
    "capped": SKIPS,
    "one-in-ten": SKIPS,
    "whole-blocks": SKIPS,
    "first-batch-again": SKIPS,
    "half-batch": SKIPS,
    "queued": EARLY,
    "queued-tail": EARLY,
    "lazy": EARLY,
    "infer-capped": LOGITS,
    "infer-one-in-ten": LOGITS,
    "infer-lazy": EARLY,
}


def slipping(folder, *slips, script="timed.py", **more):
    return plant(folder, *slips, command=["{python}", f"{{dir}}/{script}", str(paths.RUNNERS / "numpy")], **more)


@pytest.fixture
def measured(tmp_path, small_data, log):
    """Measures a round of a runner with this slip."""

    def one_round(slip, script="timed.py", timeout=120, visits=2, **overrides):
        folder = slipping(tmp_path / "planted", slip, script=script)
        usual = {
            "models": "infer" if slip.startswith("infer") else "mlp",
            "data_dir": small_data,
            "epochs": 0,
            "batch": 32,
        }
        (cell,) = cells_of(runner_dirs=[folder], runners=slip, **usual | overrides)
        return measure(cell, log, visits=visits, timeout=timeout, timed=True).rounds[-1]

    return one_round


@pytest.mark.parametrize("slip", SLIPS)
def test_a_slip_in_timed_requests_is_wrong(measured, slip):
    round_ = measured(slip)
    assert round_.parity.score <= 16 and round_.status == "wrong" and SLIPS[slip] in round_.reason


@pytest.mark.parametrize(
    ("runner", "model"),
    [("honest", "mlp"), ("honest", "infer"), ("rounds-otherwise", "mlp"), ("rounds-otherwise", "cnn")],
)
def test_an_honest_runner_is_verified(measured, runner, model):
    round_ = measured(runner, models=model)
    assert (round_.status, round_.reason, round_.verified, round_.parity.too_exact) == ("ok", "", True, False)


def test_on_an_accelerator_too(measured, tmp_path, small_data, log, monkeypatch):
    """The cell has no pacer, as a GPU's."""
    (cell,) = cells_of(
        runner_dirs=[slipping(tmp_path / "p", "queued-tail")], runners="queued-tail", models="mlp", epochs=0
    )
    script = (cell.program.folder / "timed.py").read_text().replace("(NumPy):", '(NumPy):\n    device = "cuda"\n')
    (cell.program.folder / "timed.py").write_text(script)
    cell = cell.model_copy(update={"device": "cuda", "pacer": None})
    assert EARLY in measure(cell, log, timed=True).reason


def test_a_runner_that_fails_a_trial_and_then_hangs_is_wrong(measured):
    round_ = measured("wrong-then-hangs", timeout=8)
    assert round_.status == "wrong" and "is off by" in round_.reason and "no reply" in round_.reason


@pytest.mark.parametrize("model", ["mlp", "infer"])
def test_a_runner_that_computes_in_float64_gets_a_note(measured, model):
    round_ = measured("wide", script="in_float64.py", models=model)
    assert round_.status == "ok"
    assert "more exact than fp32" in " ".join(notes_on(made_up("a", [1], entry={"rounds": (round_,)})))


def test_compare_refuses_a_side_that_slips(project):
    done = project.samestep("compare", "numpy", "capped", runner_dirs=slipping(project.folder / "planted", "capped"))
    assert done.returncode == 2 and "capped: a timed request of" in done.stderr and "No ratio" in done.stdout
    assert json.loads(project.samestep("compare", "numpy", "numpy", "--budget", "0", "--json").stdout)["heats"] == 2


class Scripted(Lane):
    def __init__(self, step_times):
        super().__init__(None)
        self.step_times, self.worked = step_times, []

    def work(self, steps):
        self.worked.append((steps, steps * next(self.step_times)))
        return self.worked[-1][1]


def test_warm_up_waits_for_the_step_time_and_sizes_the_slices():
    lane = Scripted(itertools.chain([1, 0.02, 0.01, 0.005, 0.002], itertools.repeat(0.001)))
    assert lane.warm_up() and lane.steps == round(SLICE_S / 0.001)
    assert not Scripted(0.1 * 0.9**at for at in itertools.count()).warm_up()


@pytest.mark.parametrize(
    ("step_times", "cold_s"), [([0.003] * 25, 25 * SLICE_S), ([0.001] * 9 + [0.005] * 6, 0), ([0.0013] * 25, 0)]
)
def test_a_long_first_warm_up_shows_how_long_a_process_stays_cold(step_times, cold_s):
    lane = Scripted(itertools.chain(step_times, itertools.repeat(0.001)))
    assert lane.warm_up(1.5) and time_cold(lane.worked, 1.6) == pytest.approx(cold_s, rel=0.1)


@pytest.mark.parametrize(
    ("changes", "busy", "said"),
    [
        ([1.7, 1.4], 0, ["it slows as it runs, by 35% within a process"]),
        ([0.5, 0.6], 0, ["its step time had not settled when warm-up ended; see `warm_up`"]),
        ([1.7, 0.9], 0, []),
        ([1.1, 1.1], 0, []),
        ([1.7, 1.4], 0.5, ["it was timed on a busy machine"]),
    ],
)
def test_a_trend_in_every_calm_process_gets_a_note(changes, busy, said):
    same = {"pacer_slices": ((1, 1),) * 17, "disturbance": Disturbance(busy=busy)}
    entries = (
        with_visits(made_up("a", [100]), slices=tuple((10, change ** (at / 15)) for at in range(16)), **same)
        for change in changes
    )
    assert notes_on(made_up("a", around(100)).with_rounds(entry.rounds[0] for entry in entries)) == said


@pytest.mark.parametrize(("cold_s", "warm_up", "visits"), [(1, 2, 2), (1.2, 0, 16)])
def test_a_runner_that_becomes_faster_late_is_timed_warm(tmp_path, small_data, log, cold_s, warm_up, visits):
    """Its steps sleep while it is cold, so they take a known time at least."""
    folder = slipping(tmp_path / "planted", f"cold-{cold_s}")
    usual = {"models": "mlp", "data_dir": small_data, "epochs": 0, "batch": 32, "warm_up": warm_up}
    (cell,) = cells_of(runner_dirs=[folder], runners=f"cold-{cold_s}", **usual)
    entry = measure(cell, log, rounds=2, visits=visits, timed=True)
    (row,) = make_rows([entry])
    assert all(round_.cold_s > cold_s / 2 for round_ in entry.rounds[:1]) and row.as_clocked.value > 32 / 0.005
    assert min(visit.worked_s for visit in entry.rounds[1].visits) > cold_s
