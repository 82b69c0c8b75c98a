"""Planning, `doctor`, keys, threads and a CPU round, on machines that stand-ins play."""

import contextlib
import getpass
import json
import platform
import shutil
import socket
import sys
from pathlib import Path

import pytest

from played import MACHINES, Rig, playing, uuid_of, write_tool
from samestep import paths
from samestep.cli.doctor import doctor
from samestep.driver.launch import conditions, launch
from samestep.errors import CellError, UserError
from samestep.files import digest
from samestep.hardware import devices, host, nvidia
from samestep.plan.environments import SPEC, read_spec
from samestep.prepare import builds, cache
from samestep.prepare.builds import build_folder, install
from samestep.prepare.environments import prefix_of
from support import cells_of, measure, plant


@pytest.fixture
def play(tmp_path_factory, monkeypatch):
    with contextlib.ExitStack() as stack:
        yield lambda machine: stack.enter_context(
            playing(MACHINES.get(str(machine), machine), tmp_path_factory.mktemp("machine"), monkeypatch)
        )


def cuda_cell(runner, **settings):
    (cell,) = cells_of(runners=runner, device="cuda", models="mlp", **settings)
    return cell


def diagnosis(capsys, **options):
    doctor(**options)
    return " ".join(capsys.readouterr().out.split())


def seen_by(cell, folder):
    """The variables with which the cell's process starts."""
    report = "import json, os; input(); print(json.dumps(dict(os.environ)), flush=True); input()"
    setup = cell.program.setup.model_copy(update={"command": (sys.executable, "-c", report)})
    program = cell.program.model_copy(update={"setup": setup})
    channel = launch(program, install(program, folder / "log"), cell.device, 1, folder / "home", folder / "log", 60)
    with contextlib.closing(channel):
        return channel.ask("setup")[0]


@pytest.fixture
def no_download(tmp_path, monkeypatch):
    """An empty cache, in which environments stay empty. Gives the names of those that were asked for."""
    asked = []
    monkeypatch.setenv("SAMESTEP_CACHE", str(tmp_path / "cache"))

    def ensure(environment, log):
        asked.append(environment.name)
        return cache.ensure(prefix_of(environment), lambda _: None), Path(sys.executable)

    monkeypatch.setattr(builds, "ensure_environment", ensure)
    return asked


@pytest.mark.parametrize("name", MACHINES)
def test_a_machine_plans_its_devices_and_measures_a_cpu_round(play, name, small_data, log):
    play(name)
    mac = name in ("m1", "m5-max")
    cells = cells_of(device="all", models="mlp", threads=None)
    gpus = {"metal", "mlx", "ane", "wgpu"} if mac else {"cuda"} if "wsl" in name else {"cuda", "wgpu"}
    assert {cell.device for cell in cells} == {"cpu", *gpus}
    assert not [cell.label for cell in cells if cell.outcome and cell.outcome.status == "failed"]
    assert {cell.threads for cell in cells} == {{"m1": 4, "m5-max": 18}.get(name) or host.usable_cpus()}

    existing = dict.fromkeys(("numpy", "pacer"), sys.executable)
    (cell,) = cells_of(runners="numpy", models="mlp", data_dir=small_data, epochs=0, existing=existing)
    (measured,) = measure(cell, log, timed=True).rounds
    assert measured.status == "ok" and measured.visits[0].pacer_slices
    assert ("MALLOC_TRIM_THRESHOLD_" in measured.variables) != mac


def test_keys_tell_the_machines_apart_and_hold_no_serial_number(play):
    seen = []
    for name in MACHINES:
        play(name)
        seen.append(devices.probe("metal") or devices.probe("cuda"))
    assert len({hardware.key for hardware in seen}) == len(MACHINES)
    assert "GPU-" not in json.dumps([hardware.model_dump() for hardware in seen])
    cpu = devices.probe("cpu")
    assert cpu.key == digest(cpu.processor, "", cpu.cpu_key, cpu.cpus)


def test_efficiency_cores_can_still_be_asked_for(play):
    play("m1")
    assert host.default_label().startswith("apple-m1-8cpu-")
    assert cells_of(runners="numpy", models="mlp", threads=8)[0].threads == 8


