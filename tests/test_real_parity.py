"""Faults planted in a ResNet and a GPT must be `wrong` and rightly named; honest runners must pass."""

from pathlib import Path

import pytest

from samestep.schema import read_yaml
from samestep.terms import LAYER_TYPES
from support import cells_of, check, plant

pytestmark = pytest.mark.slow

NETWORKS = read_yaml(Path(__file__).with_name("real-networks.yaml"))
# Large enough for channels-last batch norm to flip switches in every trial.
NETWORKS["networks"]["wider-resnet"] = NETWORKS["networks"]["small-resnet"] | {"batch": 96}
MANIFEST = {
    "environment": "torch",
    "command": ["{python}", "{dir}/in_torch.py"],
    "protocol": 2,
    "layers": LAYER_TYPES,
    "optimizers": ["sgd", "adamw"],
}
WIDE = {
    "wide-adamw": {
        "optimizer": "adamw",
        "learning_rate": 0.001,
        "batch": 8,
        "layers": [{"conv": 2}, {"conv": {"channels": 7, "kernel": 1}}, {"dense": "classes"}],
    }
}
FAULTS = [
    ("gpt", "tanh-gelu", "tanh GELU"),
    ("gpt", "epsilon", "epsilon of 0.001"),
    ("resnet", "epsilon", "epsilon of 0.001"),
    ("gpt", "unbiased", "unbiased variance"),
    ("resnet", "unbiased", "unbiased variance"),
    ("resnet", "stale-statistics", "running statistics that are not updated"),
    ("gpt", "no-mask", "no causal mask"),
    ("gpt", "no-scale", "no attention scale"),
    ("gpt", "no-residual", "dropped residual"),
    ("gpt", "no-bias-correction", "without bias correction"),
    ("gpt", "l2", "L2 in place"),
    ("gpt", "decay-everywhere", "decay on every tensor"),
    ("gpt", "scaled-gradient", "gradients 1.05 times too large"),
    ("resnet", "scaled-gradient", "1.05 times too large"),
]


def planted(folder, fault, model, **overrides):
    runner_dirs = [plant(folder / "planted", fault, **MANIFEST)]
    (cell,) = cells_of(runner_dirs=runner_dirs, runners=fault, models=model, **NETWORKS, **overrides)
    return cell


@pytest.mark.parametrize(("model", "fault", "name"), FAULTS)
def test_a_planted_fault_is_wrong_and_named(tmp_path, log, model, fault, name):
    checked, reason = check(planted(tmp_path, fault, f"small-{model}"), log)
    assert checked.parity.score > 16 or (model, fault) == ("resnet", "unbiased")
    assert name in reason.partition("it matches")[2], reason


@pytest.mark.parametrize("model", ["small-resnet", "small-gpt", "odd-images", "odd-text"])
def test_the_runner_passes_without_them(tmp_path, log, model):
    checked, reason = check(planted(tmp_path, "honest", model), log, full=True)
    assert not reason and not checked.parity.weak


def test_rounding_that_adam_magnifies_behind_a_batch_norm_is_no_fault_but_a_real_one_still_is(tmp_path, log):
    (cell,) = cells_of(runners="jax", models="odd-images", seed=9, **NETWORKS)
    assert not check(cell, log)[1]
    assert "decay on every tensor" in check(planted(tmp_path, "decay-everywhere", "odd-images", seed=9), log)[1]


@pytest.mark.parametrize("runner", ["torch", "rlx"])
def test_a_wide_layer_does_not_make_the_check_under_sgd_diverge(log, runner):
    (cell,) = cells_of(runners=runner, models="wide-adamw", networks=WIDE, epochs=0)
    assert not check(cell, log)[1]


def test_that_check_still_sees_a_gradients_scale(tmp_path, log):
    runner_dirs = [plant(tmp_path / "planted", "scaled-gradient", **MANIFEST)]
    (cell,) = cells_of(runner_dirs=runner_dirs, runners="scaled-gradient", models="wide-adamw", networks=WIDE, epochs=0)
    assert "gradients 1.05 times too large" in check(cell, log)[1]


