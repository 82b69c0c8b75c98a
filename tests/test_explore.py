"""`samestep check --explore`: drawing networks, shrinking them, and finding faults with them."""

import re

import pytest
import yaml

from samestep.cli.explore import explore
from samestep.explore.drawing import draw_network
from samestep.explore.search import Explorer, selector, written_network
from samestep.explore.shrinking import kinds_in, shrink
from samestep.network.networks import NetworkSpec, resolve
from samestep.plan.cells import Outcome
from samestep.plan.manifests import Setup
from samestep.plan.problems import on_made_up_data
from samestep.plan.selection import find_machine, select_cells
from samestep.plan.settings import load_settings
from samestep.terms import LAYER_TYPES, TASKS
from support import cells_of, plant

EVERYTHING = Setup(protocol=2, layers=LAYER_TYPES, optimizers=("sgd", "adamw"), tasks=TASKS)


def fitted(written, image=(1, 28, 28)):
    spec = NetworkSpec.model_validate(written)
    if spec.input or spec.vocabulary:
        return on_made_up_data("drawn", spec, 0)
    return resolve("drawn", spec, (spec.windows,) if spec.windows else image, 10, 0)


@pytest.mark.parametrize("image", [(1, 28, 28), (3, 7, 12), (1, 1, 1)])
def test_drawn_networks_fit_and_cover_the_grammar(image):
    drawn = [draw_network(0, number, image, EVERYTHING) for number in range(200)]
    networks = [fitted(written, image) for written in drawn]
    assert set().union(*(x.needs for x in networks)) == set(LAYER_TYPES)
    assert {(x.task, x.optimizer.name) for x in networks} == {("train", "adamw"), *((task, "sgd") for task in TASKS)}
    assert max(written["batch"] for written in drawn) > 2**15
    assert len({x.key for x in networks}) > 120


def test_a_runner_is_drawn_only_what_it_has_and_the_seed_decides():
    setup = Setup(layers=("dense", "relu"), tasks=("train",))
    networks = [fitted(draw_network(3, number, (1, 28, 28), setup)) for number in range(40)]
    assert {(x.is_plain, x.task) for x in networks} == {(True, "train")}
    assert set().union(*(x.kinds for x in networks)) == {"dense", "relu", "flatten"}
    assert fitted(draw_network(3, 7, (1, 28, 28), setup)) == networks[7]
    assert [fitted(draw_network(4, number, (1, 28, 28), setup)) for number in range(5)] != networks[:5]


def test_shrinking_keeps_only_what_the_failure_needs():
    conv = {"conv": {"channels": 5, "kernel": 3, "stride": 2, "padding": 1, "bias": False}}
    inside = {"repeat": {"times": 2, "layers": [{"residual": {"body": ["tanh", "gelu"]}}]}}
    network = {"optimizer": "adamw", "layers": ["relu", conv, inside, {"maxpool": 3}, {"dense": "classes"}]}

    def fails(smaller):
        return "gelu" in kinds_in(smaller["layers"]) and "'stride': 2" in repr(smaller)

    smallest = shrink(network, fails)
    plain = {"channels": 1, "kernel": 1, "stride": 2, "padding": 0, "bias": True}
    assert (smallest["optimizer"], smallest["layers"]) == ("sgd", [{"conv": plain}, "gelu", {"dense": "classes"}])


def findings(done):
    return [yaml.safe_load(text) for text in done.stdout.split("\n\n")[1:] if text.strip()]


@pytest.mark.slow
def test_a_finding_is_printed_as_a_config_that_reproduces_it(project):
    project.settings["runner_dirs"] = plant(project.folder / "planted", "nesterov", "honest")
    assert not project.samestep("check", "honest", "--explore", "5").returncode
    done = project.samestep("check", "nesterov", "--explore", "3")
    (found,) = findings(done)
    assert done.returncode == 1 and "matches Nesterov momentum" in done.stdout
    assert found["networks"]["found"]["layers"] == [{"dense": "classes"}]
    (project.folder / "found.yaml").write_text(done.stdout.split("\n\n")[1])
    del project.settings["models"]
    again = project.samestep("check", "nesterov", "--configfile", "found.yaml")
    assert again.returncode == 1 and "nesterov found cpu: wrong" in again.stdout


def test_it_starts_from_a_model_that_failed(project):
    project.settings["runner_dirs"] = plant(project.folder / "planted", "nesterov")
    done = project.samestep("check", "nesterov", "--from", "mlp")
    (found,) = findings(done)
    assert done.returncode == 1 and "of 1 network, 1 wrong" in done.stdout
    assert (found["networks"]["found"]["batch"], found["networks"]["found"]["layers"]) == (
        8,
        [{"dense": {"units": 10}}],
    )
    assert "'cnn'" in project.samestep("check", "nesterov", "--from", "cnnn").stderr


