"""Rows on the Neural Engine, and the hosted workflow's Mac jobs. Stand-ins prove our logic, and nothing of Apple's."""

import json
import os
import shlex
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
import yaml

from played import MACHINES, playing
from samestep import paths
from samestep.hardware.host import host_platform
from samestep.plan.environments import read_environment
from samestep.plan.manifests import find_runners
from samestep.plan.selection import find_machine, select_cells
from samestep.plan.settings import load_settings, parse_assignments
from samestep.prepare.environments import ensure_environment
from samestep.schema import read_yaml
from support import FIXTURES

STAND_INS = FIXTURES / "stand-ins"
JOBS = yaml.safe_load((paths.WORKFLOW / ".github/workflows/ci.yaml").read_text())["jobs"]
MAC_JOB = JOBS["macos"]


@pytest.fixture(scope="module")
def core_ml(tmp_path_factory):
    """Sends a setup and further requests to the Core ML runner, built on the stand-in. Gives its replies and log."""
    if not shutil.which("swiftc"):
        pytest.skip("there is no swiftc")
    folder = tmp_path_factory.mktemp("coreml")
    for path in (*paths.RUNNERS.glob("coreml/*.swift"), *paths.KITS.glob("swift/*.swift"), STAND_INS / "CoreML.swift"):
        (folder / path.name).write_text(path.read_text().replace("import CoreML\n", ""))
    build = ["swiftc", "-wmo", "-parse-as-library", "-swift-version", "5", "-o", "runner", *folder.glob("*.swift")]
    subprocess.run(build, cwd=folder, check=True)

    def converse(behaviour, device, task, *requests):
        np.arange(4, dtype="<f4").tofile("floats")
        np.array([0, 1, 1, 0], "<i4").tofile("labels")
        setup = {
            **dict(verb="setup", protocol=1, runner="coreml", options={}, device=device, precision="fp16", threads=1),
            **dict(task=task, batch=2, batch_varies=False, shuffle=True, learning_rate=0.1, momentum=0.9, classes=2),
            **dict(images="floats", labels="labels", count=4, shape=[1, 1, 1], layers=[], parameters=[[2, 1], [2]]),
            **dict(context=0, optimizer={"name": "sgd"}),
        }
        done = subprocess.run(
            [folder / "runner", shutil.which("true"), "model.py"],
            input="".join(f"{json.dumps(x)}\n" for x in (setup, *requests)),
            env=os.environ | {"CORE_ML": behaviour},
            capture_output=True,
            text=True,
            check=True,
            timeout=120,
        )
        return list(map(json.loads, done.stdout.splitlines())), done.stderr

    return converse


@pytest.mark.slow
@pytest.mark.parametrize(
    ("behaviour", "device", "task", "key", "said"),
    [
        ("", "ane", "infer", "device", "ane"),
        ("", "ane", "train", "unsupported", "covers prediction only"),
        ("plans-cpu", "ane", "infer", "unsupported", "places no layer"),
        ("no-engine", "ane", "infer", "unavailable", "no Neural Engine"),
        ("no-engine", "cpu", "train", "device", "cpu"),
    ],
)
def test_coreml_claims_the_neural_engine_only_if_the_plan_uses_it(core_ml, behaviour, device, task, key, said):
    (reply,), _ = core_ml(behaviour, device, task)
    assert said in reply[key]


@pytest.mark.slow
def test_coreml_s_update_task_takes_each_batch_once_across_requests_and_loads(core_ml):
    np.array([3, 1, 0, 2], "<i4").tofile("batches")
    load, train = {"verb": "load", "path": "floats"}, {"verb": "train", "path": "batches", "batch": 2}
    requests = (load, train | {"steps": 2}, train | {"steps": 1}, load, train | {"steps": 1})
    (_, *replies), log = core_ml("", "cpu", "train", *requests)
    assert replies == [{}] * len(requests)
    assert list(map(json.loads, log.splitlines())) == [[3, 1], [0, 2], [3, 1], [3, 1]]


