"""Devices that this machine lacks, through stand-ins for their probes."""

import os
import re
import runpy
import shutil
import sys

import numpy as np
import pytest

from samestep import paths
from samestep.errors import CellError
from samestep.hardware import devices
from samestep.hardware.devices import Hardware
from samestep.plan.environments import SPEC, lock_path, read_environment, read_spec
from samestep.plan.selection import find_machine, select_cells
from samestep.plan.settings import load_settings

WANTED = {
    ("linux-64", "cuda"): "torch torch-compile torch-cudagraphs torch-host-update jax tensorflow keras-jax keras-torch "
    "keras-tensorflow paddle tinygrad iree ort mlx rlx rlx-graphfused candle burn tch dfdx flux",
    ("linux-64", "rocm"): "torch jax rlx",
    ("linux-64", "wgpu"): "burn rlx",
    ("osx-arm64", "metal"): "torch torch-compile jax tensorflow keras-tensorflow mlx tinygrad candle tch mpsgraph "
    "rlx-metal-thunk rlx-mpsgraph rlx-resident",
    ("osx-arm64", "mlx"): "mlx rlx",
    ("osx-arm64", "ane"): "coreml rlx",
    ("osx-arm64", "wgpu"): "burn rlx",
    (
        "osx-arm64",
        "cpu",
    ): "numpy floor sklearn torch jax tensorflow keras-jax paddle mlx tinygrad iree rlx candle tch flux",
    ("linux-aarch64", "cpu"): "numpy floor sklearn torch jax tensorflow keras-jax tinygrad rlx candle burn",
}


def stand_in(device):
    return Hardware(processor=f"Some {device}", cpu="Some cpu", cpu_key="k", cpus=2, memory_gb=8, system="linux-64")


@pytest.mark.parametrize(("platform", "device"), WANTED)
def test_every_cell_is_planned_with_a_lock_or_pins(platform, device, monkeypatch):
    monkeypatch.setenv("SAMESTEP_PADDLE_INDEX", "http://index.invalid")
    settings = load_settings({"device": device})
    machine = find_machine(settings, stand_in, platform)
    cells = select_cells(settings, machine)
    planned = [cell for cell in cells if cell.program]
    assert set(WANTED[platform, device].split()) <= {cell.runner for cell in planned}
    assert not [cell.outcome for cell in cells if cell.outcome and cell.outcome.status == "failed"]
    for cell in planned:
        environment = cell.program.environment
        assert environment.lock is not None and environment.platform == platform, cell.label
        assert environment.locked or any("==" in wheel for wheel in environment.requirements.pypi), cell.label
        assert (cell.pacer is not None) == (device == "cpu") and (cell.problem.precision == "fp16") == (device == "ane")


@pytest.mark.parametrize("folder", [path.parent for path in paths.ENVIRONMENTS.glob(f"*/{SPEC}")], ids=lambda x: x.name)
def test_locks_are_current_and_hold_hashes_and_no_address(folder):
    for platform in read_spec(folder).platforms:
        environment = read_environment(folder, platform)
        if not (lock := environment.lock):
            assert (folder.name, platform, environment.requirements.locked) == ("llama-cpp", "osx-arm64", False)
            continue
        assert all(re.search("[0-9a-f]{64}", line) for line in (*lock.conda, *lock.pypi))
        assert "://" not in lock_path(folder, platform).read_text()


@pytest.fixture
def tool(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")

    def make(name, output):
        (tmp_path / name).write_text(f"#!/bin/sh\ncat <<'END'\n{output}\nEND\n")
        (tmp_path / name).chmod(0o755)

    return make


@pytest.mark.parametrize(
    ("visible", "found"), [("0", "Card A"), ("1,0", "Card B"), ("GPU-b", "Card B"), ("", None), ("-1", None)]
)
def test_the_cuda_probe_follows_the_selector(tool, monkeypatch, visible, found):
    tool("nvidia-smi", "0, GPU-aaa, Card A, 580.1, 8192\n1, GPU-bbb, Card B, 580.1, [N/A]")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    hardware = devices.probe("cuda")
    assert (hardware and hardware.processor) == found


def test_the_rocm_probe_passes_over_the_cpu_agent(tool):
    tool(
        "rocminfo",
        "Agent 1\n Marketing Name: A CPU\n Device Type: CPU\nAgent 2\n Marketing Name: Card C \n Device Type:  GPU",
    )
    assert devices.probe("rocm").processor == "Card C"


def test_a_software_adapter_is_no_gpu(tool):
    software = "GPU0:\n\tdeviceType = PHYSICAL_DEVICE_TYPE_CPU\n\tdeviceName = llvmpipe"
    tool("vulkaninfo", software)
    assert devices._vulkan() is None
    tool("vulkaninfo", software + "\nGPU1:\n\tdeviceType = PHYSICAL_DEVICE_TYPE_DISCRETE_GPU\n\tdeviceName = Card D")
    assert devices._vulkan()[0] == "Card D"


def test_an_existing_interpreter_is_used_recorded_and_marked(project):
    project.matrix(runners="numpy", existing=f"numpy:{sys.executable}")
    (row,) = project.rows()
    assert row["version"] == np.__version__ and "not locked" in row["notes"]
    assert f"numpy=={np.__version__}" in project.record_text()


def test_a_variant_that_stays_out_of_a_model_on_the_cpu_runs_it_on_a_gpu():
    settings = load_settings({"device": "cpu,cuda", "runners": "jax-sca*", "models": "cnn"})
    assert [cell.device for cell in select_cells(settings, find_machine(settings, stand_in, "linux-64"))] == ["cuda"]


def test_the_check_of_locks_finds_a_lock_that_lacks_a_package(tmp_path):
    faults = runpy.run_path(str(paths.WORKFLOW / ".ci" / "locks"))["faults"]
    folder = shutil.copytree(paths.ENVIRONMENTS / "sklearn", tmp_path / "sklearn")
    lock = lock_path(folder, "osx-arm64")
    lock.write_text(re.sub(r"(pypi joblib|conda \S+/openssl)\b.*\n", "", lock.read_text()))
    try:
        found = faults(folder, "osx-arm64")
    except CellError as error:
        if error.status != "unavailable":
            raise
        pytest.skip(error.reason)
    assert [re.match(r"[\w-]+/\w+|\w+", name)[0] for name in found] == ["joblib", "osx-arm64/openssl"]
