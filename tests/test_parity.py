"""Faults planted in a real runner, on real MNIST, must be `wrong`; honest runners must pass."""

import json

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from support import cells_of, check, plant, write_idx

FAULTS = {
    "no-momentum": "no momentum",
    "nesterov": "Nesterov momentum",
    "dampening": "dampening of 0.1",
    "learning-rate": "a learning rate 1.05 times too large",
    "summed-loss": "summed over the batch",
    "frozen-layer": "1.weight",
    "frozen-biases": "biases that are not updated",
    "weight-decay": "weight decay of 0.0001",
    "bf16": "rounded to bf16",
    "tf32": "rounded to TF32",
    "half-batch": "half of each batch",
    "momentum-survives-load": "survives `load`",
    "momentum-lost-between-calls": "lost between requests",
}
LIGHT_AND_HEAVY = pytest.mark.parametrize("runners", ["numpy", pytest.param("torch,jax", marks=pytest.mark.slow)])


def planted(tmp_path, fault, manifest=None, **overrides):
    (cell,) = cells_of(runner_dirs=[plant(tmp_path / "planted", fault, **manifest or {})], runners=fault, **overrides)
    return cell


@pytest.mark.parametrize(
    ("model", "fault"),
    [*((model, fault) for model in ("mlp", "cnn") for fault in FAULTS), ("cnn", "flatten-order")]
    + [("infer", fault) for fault in ("bf16", "tf32", "flatten-order")],
)
def test_a_planted_fault_is_wrong(tmp_path, log, model, fault):
    checked, reason = check(planted(tmp_path, fault, models=model), log)
    assert checked.parity.score > 16
    assert checked.parity.tensor in reason or "NaN" in reason
    assert FAULTS.get(fault, "channels last") in reason.partition("it matches")[2], reason


@pytest.mark.parametrize(
    ("fault", "said", "right"),
    [
        ("second-pool", "right at dense1 and first off at conv2, after passing maxpool2, relu2", "dense1"),
        ("first-pool", "right at conv2 and first off at conv1, after passing maxpool1, relu1", "conv2"),
        ("learning-rate", "already the last layer, dense1", None),
        ("no-momentum", "every layer's gradient is right in the first step", None),
    ],
)
def test_the_layer_at_which_a_gradient_goes_wrong_is_named(tmp_path, log, fault, said, right):
    checked, reason = check(planted(tmp_path, fault, models="cnn", batch=8), log)
    assert said in reason
    assert not right or checked.parity.tensors[f"{right}.weight"][1] <= 16


def test_a_row_that_passes_at_once_gets_no_inquiry(tmp_path, log, monkeypatch):
    monkeypatch.setattr("samestep.driver.session.Session.another", lambda *_: pytest.fail("a second process"))
    monkeypatch.setattr("samestep.measure.inquiry.conduct", lambda *_: pytest.fail("an experiment"))
    checked, reason = check(planted(tmp_path, "honest", models="cnn", batch=8), log, timed=True)
    assert not reason and not checked.parity.rounding


@pytest.mark.parametrize(("fault", "said"), [("noisy", ""), ("noisy-and-biased", "the error repeats in a small probe")])
def test_an_error_is_rounding_only_if_it_does_not_repeat(project, fault, said):
    """Both are over the limit by about as much. The inquiry is made once, however many rounds follow."""
    networks = {"smooth": {"learning_rate": 0.2, "layers": [{"dense": 32}, "tanh", {"dense": "classes"}]}}
    (project.folder / "samestep.yaml").write_text(json.dumps({"networks": networks}))
    runner_dirs = plant(project.folder / "planted", fault)
    project.matrix(runner_dirs=runner_dirs, runners=f"numpy,{fault}", models="smooth", rounds=2)
    row = project.by_runner()[fault]
    assert 16 < float(row["parity"]) < 200 and said in row["reason"], row
    assert (row["status"], row["differs"], bool(row["speed"])) == (
        ("wrong", "", False) if said else ("ok", "rounding", True)
    )
    assert said or (project.folder / f"{fault}.note").read_text().count("started") == 4
    assert project.by_runner()["numpy"]["differs"] == ""


@pytest.mark.parametrize("model", ["mlp", pytest.param("cnn", marks=pytest.mark.slow)])
@pytest.mark.parametrize("fault", ["honest", "skips-steps"])
def test_the_full_training_catches_a_runner_that_is_honest_only_during_the_check(tmp_path, log, model, fault):
    checked, reason = check(planted(tmp_path, fault, models=model), log, full=True)
    assert checked.parity.score <= 16 and not checked.parity.weak
    assert "after the full training" in reason if fault == "skips-steps" else not reason