def test_two_machines_with_one_processor_get_two_labels_that_name_neither(monkeypatch):
    labels = set()
    monkeypatch.setattr(host, "_machine_tag", host._machine_tag.__wrapped__)
    for name in ("alices-rig", "bobs-rig"):
        monkeypatch.setattr(socket, "gethostname", lambda name=name: name)
        labels.add(host.default_label())
    assert len(labels) == 2 and not any("rig" in label for label in labels)


@pytest.mark.parametrize("device", ["mlx", "ane"])
def test_the_quick_preset_has_rows_on_a_device_that_no_quick_runner_has(play, device):
    play("m5-max")
    assert "rlx" in {cell.runner for cell in cells_of(preset="quick", device=device, models="infer")}


def test_what_reaches_a_compiler_is_in_the_builds_key(play, monkeypatch):
    play("m5-max")
    folders = set()
    for target in ("14.0", "26.2"):
        monkeypatch.setenv("MACOSX_DEPLOYMENT_TARGET", target)
        (cell,) = cells_of(runners="rlx", device="mlx", models="mlp")
        folders.add(build_folder(cell.program))
    assert len(folders) == 2 and cell.program.setup.variables["MLX_ENABLE_TF32"] == "0"


def test_channels_last_batch_norm_is_kept_from_metal(play):
    play("m5-max")
    cells = cells_of(runners="torch,torch-tuned,tch-channels-last", device="metal", models="resnet")
    assert {x.runner for x in cells if x.outcome and x.outcome.status == "unsupported"} == {
        "torch-tuned",
        "tch-channels-last",
    }


def test_python_under_rosetta_is_named(play, monkeypatch):
    write_tool(play("m1"), "sysctl", "echo 1")
    monkeypatch.setattr(platform, "machine", lambda: "x86_64")
    with pytest.raises(UserError, match="Rosetta"):
        host.host_platform()


@pytest.mark.parametrize(
    ("name", "said", "unsaid"),
    [
        ("m1", ["8 usable CPUs (4 threads", "Apple M1 GPU", "`xcrun metal --version` fails"], "NVIDIA driver"),
        ("m5-max", ["18 usable CPUs (18 threads", "Apple M5 Max Neural Engine"], "xcrun"),
        ("wsl-cuda12", ["driver 566.36", "needs NVIDIA driver 575 or later", "driver in Windows"], "driver 580"),
        ("wsl-cuda13", ["compute capability 8.9", "would download up to", "SAMESTEP_PADDLE_INDEX"], "it needs"),
        ("two-gpus", ["1 (NVIDIA GeForce RTX 5090)", "dfdx: it needs a GPU of compute capability 8.0"], "in Windows"),
    ],
)
def test_doctor_says_what_a_machine_has_and_lacks(play, no_download, capsys, name, said, unsaid):
    play(name)
    text = diagnosis(capsys)
    assert [part for part in said if part not in text] == [] and unsaid not in text


def test_a_stub_of_a_compiler_is_no_compiler(play, capsys):
    write_tool(play("m1"), "cc", "exit 1")
    assert "`cc --version` fails; install what it lacks with: xcode-select --install" in diagnosis(capsys)


def test_julia_is_started_from_its_own_folder_and_not_through_juliaup(play, no_download, tmp_path):
    write_tool(real := tmp_path / "julia 1.12" / "bin", "julia", "true")
    write_tool(play("m1"), "julia", f'case "$*" in *Sys.BINDIR*) printf "{real}";; *) exit 1;; esac')
    (cell,) = cells_of(runners="flux", models="mlp", existing={"julia": tmp_path})
    assert shutil.which("julia", path=seen_by(cell, tmp_path)["PATH"]) == str(real / "julia")


@pytest.mark.parametrize(
    ("driver", "capability", "runner", "outcome"),
    [
        ("581.29", "8.9", "torch", "torch-cuda"),
        ("566.36", "8.6", "torch", "torch-cuda12"),
        ("566.36", "8.6", "keras-torch", "keras-torch-cuda12"),
        ("566.36", "8.6", "tch", "rust-torch-cuda12"),
        ("580.65.06", "7.0", "torch", "torch-cuda12"),
        ("566.36", "8.6", "jax", "jax-cuda"),
        ("570.86", "8.6", "tinygrad", "tinygrad-cuda"),
        ("570.86", "8.6", "rlx", "it needs NVIDIA driver 575 or later, and this host has 570.86"),
        ("470.82", "8.6", "torch", "it needs NVIDIA driver 525 or later"),
        ("576.88", "12.0", "tch", "it needs NVIDIA driver 580 or later"),
        ("581.29", "6.1", "torch", "it needs a GPU of compute capability 7.0 or higher"),
        ("581.29", "7.5", "dfdx", "it needs a GPU of compute capability 8.0 or higher"),
        ("581.29", "12.0", "tensorflow", "it needs a GPU of compute capability 9.0 or lower"),
    ],
)
def test_the_driver_and_the_card_choose_the_environment(play, driver, capability, runner, outcome):
    play(Rig(driver, {"Card": capability}))
    cell = cuda_cell(runner)
    if cell.outcome:
        assert cell.outcome.status == "unavailable" and cell.outcome.reason.startswith(outcome)
    else:
        assert cell.program.environment.name == outcome