@pytest.mark.slow
def test_rlx_claims_the_neural_engine_only_if_the_plan_uses_it(log):
    prefix, _ = ensure_environment(read_environment(paths.ENVIRONMENTS / "rust", host_platform()), log)
    for path in (STAND_INS / "rlx_coreml.rs", paths.RUNNERS / "rlx/src/placement.rs"):
        shutil.copy(path, path.name)
    env = os.environ | {"PATH": f"{prefix / 'bin'}{os.pathsep}{os.environ['PATH']}"}
    subprocess.run(["rustc", "--edition=2024", "rlx_coreml.rs"], env=env, check=True)
    for system, engine_counts, verdict in [
        ("14.4", "1", "ane"),
        ("26.1", "0 0 3", "ane"),
        ("15.0", "0 0", "unsupported"),
        ("14.3.1", "1", "unavailable"),
        ("15.0", "0 none", "Core ML failed to plan"),
        ("15.0", "broken", "the model is broken"),
    ]:
        assert subprocess.check_output(["./rlx_coreml", system, *engine_counts.split()], text=True).startswith(verdict)


def test_mlxs_kernels_are_copied_out_of_cargos_folder(tmp_path):
    (library := tmp_path / "my target" / "mlx.metallib").parent.mkdir()
    library.write_text("kernels")
    script = ["sh", paths.RUNNERS / "rlx" / "keep_metallib.sh"]
    Path("samestep-rlx").write_bytes(b"\xff\0mlx.metallib\0")
    assert subprocess.run(script, capture_output=True).returncode
    Path("samestep-rlx").write_bytes(b"\xff\0mlx.metallib\0" + bytes(library) + b"\0more")
    assert not subprocess.run(script).returncode and Path("mlx.metallib").read_text() == "kernels"


def step_named(name, entry):
    """The words of one step of the hosted Mac job, for one line of its matrix."""
    (command,) = (step["run"] for step in MAC_JOB["steps"] if step.get("name") == name)
    settings = f"device={entry['device']} precision={entry.get('precision', 'fp32')}"
    command = command.replace("$SETTINGS", settings).replace("${{ matrix.runner }}", entry["runner"])
    command = command.replace("${{ matrix.model || 'mlp' }}", entry.get("model", "mlp"))
    return shlex.split(command.partition("2>&1")[0])


@pytest.mark.parametrize("entry", MAC_JOB["strategy"]["matrix"]["include"], ids=lambda x: "-".join(x.values()))
def test_a_hosted_mac_has_something_to_compile_in_every_job(entry, tmp_path, monkeypatch, small_data):
    words = step_named("Compile", entry)
    given = read_yaml(paths.WORKFLOW / words[words.index("--configfile") + 1]) | {"data_dir": small_data}
    given |= parse_assignments(words[words.index("--config") + 1 :])
    with playing(MACHINES["m5-max"], tmp_path, monkeypatch):
        settings = load_settings(given)
        assert all(cell.program for cell in select_cells(settings, find_machine(settings)))


def test_the_hosted_workflow_compiles_every_swift_runner_and_metal_feature():
    def recipe(runner, device):
        return runner.folder.name, runner.setups[device].build

    runners = find_runners()
    compiled = [recipe(runners[x["runner"]], x["device"]) for x in MAC_JOB["strategy"]["matrix"]["include"]]
    for runner in runners.values():
        for device in runner.setups.keys() & {"metal", "mlx", "ane"}:
            assert not runner.setups[device].build or recipe(runner, device) in compiled, (runner.name, device)
    assert not any(step.get("continue-on-error") for step in MAC_JOB["steps"] if step.get("name") == "Compile")


def test_the_hosted_mac_runs_the_readmes_first_command():
    readme = (paths.WORKFLOW / "README.md").read_text().splitlines()
    first = next(line for line in readme if line.startswith("python3 scripts/install.py"))
    assert any(first in step.get("run", "") for step in JOBS["first-command"]["steps"])