@pytest.mark.parametrize(
    ("runner", "keys", "layers"),
    [
        ("mlx", {"batch": 7}, ["batchnorm"]),
        ("mlx", {"batch": 1024}, ["batchnorm", "relu"]),
        ("torch-tuned", {"batch": 64}, [{"conv": 9}, "batchnorm"]),
        ("iree-shifted-conv", {"batch": 16, "task": "infer"}, [{"conv": {"channels": 20, "kernel": 1}}]),
    ],
)
def test_a_long_sum_is_rounding(log, runner, keys, layers):
    networks = {"long": {"learning_rate": 0.01, "layers": [*layers, {"dense": "classes"}]} | keys}
    (cell,) = cells_of(runners=runner, models="long", networks=networks, epochs=0)
    checked, reason = check(cell, log, timed=True)
    assert not reason and bool(checked.parity.rounding) == (checked.parity.score > 16)
    assert runner != "mlx" or checked.parity.rounding  # the others' sums depend on the width of the CPU's vectors


def test_a_gradient_that_nearly_cancels_may_round_as_coarsely_as_tf32(log):
    layers = [{"conv": {"channels": 4, "kernel": 1}}, "gelu", "batchnorm", "avgpool", {"dense": "classes"}]
    networks = {"cancelling": {"learning_rate": 0.01, "batch": 33, "layers": layers}}
    (cell,) = cells_of(runners="mlx", models="cancelling", networks=networks, epochs=0, seed=7)
    checked, reason = check(cell, log)
    assert not reason and checked.parity.rounding


@pytest.mark.parametrize(
    ("fault", "shown"),
    [
        ("honest", ""),
        ("one-percent", "1.01 times too large"),
        ("epsilon", "epsilon of 0.0001"),
        ("unbiased", "unbiased variance"),
        ("tf32", "a small probe"),
        ("leaky", "a small probe"),
        ("large-tf32", "its smooth twin"),
        ("large-relu", "the timed process"),
    ],
)
@pytest.mark.parametrize("model", ["wider-resnet", pytest.param("resnet", marks=pytest.mark.exhaustive)])
def test_a_fault_on_top_of_coarse_rounding_is_wrong(tmp_path, log, model, fault, shown):
    checked, reason = check(planted(tmp_path, f"nhwc-{fault}", model, epochs=0), log)
    assert checked.parity.score > 16 and shown in reason and bool(reason) == bool(shown), reason
    assert bool(checked.parity.rounding) == (fault == "honest")


@pytest.mark.parametrize(
    ("fault", "declared", "said"),
    [
        ("epsilon-hat", False, "may declare as `epsilon-hat`"),
        ("epsilon-hat", True, ""),
        ("honest", True, "against its"),
    ],
)
def test_the_reference_follows_a_declared_convention_and_no_other(tmp_path, log, fault, declared, said):
    manifest = MANIFEST | {"conventions": {"epsilon-hat": "Its docs say so."} if declared else {}}
    adam = {"optimizer": {"name": "adamw", "epsilon": 1e-6}, "learning_rate": 0.001, "batch": 16}
    networks = {"adam": adam | {"layers": [{"dense": 32}, "tanh", {"dense": "classes"}]}}
    (cell,) = cells_of(
        runner_dirs=[plant(tmp_path / "p", fault, **manifest)], runners=fault, models="adam", networks=networks
    )
    checked, reason = check(cell, log)
    assert said in reason and bool(reason) == bool(said), reason
    assert checked.parity.limit == 16 and bool(checked.parity.conventions) == declared


UNDONE = {
    "undone": {
        "optimizer": "adamw",
        "learning_rate": 0.001,
        "batch": 33,
        "layers": [
            {"conv": {"channels": 4, "kernel": 1, "bias": False}},
            "batchnorm",
            "batchnorm",
            {"dense": "classes"},
        ],
    }
}


def test_an_undone_weight_s_rounding_is_no_fault_but_a_real_one_beside_it_still_is(tmp_path, log):
    (cell,) = cells_of(runners="tensorflow", models="undone", networks=UNDONE, epochs=0)
    assert not check(cell, log)[1]
    runner_dirs = [plant(tmp_path / "planted", "scaled-gradient", **MANIFEST)]
    (cell,) = cells_of(runner_dirs=runner_dirs, runners="scaled-gradient", models="undone", networks=UNDONE, epochs=0)
    assert "gradients 1.05 times too large" in check(cell, log)[1]


@pytest.mark.parametrize("runner", ["tensorflow", "torch-xla"])
def test_an_undone_weight_s_rounding_is_no_fault_under_sgd(log, runner):
    layers = [{"conv": {"channels": 1, "kernel": 1}}, "batchnorm", {"dense": "classes"}]
    networks = {"single": {"learning_rate": 0.01, "batch": 7, "layers": layers}}
    (cell,) = cells_of(runners=runner, models="single", networks=networks, epochs=0)
    assert not check(cell, log)[1]