def test_a_fallback_has_its_own_key_and_does_not_look_out_of_date(play):
    programs = []
    for name in ("wsl-cuda12", "wsl-cuda13"):
        play(name)
        programs.append(cuda_cell("torch").program)
    assert programs[0].key != programs[1].key and programs[0].revision == programs[1].revision


def test_a_node_with_an_old_driver_downloads_nothing(play, no_download, log):
    play("wsl-cuda13")
    program = cuda_cell("rlx").program
    play("wsl-cuda12")
    with pytest.raises(CellError, match="driver 575") as refusal:
        install(program, log)
    assert refusal.value.status == "unavailable" and no_download == []


@pytest.mark.parametrize("folder", sorted(paths.ENVIRONMENTS.glob("*cuda*")), ids=lambda x: x.name)
def test_a_cuda_spec_names_the_driver_that_its_lock_needs_and_its_size(folder):
    spec, lock = read_spec(folder), (folder / "linux-64.lock").read_text()
    least = 580 if "nvidia-cuda-runtime==13" in lock else 525 if "-cu12==" in lock or "cudart-12" in lock else 0
    assert (spec.gpu.driver or 0) >= least and spec.download_gb
    assert not spec.fallback or (folder.parent / spec.fallback / SPEC).is_file()
    assert ("nvidia-cuda-nvrtc" in lock) == ("nvidia-cuda-runtime" in lock), "NVRTC needs the runtime's headers"


def test_a_large_download_is_announced_once(play, no_download, capsys, log):
    play("wsl-cuda13")
    for _ in range(2):
        install(cuda_cell("torch").program, log)
    assert capsys.readouterr().err == "Downloading about 3.0 GB for the environment torch-cuda.\n"


@pytest.mark.parametrize("runner", ["iree", "ort", "tinygrad"])
def test_a_runner_finds_the_driver_and_not_the_callers_toolkit(play, no_download, monkeypatch, tmp_path, runner):
    play("wsl-cuda13")
    clean = cuda_cell(runner)
    for path in ("toolkit/libcuda.so.1", "toolkit/libcudart.so.11", "driver/libcuda.so.1"):
        (tmp_path / path).parent.mkdir(exist_ok=True)
        (tmp_path / path).touch()
    monkeypatch.setenv("LD_LIBRARY_PATH", f"{tmp_path}/toolkit:{tmp_path}/driver")
    for name in ("CUDA_PATH", "CUDA_HOME"):
        monkeypatch.setenv(name, f"{tmp_path}/toolkit")
    cell = cuda_cell(runner)
    seen = seen_by(cell, tmp_path)
    assert seen["LD_LIBRARY_PATH"].split(":")[-2:] == [f"{tmp_path}/driver", str(nvidia.WSL_LIBRARIES)]
    assert f"{tmp_path}/toolkit" not in json.dumps(seen) and cell.recipe == clean.recipe


def test_an_existing_interpreter_keeps_the_callers_toolkit_on_any_driver(play, monkeypatch, tmp_path):
    play(Rig("470.82", {"Card": "6.1"}))
    monkeypatch.setenv("CUDA_HOME", "/opt/cuda")
    assert seen_by(cuda_cell("torch", existing={"torch-cuda": sys.executable}), tmp_path)["CUDA_HOME"] == "/opt/cuda"


@pytest.mark.parametrize(("visible", "index"), [(None, 0), ("1", 1), ("1,0", 1), (uuid_of(1)[:9], 1)])
def test_of_unlike_gpus_the_one_that_is_recorded_runs(play, no_download, monkeypatch, tmp_path, visible, index):
    play("two-gpus")
    if visible:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    cell = cuda_cell("jax")
    assert devices.probe("cuda").processor == list(MACHINES["two-gpus"].cards)[index]
    assert seen_by(cell, tmp_path)["CUDA_VISIBLE_DEVICES"] == uuid_of(index)
    assert uuid_of(index) not in conditions(cell.program, "cuda", 1).values()


