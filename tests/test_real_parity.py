"""Faults planted in a ResNet and a GPT must be `wrong` and rightly named; honest runners must pass."""

from pathlib import Path

import pytest

from samestep.reference.undone import undone_weights
from samestep.schema import read_yaml
from samestep.terms import LAYER_TYPES
from support import cells_of, check, plant

pytestmark = pytest.mark.slow

NETWORKS = read_yaml(Path(__file__).with_name("real-networks.yaml"))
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


@pytest.mark.parametrize(("runner", "batch"), [("mlx", 7), ("jax-0.4", 13)])
def test_a_long_sum_in_a_batch_norm_is_not_taken_for_another_epsilon(log, runner, batch):
    networks = {"raw": {"learning_rate": 0.01, "batch": batch, "layers": ["batchnorm", {"dense": "classes"}]}}
    (cell,) = cells_of(runners=runner, models="raw", networks=networks, epochs=0)
    assert "epsilon" not in check(cell, log)[1]


def test_a_switch_that_a_long_sum_flips_is_not_taken_for_reduced_precision(log):
    (cell,) = cells_of(runners="torch-tuned", models="small-resnet", **NETWORKS)
    assert "TF32" not in check(cell, log)[1]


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


def test_only_a_weight_that_merely_scales_a_batch_norm_s_input_is_undone():
    *usual, odd = cells_of(runners="torch", models="resnet,gpt,undone", networks=UNDONE)
    assert [undone_weights(cell.problem.network) for cell in usual] == [{}, {}]
    due = {"conv1.weight": "batchnorm1.running_var", "batchnorm1.weight": "batchnorm2.running_var"}
    assert undone_weights(odd.problem.network) == due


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
