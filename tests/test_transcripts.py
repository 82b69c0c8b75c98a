"""The golden transcripts, which the harness and every kit must follow, and a runner of the first release."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
import yaml
from pydantic import TypeAdapter

from samestep import protocol
from samestep.driver.session import setup_request
from samestep.errors import CellError
from samestep.hardware.host import host_platform
from samestep.plan.manifests import find_runners
from samestep.plan.programs import Programs
from samestep.plan.selection import find_machine, select_cells
from samestep.plan.settings import load_settings
from samestep.prepare.builds import install
from samestep.prepare.data import ensure_data
from support import FIXTURES, cells_of, check

ECHO, FIRST_RELEASE = FIXTURES / "echo", FIXTURES / "first-release-example"
TRANSCRIPTS = {x.stem: yaml.safe_load(x.read_bytes()) for x in sorted((FIXTURES / "transcripts").glob("*.yaml"))}
TYPES = {".f32": "<f4", ".i32": "<i4"}
each_transcript = pytest.mark.parametrize("transcript", TRANSCRIPTS.values(), ids=TRANSCRIPTS)


def as_bytes(name, values):
    return np.array(values, TYPES[Path(name).suffix]).tobytes()


def essence(value):
    """A value without the keys that say nothing, and with its numbers rounded as float32 would."""
    if isinstance(value, dict):
        return {key: essence(item) for key, item in value.items() if item not in (0, None, [], [0, 0])}
    if isinstance(value, list):
        return list(map(essence, value))
    return float(f"{value:.6g}") if isinstance(value, float) else value


def with_later_keys(value):
    """A request as a later version of the protocol might send it."""
    if isinstance(value, dict):
        return {key: x if key == "options" else with_later_keys(x) for key, x in value.items()} | {"later": [None]}
    return list(map(with_later_keys, value)) if isinstance(value, list) else value


def with_the_keys_of(model, value):
    """A value with only those keys that the model has. A runner ignores the others."""
    if isinstance(model, dict):
        return {key: with_the_keys_of(model[key], value[key]) for key in model}
    if isinstance(model, list):
        return [with_the_keys_of(*pair) for pair in zip(model, value, strict=True)]
    return value


@pytest.fixture(
    scope="module",
    params=["echo", *(pytest.param(f"echo-{kit}", marks=pytest.mark.slow) for kit in ("rust", "julia", "swift"))],
)
def echo(request, tmp_path_factory):
    """Sends requests to an echo runner, and gives its replies."""
    if request.param == "echo-swift" and not shutil.which("swiftc"):
        pytest.skip("there is no swiftc")
    runner = find_runners([ECHO])[request.param]
    try:
        program = Programs(host_platform(), {}, None).make(runner.folder, runner.setups["cpu"], "cpu")
        installed = install(program, tmp_path_factory.mktemp("echo") / "log")
    except CellError as error:
        if error.status != "unavailable":
            raise
        pytest.skip(error.reason)

    def converse(requests):
        command = [installed.expand(word) for word in program.setup.command]
        env = os.environ | {"PATH": installed.search_path, "PYTHONPATH": installed.places["kit"]}
        lines = "".join(f"{json.dumps(x)}\n" for x in requests)
        return list(map(json.loads, subprocess.check_output(command, input=lines.encode(), env=env).splitlines()))

    return converse


@each_transcript
def test_a_kit_follows_the_transcript(echo, transcript):
    for name, values in transcript["files"].items():
        Path(name).write_bytes(as_bytes(name, values))
    exchanges = transcript["exchanges"]
    for exchange, reply in zip(exchanges, echo([with_later_keys(x["request"]) for x in exchanges]), strict=True):
        due = exchange["reply"]
        if "details" in reply:
            assert protocol.Hello.model_validate(reply).device_name == due["device_name"]
            reply["details"]["read"] = json.loads(reply["details"]["read"])
        reasons = {key: "..." for key, value in reply.items() if due.get(key) == "..." and isinstance(value, str)}
        assert essence(reply | reasons) == essence(due)
        for name, values in exchange.get("writes", {}).items():
            assert Path(name).read_bytes() == as_bytes(name, values)


def data_of(transcript):
    """The settings that give the harness the transcript's data."""
    if text := transcript["cell"].get("text"):
        Path("text.txt").write_text(text)
        return {"text": "text.txt"}
    files, shape = transcript["files"], transcript["exchanges"][0]["request"]["shape"]
    x, y = np.reshape(files["images.f32"], (-1, *shape)), files["labels.i32"]
    np.savez("data.npz", x_train=x, y_train=y, x_test=x, y_test=y)
    return {"data_dir": "data.npz"}


@each_transcript
def test_the_harness_sends_the_transcript_s_requests(transcript, log, monkeypatch):
    monkeypatch.setenv("SAMESTEP_CACHE", "cache")
    setup, *others = (exchange["request"] for exchange in transcript["exchanges"])
    chosen = {"runner_dirs": ECHO, "runners": "echo", "models": "n", "threads": 1}
    settings = load_settings(transcript["cell"] | data_of(transcript) | chosen)
    (cell,) = select_cells(settings, find_machine(settings), extra="varying-batch" if setup["batch_varies"] else None)
    split = ensure_data(cell.problem.dataset, log)[setup["task"] == "infer"]
    sent = json.loads(json.dumps(setup_request(cell, split).model_dump()))
    for key in ("images", "labels"):
        assert Path(sent[key]).read_bytes() == as_bytes(setup[key], transcript["files"][setup[key]])
        sent[key] = setup[key]
    assert with_the_keys_of(setup, sent) == setup
    assert [TypeAdapter(protocol.Request).validate_python(x).model_dump() for x in others] == others


@pytest.fixture(params=["as released", "without its layers key"])
def first_release(request, tmp_path, small_data):
    """The settings that select a copy of the first release's example."""
    folder = shutil.copytree(FIRST_RELEASE, tmp_path / "my-numpy")
    if request.param != "as released":
        manifest = yaml.safe_load((folder / "runner.yaml").read_text())
        del manifest["layers"]
        (folder / "runner.yaml").write_text(yaml.safe_dump(manifest))
    return {"runner_dirs": folder, "runners": "my-numpy", "data_dir": small_data}


@pytest.mark.slow
def test_the_first_release_s_example_passes(first_release, log):
    (cell,) = cells_of(models="mlp", **first_release)
    assert not check(cell, log, full=True, timed=True)[1]


def test_the_first_release_s_example_is_never_started_on_anything_new(first_release):
    networks = {
        "no-bias": {"learning_rate": 0.1, "layers": [{"dense": {"units": "classes", "bias": False}}]},
        "adamw": {"learning_rate": 0.1, "optimizer": "adamw", "layers": [{"dense": "classes"}]},
    }
    cells = cells_of(models=["resnet", "gpt", *networks], networks=networks, **first_release)
    assert [(cell.program, cell.outcome.status) for cell in cells] == [(None, "unsupported")] * 4
    for cell, lacked in zip(cells, ("batchnorm", "attention", "bias", "adamw"), strict=True):
        assert lacked in cell.outcome.reason
