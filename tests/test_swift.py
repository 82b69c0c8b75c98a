"""What can be known of the Swift runners without a Mac: their syntax, their builds' sources, and Core ML's model."""

import json
import subprocess
from pathlib import Path

import numpy as np
import pytest
import tree_sitter_swift
from tree_sitter import Language, Parser

from samestep import paths
from samestep.errors import CellError
from samestep.hardware.host import host_platform
from samestep.network.built_in import BUILT_IN
from samestep.network.networks import NetworkSpec, resolve
from samestep.plan.environments import read_environment
from samestep.plan.manifests import read_manifest
from samestep.prepare.environments import ensure_environment
from samestep.protocol import layer_tree
from samestep.schema import read_yaml

TESTS = Path(__file__).parent
NETWORKS = BUILT_IN | read_yaml(TESTS / "networks.yaml")["networks"]
KINDS = {"dense": "innerProduct", "conv": "convolution", "maxpool": "pooling", "flatten": "flatten"}


def syntax_errors(source):
    """The numbers of the lines that do not parse."""
    nodes, lines = [Parser(Language(tree_sitter_swift.language())).parse(source).root_node], []
    while nodes:
        node = nodes.pop()
        lines += [node.start_point.row + 1] if node.is_error or node.is_missing else []
        nodes += node.children
    return lines


@pytest.mark.parametrize("path", sorted(paths.RUNNERS.rglob("*.swift")), ids=lambda x: f"{x.parent.name}/{x.name}")
def test_swift_parses(path):
    assert syntax_errors(path.read_bytes()) == []
    assert syntax_errors(path.read_bytes().replace(b"{", b"", 1)), "the parser would not notice a mistake"


@pytest.mark.parametrize("framework", ["mpsgraph", "coreml"])
def test_builds_name_every_source(framework):
    folder = paths.RUNNERS / framework
    for runner in read_manifest(folder / "runner.yaml"):
        for setup in runner.setups.values():
            words = (word.format(dir=folder, kit=paths.KITS / setup.kit, build="") for word in setup.build.command)
            named = {Path(word) for word in words if word.endswith(".swift")}
            assert named == {*folder.glob("*.swift"), *(paths.KITS / "swift").glob("*.swift")}


@pytest.fixture(scope="module")
def python(tmp_path_factory):
    try:
        environment = read_environment(paths.ENVIRONMENTS / "coreml", host_platform())
        return ensure_environment(environment, tmp_path_factory.mktemp("coreml") / "log")[1]
    except CellError as error:
        if error.status != "unavailable":
            raise
        pytest.skip(error.reason)


@pytest.fixture(scope="module", params=["mlp", "infer", "strided"])
def made(request, python, tmp_path_factory):
    """A network, its weights, and the model that the runner's script makes of them."""
    folder = tmp_path_factory.mktemp("model")
    network = resolve(request.param, NetworkSpec.model_validate(NETWORKS[request.param]), (1, 28, 28), 10, 16)
    weights = np.random.default_rng(0).standard_normal(network.size, np.float32)
    weights.tofile(folder / "weights")
    setup = network.model_dump() | {"shape": [1, 28, 28], "classes": 10, "batch": 32, "momentum": 0.9}
    setup["parameters"] = list(network.parameters.values())
    setup["layers"] = layer_tree(network.layers)
    script = paths.RUNNERS / "coreml" / "model.py"
    subprocess.run([python, "-I", script, json.dumps(setup), "weights", "made.mlmodel"], cwd=folder, check=True)
    describe = [python, "-I", TESTS / "fixtures" / "coreml_describe.py", folder / "made.mlmodel"]
    return network, weights, json.loads(subprocess.check_output(describe))


def test_the_model_is_the_layer_list(made):
    network, weights, model = made
    blob, stored = "image", []
    for index, layer in enumerate(network.layers):
        entry = model["neuralNetwork"]["layers"][index]
        assert (entry["name"], entry["input"]) == (f"layer{index}", [blob])
        (blob,) = entry["output"]
        body = entry[KINDS.get(layer.type, "activation")]
        if layer.tensors:
            stored += body["weights"]["floatValue"] + body["bias"]["floatValue"]
            assert entry.get("isUpdatable", False) == (network.task == "train")
        if layer.type in ("conv", "maxpool"):
            assert (body["kernelSize"], body["stride"]) == ([str(layer.kernel)] * 2, [str(layer.stride)] * 2)
            borders = body["valid"]["paddingAmounts"]["borderAmounts"]
            edges = [int(border.get(edge, 0)) for border in borders for edge in ("startEdgeSize", "endEdgeSize")]
            assert edges == [getattr(layer, "padding", 0)] * 4
        if layer.type in ("relu", "tanh"):
            assert [name.lower() for name in body] == [layer.type]
    assert blob == "logits"
    np.testing.assert_array_equal(np.array(stored, np.float32), weights)  # Core ML's layouts are the protocol's


def test_the_model_trains_as_asked(made):
    network, _, model = made
    assert model.get("isUpdatable", False) == (network.task == "train")
    if network.task == "infer":
        assert [output["name"] for output in model["description"]["output"]] == ["logits"]
        return
    update = model["neuralNetwork"]["updateParams"]
    optimiser = {name: value["defaultValue"] for name, value in update["optimizer"]["sgdOptimizer"].items()}
    assert optimiser == {"learningRate": network.learning_rate, "miniBatchSize": "32", "momentum": 0.9}
    assert not update["shuffle"].get("defaultValue")
    assert [feature["name"] for feature in model["description"]["trainingInput"]] == ["image", "probabilities_true"]