def test_a_mig_instance_belongs_to_its_own_card(play, monkeypatch):
    listing = f"GPU 0: A (UUID: {uuid_of(0)})\nGPU 1: B (UUID: {uuid_of(1)})\n  MIG 1g.10gb Device 0: (UUID: MIG-77)"
    rows = f"0, {uuid_of(0)}, A, 580.1, 1, 8.0\n1, {uuid_of(1)}, B, 580.1, 1, 9.0"
    write_tool(play("two-gpus"), "nvidia-smi", f'if [ "$1" = -L ]; then echo "{listing}"; else echo "{rows}"; fi')
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "MIG-77")
    assert (nvidia.chosen_card().name, nvidia.chosen_card().uuid) == ("B", "MIG-77")


def test_a_build_is_for_the_chosen_card_and_the_locked_toolkit(play, no_download, monkeypatch, tmp_path, log):
    play("two-gpus")
    build = {"command": ["sh", "-c", 'echo "$CUDA_COMPUTE_CAP$CUDA_HOME" > target']}
    folder = plant(tmp_path / "one", "one", devices=["cpu", "cuda"], build=build)
    monkeypatch.setenv("CUDA_HOME", "/opt/cuda")
    built, on_cpu = [], set()
    for index in "01":
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", index)
        places = install(cuda_cell("one", runner_dirs=[folder]).program, log).places
        built.append(Path(places["build"], "target").read_text())
        on_cpu.add(build_folder(cells_of(runners="one", runner_dirs=[folder], models="mlp")[0].program))
    assert built == ["75\n", "120\n"] and len(on_cpu) == 1


def test_paddles_index_reaches_no_other_environment(play, monkeypatch):
    play("wsl-cuda13")
    assert "set SAMESTEP_PADDLE_INDEX" in cuda_cell("paddle").outcome.reason
    torch = cuda_cell("torch").program
    monkeypatch.setenv("SAMESTEP_PADDLE_INDEX", "http://index.invalid/cu129")
    assert cuda_cell("paddle").program.environment.requirements.uv_args == ("--index=http://index.invalid/cu129",)
    assert cuda_cell("torch").program == torch


def test_a_bundle_holds_the_machine_and_its_errors_and_nothing_private(play, monkeypatch, tmp_path, capsys):
    play("two-gpus")
    monkeypatch.setattr(socket, "gethostname", lambda: "privatehost")
    monkeypatch.setattr(getpass, "getuser", lambda: "privateuser")
    monkeypatch.setenv("MY_TOKEN", "privatetoken")
    monkeypatch.setenv("UV_DEFAULT_INDEX", "http://private.invalid/simple")
    folder = plant(tmp_path / "private", "torch-private", devices=["cuda"])
    paths.LOGS.mkdir(parents=True)
    (paths.LOGS / "build").mkdir()
    (paths.LOGS / "build" / "dfdx-0123abcd.log").write_text("error: nvcc cannot target")
    (paths.LOGS / "check-torch-private-mlp-cuda.log").write_text("error: unpublished")
    (paths.LOGS / "check-torch-mlp-cuda.log").write_bytes(
        f"error: no kernel image, {uuid_of(0)} privatetoken privateuser on privatehost 10.1.2.3\n".encode()
        + b"\xff /mnt/c/Users/Private Person/x.py https://me:pw@private.invalid/a private.invalid:80 a@private.invalid"
    )
    config = ["host=private-label", f"runner_dirs={folder}"]
    assert "torch-private" in diagnosis(capsys, config=config, bundle=tmp_path / "new" / "bundle.txt")
    text = (tmp_path / "new" / "bundle.txt").read_text()
    assert [
        x
        for x in ("RTX 5090", "580.65.06", "no kernel image", "nvcc cannot", "UV_DEFAULT_INDEX", "Python 3")
        if x not in text
    ] == []
    private = ("private", "person", "unpublished", "a1b2c3d", "10.1.2.3", str(tmp_path).lower())
    assert [x for x in private if x in text.lower()] == []
    with pytest.raises(UserError, match="is a folder"):
        doctor(bundle=tmp_path)
