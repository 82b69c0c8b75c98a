"""Rows on the Neural Engine, and the hosted workflow's Mac jobs. Stand-ins prove our logic, and nothing of Apple's."""

import json
import os
import shlex
import shutil
import subprocess
import sys

import numpy as np
import pytest
import yaml

from played import MACHINES, playing
from samestep import paths
from samestep.hardware.host import host_platform
from samestep.plan.environments import read_environment
from samestep.plan.selection import find_machine, select_cells
from samestep.plan.settings import load_settings, parse_assignments
from samestep.prepare.environments import ensure_environment
from support import FIXTURES

STAND_INS = FIXTURES / "stand-ins"
MAC_JOB = yaml.safe_load((paths.WORKFLOW / ".github/workflows/ci.yaml").read_text())["jobs"]["macos"]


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
        ("", "ane", "train", "device", "ane"),
        ("plans-cpu", "ane", "infer", "unsupported", "places no layer"),
        ("trains-on-cpu", "ane", "train", "unsupported", "confines training to the CPU"),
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
    for plan, verdict in {
        "5 0 1 0": "ane",
        "6 0 0 0": "unsupported",
        "0 4 0 2": "unsupported",
        "": "unavailable",
    }.items():
        assert subprocess.check_output(["./rlx_coreml", *plan.split()], text=True).startswith(verdict)


def mac_command(verb, **matrix):
    """The words of the hosted Mac job's step that runs this verb."""
    (command,) = (x["run"] for x in MAC_JOB["steps"] if x.get("run", "").startswith(f"samestep {verb} "))
    for key, value in matrix.items():
        command = command.replace(f"${{{{ matrix.{key} }}}}", value)
    return shlex.split(command)


@pytest.mark.parametrize("entry", MAC_JOB["strategy"]["matrix"]["include"], ids=lambda entry: entry["runner"])
def test_a_hosted_mac_can_start_every_cell_that_its_job_checks(entry, tmp_path, monkeypatch, small_data):
    _, _, runner, _, file, _, *assignments = mac_command("check", **entry)
    given = parse_assignments(assignments) | {"runners": runner, "data_dir": small_data}
    with playing(MACHINES["m1"], tmp_path, monkeypatch):
        settings = load_settings(given, [paths.WORKFLOW / file])
        assert [cell.outcome for cell in select_cells(settings, find_machine(settings)) if not cell.program] == []


@pytest.mark.slow
def test_the_hosted_mac_job_s_measurement_reaches_the_pacer_and_the_busy_check(project):
    quick = [f"data_dir={project.settings['data_dir']}", "threads=1", "epochs=0", "busy_repeats=0"]
    command = [sys.executable, "-m", *mac_command("run"), *quick]
    rivals = [subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in range(os.cpu_count())]
    try:
        subprocess.run(command, cwd=project.folder, check=True)
    finally:
        for rival in rivals:
            rival.kill()
            rival.wait()
    assert {row["status"] for row in project.rows()} == {"ok"}
    visits = [visit for round_ in project.rounds().values() for visit in round_.visits]
    assert (
        len(project.rounds()) == 4 and all(x.pacer_slices for x in visits) and any(x.disturbance.busy for x in visits)
    )
    assert (project.folder / paths.REPORT).exists()
