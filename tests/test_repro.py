"""`samestep repro`: a folder that shows a fault where samestep is not installed."""

import os
import subprocess

import pytest

from samestep import paths
from samestep.prepare import cargo
from samestep.prepare.builds import install
from support import cells_of, plant


def reproduce(folder, log, env=None):
    """Runs the case, after moving it, in an environment that has NumPy and no samestep."""
    python = install(cells_of(runners="numpy", models="mlp")[0].program, log).places["python"]
    assert subprocess.run([python, "-I", "-c", "import samestep"], capture_output=True).returncode
    files = [path for path in folder.rglob("*") if path.is_file()]
    assert sum(path.stat().st_size for path in files) < 10**6
    private = (str(paths.WORKFLOW), str(folder.parent), str(paths.cache()))
    assert not [(path, text) for path in files for text in private if text.encode() in path.read_bytes()]
    return subprocess.run([python, folder / "reproduce.py"], capture_output=True, text=True, env=env or {}, cwd="/")


@pytest.mark.parametrize(
    ("fault", "model", "said"),
    [
        ("nesterov", "mlp", "dense1.weight: WRONG"),
        ("momentum-survives-load", "mlp", "dense1.weight: WRONG"),
        ("bf16", "infer", "logits: WRONG"),
        ("crash", "mlp", "came: train failed: ValueError: no luck"),
    ],
)
def test_the_folder_shows_a_fault_for_as_long_as_it_is_there(project, log, fault, model, said):
    runner_dirs = plant(project.folder / "planted", variants={fault: {"options": {"fault": fault}}})
    done = project.samestep("repro", fault, "--out", "case", "--model", model, runner_dirs=runner_dirs, shuffle=False)
    assert not done.returncode, done.stderr
    folder = (project.folder / "case").rename(project.folder / "moved")
    shown = reproduce(folder, log)
    assert shown.returncode == 1 and said in shown.stdout and "due:" in shown.stdout, shown.stdout + shown.stderr
    assert "python reproduce.py" in (folder / "README.md").read_text()
    script = folder / "runner" / "runner.py"
    script.write_text(script.read_text().replace('setup.options.get("fault")', "None"))
    assert reproduce(folder, log).returncode == 0


def test_nothing_is_written_without_a_fault_or_over_other_files(project):
    done = project.samestep("repro", "numpy", "--out", "case")
    assert done.returncode == 2 and "no case fails" in done.stderr and not (project.folder / "case").exists()
    (kept := project.folder / "kept").mkdir()
    (kept / "README.md").write_text("mine")
    assert "is in use" in project.samestep("repro", "numpy", "--out", "kept").stderr
    assert (kept / "README.md").read_text() == "mine"


@pytest.mark.slow
def test_candles_max_pool(project, log):
    done = project.samestep("repro", "candle", "--out", "case", "--model", "cnn")
    assert not done.returncode and "max-pool" in done.stdout, done.stderr
    program = cells_of(runners="candle", models="cnn")[0].program
    # The cache's target folder has the dependencies built.
    env = cargo.variables(os.environ | {"PATH": install(program, log).search_path}, {})
    with cargo.staged(program.folder):
        shown = reproduce(project.folder / "case", log, env)
    assert shown.returncode == 1, shown.stdout + shown.stderr
    assert "conv1.weight: WRONG" in shown.stdout