@pytest.mark.parametrize("model", ["cnn", "resnet", "gpt"])
def test_a_written_network_is_the_network(model):
    (cell,) = cells_of(runners="torch", models=model)
    (again,) = cells_of(runners="torch", models="again", networks={"again": written_network(cell.problem)})
    assert again.problem.network.key == cell.problem.network.model_copy(update={"steps": None}).key


def test_a_compilers_own_error_is_printed(project):
    project.settings["runner_dirs"] = plant(project.folder / "planted", "miscompiled")
    done = project.samestep("check", "miscompiled", "--from", "mlp")
    assert "#   error: no kernel for this\n# Save" in done.stdout and len(findings(done)) == 1


@pytest.mark.slow
def test_it_finds_the_fault_in_candles_max_pool(project):
    done = project.samestep("check", "candle", "--explore", "25")
    layers = [x["networks"]["found"]["layers"] for x in findings(done)]
    assert any("maxpool" in kinds_in(x) and len(x) <= 4 for x in layers), done.stdout + done.stderr
    assert "it matches a max-pool whose gradient is multiplied by the share" in done.stdout


@pytest.mark.slow
@pytest.mark.parametrize("runner", ["torch", "jax"])
def test_random_networks_of_the_grammar_pass(project, runner):
    done = project.samestep("check", runner, "--explore", "20")
    assert not done.returncode and "of 20 networks, 20 ok" in done.stdout, done.stdout + done.stderr


@pytest.mark.slow
def test_a_runner_of_few_shapes_is_tried_on_those(project):
    done = project.samestep("check", "floor", "--explore", "8")
    assert not done.returncode and int(re.search(r"(\d+) ok", done.stdout)[1]) >= 4, done.stdout


def test_two_faults_in_the_same_layers_are_two_findings(log, monkeypatch):
    def outcome(self, network, explain=False):
        broken = network["optimizer"] == "adamw" or "'stride': 2" in repr(network)
        return Outcome(status="wrong" if broken else "ok")

    monkeypatch.setattr(Explorer, "outcome", outcome)
    settings = load_settings({"runners": "torch", "models": "mlp"})
    explorer = Explorer(cells_of(runners="torch", models="mlp")[0], settings, find_machine(settings), log)
    explorer.explore(40)
    assert {x.network["optimizer"] for x in explorer.findings} == {"sgd", "adamw"}
    assert sum(len(x.drawn) for x in explorer.findings) == explorer.counts["wrong"] > 2 * len(explorer.findings)


def test_ctrl_c_prints_what_was_found(monkeypatch, capsys, small_data):
    def outcome(self, network, explain=False):
        if self.findings and self.counts["wrong"]:
            raise KeyboardInterrupt
        return Outcome(status="wrong", reason="planted")

    monkeypatch.setattr(Explorer, "outcome", outcome)
    settings = load_settings({"runners": "numpy", "data_dir": small_data, "threads": 1})
    with pytest.raises(KeyboardInterrupt):
        explore(settings, find_machine(settings), 50, any_device=False)
    printed = capsys.readouterr().out
    assert "of 1 network, 1 wrong" in printed and "# wrong, in 1 network: planted" in printed


def test_ctrl_c_while_shrinking_prints_the_smallest_failure_so_far(monkeypatch, capsys, small_data):
    tried = []

    def outcome(self, network, explain=False):
        if network not in tried:
            tried.append(network)
        if len(tried) == 4:
            raise KeyboardInterrupt
        return Outcome(status="ok") if len(tried) == 3 else Outcome(status="wrong", reason=f"try {len(tried)}")

    monkeypatch.setattr(Explorer, "outcome", outcome)
    settings = load_settings({"runners": "torch", "data_dir": small_data, "threads": 1})
    with pytest.raises(KeyboardInterrupt):
        explore(settings, find_machine(settings), 50, any_device=False)
    _, config = capsys.readouterr().out.split("\n\n")[:2]
    assert "cut short" in config and "# wrong, in 1 network: try 2" in config
    assert yaml.safe_load(config)["networks"]["found"] == tried[1]


def test_each_version_is_explored_under_its_own_name():
    settings = load_settings({"runners": "nump*@2.3.5,numpy@2.2.6,numpy", "models": "mlp"})
    cells = select_cells(settings, find_machine(settings))
    assert [selector(cell, settings) for cell in cells] == ["numpy@2.3.5", "numpy@2.2.6", "numpy"]