@pytest.mark.parametrize(
    "overrides",
    [
        pytest.param({"models": "mlp", "hidden": 16384}, marks=pytest.mark.slow),
        {"models": "mlp", "hidden": 2048, "seed": 1, "batch": 20},
        {"models": "mlp", "hidden": 1, "seed": 2, "batch": 1},
        {"models": "cnn", "seed": 3, "batch": 500},
        {"models": "cnn", "seed": 4, "batch": 1, "shuffle": False},
        {"models": "infer", "batch": 1, "shuffle": False},
    ],
    ids=str,
)
@LIGHT_AND_HEAVY
def test_correct_runners_pass_at_other_sizes(log, runners, overrides):
    for cell in cells_of(runners=runners, **overrides):
        assert not check(cell, log)[1], cell.label


@pytest.mark.slow
def test_weight_decay_is_still_seen_at_the_greatest_width(tmp_path, log):
    assert check(planted(tmp_path, "weight-decay", models="mlp", hidden=16384), log)[1]


def test_a_check_too_weak_to_see_a_planted_fault_says_so(tmp_path, log):
    timid = {"timid": {"layers": [{"dense": 16}, "relu", {"dense": 10}], "learning_rate": 1e-4}}
    checked, reason = check(planted(tmp_path, "honest", networks=timid, models="timid"), log)
    assert not reason and "weight decay" in checked.parity.weak


@pytest.mark.parametrize(
    ("fault", "said"), [("bf16", ""), ("honest", "computed in fp32"), ("no-momentum", "is off by")]
)
def test_reduced_precision_has_its_own_standard(tmp_path, log, fault, said):
    _, reason = check(planted(tmp_path, fault, {"precisions": "bf16"}, models="mlp", precision="bf16"), log)
    assert said in reason and bool(said) == bool(reason)


def test_a_declared_deviation_is_marked_and_has_a_limit(tmp_path, log):
    manifest = {"deviation": {"reason": "rounds its products", "limit": 5000}}
    checked, reason = check(planted(tmp_path, "tf32", manifest, models="mlp"), log)
    assert not reason and checked.parity.deviation == "rounds its products"
    assert check(planted(tmp_path, "no-momentum", manifest, models="mlp"), log)[1]


@st.composite
def networks(draw):
    rows, columns = shape = draw(st.tuples(st.integers(8, 28), st.integers(8, 28)))
    activation, layers = st.sampled_from(["relu", "tanh"]), []
    for _ in range(draw(st.integers(0, 3))):
        padding, stride = draw(st.integers(0, 2)), draw(st.integers(1, 2))
        kernel = draw(st.integers(1, min(5, rows + 2 * padding, columns + 2 * padding)))
        layers.append(
            {"conv": {"channels": draw(st.integers(1, 9)), "kernel": kernel, "stride": stride, "padding": padding}}
        )
        rows, columns = ((side + 2 * padding - kernel) // stride + 1 for side in (rows, columns))
        pool = draw(st.integers(1, min(3, rows, columns)))
        layers += draw(st.permutations(draw(st.lists(activation, max_size=1)) + [{"maxpool": pool}] * (pool > 1)))
        rows, columns = rows // pool, columns // pool
    for _ in range(draw(st.integers(0, 3))):
        layers += [{"dense": draw(st.integers(1, 70))}, *draw(st.lists(activation, max_size=1))]
    return shape, [*layers, {"dense": "classes"}]


@LIGHT_AND_HEAVY
@settings(max_examples=12, derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck))
@given(networks(), st.integers(2, 10), st.integers(1, 70), st.booleans(), st.sampled_from(["train", "train", "infer"]))
def test_drawn_networks_pass(tmp_path_factory, small_arrays, runners, drawn, classes, batch, shuffle, task):
    ((rows, columns), layers), folder = drawn, tmp_path_factory.mktemp("drawn")
    top, left = (28 - rows) // 2, (28 - columns) // 2
    crop = (x[:512, top : top + rows, left : left + columns] if x.ndim > 1 else x[:512] % classes for x in small_arrays)
    spec = {"drawn": {"layers": layers, "learning_rate": 0.02, "task": task}}
    common = {"data_dir": write_idx(folder, list(crop)), "batch": batch, "shuffle": shuffle}
    for cell in cells_of(runners=runners, networks=spec, models="drawn", **common):
        assert not check(cell, folder / "log")[1], cell.runner
