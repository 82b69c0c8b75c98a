"""The real workflow, from the command to the files."""

import json
import shutil
import subprocess
import sys

import pytest

from samestep import paths
from support import plant

CONTRACT = (
    "runner framework version model device host dataset hidden batch precision threads status reason parity test_acc "
    "imgs_per_s imgs_per_s_low imgs_per_s_high pace pace_low pace_high step_ms first_step_ms startup_s train_s "
    "peak_rss_mb rounds rank"
)


def test_one_command_trains_real_mnist_and_writes_the_csv_and_the_report(project):
    project.settings = {"runners": "numpy,sklearn", "models": "mlp,cnn", "rounds": 2, "threads": 1}
    done = project.matrix(target="all")
    rows = {(row["runner"], row["model"]): row for row in project.rows()}
    assert set(CONTRACT.split()) <= set(rows["numpy", "mlp"])
    assert [row["status"] for row in rows.values()] == ["ok", "ok", "ok", "unsupported"]
    assert float(rows["sklearn", "mlp"]["test_acc"]) >= 0.94 and float(rows["numpy", "cnn"]["test_acc"]) >= 0.97
    assert (rows["sklearn", "mlp"]["rank"], rows["numpy", "mlp"]["rank"]) == ("1", "")
    assert {name for name, value in rows["sklearn", "mlp"].items() if not value} == {
        "reason",
        "peak_share",
        "device_mb",
        "notes",
    }
    assert rows["numpy", "mlp"]["dataset"] == "mnist" and not rows["sklearn", "cnn"]["imgs_per_s"]
    assert "3/3 cells done" in done.stderr and "sklearn cnn cpu: unsupported: it has no conv" in done.stderr
    assert "| 1 | sklearn |" in (project.folder / "reports/frameworks-and-backends.md").read_text()
    by_date = sorted(map(json.loads, project.rounds().values()), key=lambda round_: round_["date"])
    assert [round_["number"] for round_ in by_date] == [0, 0, 0, 1, 1, 1]
    assert "Nothing to be done" in project.matrix(target="all").stderr


def test_only_what_changed_is_measured_again(project):
    runners = project.folder / "runners"
    plant(runners / "one", "one")
    shutil.copytree(paths.ENVIRONMENTS / "numpy", plant(runners / "two", "two") / "envs" / "numpy")
    project.settings |= {"runner_dirs": runners, "runners": "one,two"}

    def newly_measured(**settings):
        before = project.rounds()
        said = project.matrix(**settings).stderr
        assert before.items() <= project.rounds().items()
        names = [line.split("] ")[1].split()[0] for line in said.splitlines() if "cells done" in line]
        assert len(names) == len(project.rounds()) - len(before)
        return names

    assert newly_measured() == ["one", "two"]
    first = project.rows()
    assert newly_measured() == []
    assert newly_measured(batch=64, runners="one") == ["one"] and project.rows()[0]["batch"] == "64"
    assert newly_measured() == [] and project.rows() == first
    with (runners / "one" / "runner.py").open("a") as source:
        source.write("# edited\n")
    assert newly_measured() == ["one"]
    for lock in (runners / "two" / "envs" / "numpy").glob("*.lock"):
        lock.write_text("".join(line for line in lock.read_text().splitlines(True) if "tzdata" not in line))
    assert newly_measured() == ["two"]
    moved = runners.rename(project.folder / "moved")
    assert newly_measured(runner_dirs=moved, rounds=2, runners="two") == ["two"] and project.rows()[0]["rounds"] == "2"


def test_redo_replaces_one_runners_rounds_and_leaves_the_other_rows(project):
    project.matrix(runner_dirs=plant(project.folder / "planted", "one"), runners="numpy,one")
    before, rounds = project.by_runner(), project.rounds()
    command = [sys.executable, "-m", "samestep", "redo", "one", "--model", "mlp"]
    subprocess.run(command, cwd=project.folder, check=True)
    after = project.by_runner()
    assert after["numpy"] == before["numpy"] and after["one"]["pace"] != before["one"]["pace"]
    assert sum(project.rounds()[path] != content for path, content in rounds.items()) == 1
    assert {row["runner"] for row in project.rows("results/all.csv")} == {"numpy", "one"}


@pytest.mark.parametrize(
    ("table", "words"), [("results/matrix.csv", []), ("results/studies/staging.csv", ["--study", "staging"])]
)
def test_redo_busy_replaces_only_the_rounds_of_a_busy_machine(project, table, words):
    project.matrix(target=table, runners="numpy", rounds=2)
    busy, *calm = sorted(project.rounds())
    for path in (busy, *calm):
        disturbance = {"busy": 0.11 if path == busy else 0.1}
        path.write_text(json.dumps(json.loads(path.read_text()) | {"disturbance": disturbance}))
    before = project.rounds()
    command = [sys.executable, "-m", "samestep", "redo", *words]
    refused = subprocess.run(command, cwd=project.folder, capture_output=True, text=True)
    assert refused.returncode and "name the runner" in refused.stderr and project.rounds() == before
    subprocess.run([*command, "--busy"], cwd=project.folder, check=True)
    after = project.rounds()
    assert after.keys() == before.keys() and [path for path in before if after[path] != before[path]] == [busy]
    assert json.loads(after[busy])["date"] in next(project.folder.glob("results/records/*.json")).read_text()


def test_redo_busy_replaces_a_round_that_is_beyond_the_setting(project):
    project.matrix(runners="numpy", rounds=2)
    first, last = sorted(project.rounds())
    for path, busy in ((first, 0), (last, 0.5)):
        path.write_text(json.dumps(json.loads(path.read_text()) | {"disturbance": {"busy": busy}}))
    before = project.rounds()
    command = [sys.executable, "-m", "samestep", "redo", "--busy", "--config", "rounds=1"]
    subprocess.run(command, cwd=project.folder, check=True)
    after = project.rounds()
    assert after.keys() == before.keys() and after[first] == before[first] and after[last] != before[last]


def test_redo_in_a_study_replaces_only_the_chosen_cells(project):
    table = "results/studies/staging.csv"
    project.matrix(target=table, runner_dirs=plant(project.folder / "planted", "one"), runners="numpy,one")
    rounds, before = project.rounds(), project.rows(table)

    def redo(*words):
        command = [sys.executable, "-m", "samestep", "redo", *words]
        return subprocess.run(command, cwd=project.folder, capture_output=True, text=True)

    assert "'staging'" in redo("one", "--study", "stagign").stderr
    assert "selects no cell" in redo("jax", "--study", "staging").stderr
    assert "selects no cell" in redo("one", "--study", "staging", "--model", "cnn").stderr
    assert project.rounds() == rounds
    assert redo("one", "--study", "staging").returncode == 0
    assert sum(project.rounds()[path] != content for path, content in rounds.items()) == 2 and len(rounds) == 4
    after = project.rows(table)
    assert len(after) == len(before) == 2 and sum(line in before for line in after) == 1
    assert not (project.folder / "results" / "matrix.csv").exists()


@pytest.mark.parametrize(
    ("settings", "said"),
    [({"runers": "numpy"}, "'runners'"), ({"runners": "nmupy"}, "'numpy'"), ({"device": "cuda"}, "no NVIDIA GPU")],
)
def test_a_refusal_is_one_line_and_touches_nothing(project, monkeypatch, settings, said):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    monkeypatch.setenv("SAMESTEP_CACHE", str(project.folder / "cache"))
    stderr = project.matrix(code=2, **settings).stderr
    assert said in stderr.splitlines()[-1] and "Traceback" not in stderr
    assert [path.name for path in project.folder.iterdir()] == [".snakemake"]


def test_an_absent_device_beside_a_present_one_is_unavailable(project, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    project.matrix(
        runner_dirs=plant(project.folder / "planted", "one", devices="cpu,cuda"), runners="one", device="cpu,cuda"
    )
    assert [(row["device"], row["status"]) for row in project.rows()] == [("cpu", "ok"), ("cuda", "unavailable")]


def test_exit_status_holds_on_a_second_run(project):
    project.settings |= {"runner_dirs": plant(project.folder / "planted", "nesterov"), "runners": "nesterov"}
    for _ in range(2):
        assert "no cell is ok" in project.matrix(code=2).stderr
    assert project.rows()[0]["status"] == "wrong" and "is off by" in project.rows()[0]["reason"]
    project.matrix(runners="numpy,nesterov")
    assert "strict" in project.matrix(code=2, runners="numpy,nesterov", strict="true").stderr


def test_prepare_builds_and_measures_nothing(project):
    folder = plant(project.folder / "planted", "one", build={"command": ["touch", str(project.folder / "built")]})
    project.matrix(target="prepare", runner_dirs=folder, runners="one")
    assert (project.folder / "built").exists() and not project.rounds()


def test_studies_run_on_the_same_cells(project):
    for study in ("shapes", "profile"):
        project.matrix(target=f"results/studies/{study}.csv", runners="torch")
    assert [row["sizes"] for row in project.rows("results/studies/shapes.csv")] == ["16", "16"]
    profile = [row for row in project.rows("results/studies/profile.csv") if row["model"] == "cnn"]
    assert any("conv" in row["operation"] for row in profile)
    assert sum(float(row["percent"]) for row in profile) == pytest.approx(100, abs=0.1)


def test_the_walk_through_example(project):
    folder = shutil.copytree(paths.WORKFLOW / "docs" / "example" / "my-numpy", project.folder / "mine" / "my-numpy")
    project.settings["runner_dirs"] = "mine"
    assert "my-numpy" in project.samestep("list").stdout
    assert "my-numpy mlp(128) cpu: ok" in project.samestep("check", "my-numpy").stdout
    project.matrix(runners="my-numpy", models="mlp,cnn")
    assert [(row["status"], row["version"]) for row in project.rows()] == [("ok", "1.26.4"), ("unsupported", "")]
    source = folder / "runner.py"
    source.write_text(source.read_text().replace("d.sum(axis=0)", "d.mean(axis=0)"))
    done = project.samestep("check", "my-numpy")
    assert done.returncode == 1 and ".bias is off by 0.99" in done.stdout


def test_compare_answers_and_refuses_a_wrong_side(project):
    project.settings["runner_dirs"] = plant(project.folder / "planted", "nesterov")
    answer = json.loads(project.samestep("compare", "numpy", "numpy@2.3.5", "--budget", "0", "--json").stdout)
    assert answer["b"]["version"] == "2.3.5" != answer["a"]["version"]
    assert answer["heats"] == 2 and answer["ratio_low"] < answer["ratio"] < answer["ratio_high"]
    refused = project.samestep("compare", "numpy", "nesterov")
    assert refused.returncode == 2 and "nesterov: dense" in refused.stderr


def test_snakemake_sleeps_while_a_round_is_timed(project):
    said = project.samestep("run", "--cores", "4", "results/matrix.csv", "--verbose", runners="numpy", rounds=3).stderr
    assert 3 <= said.count("Resources before job selection") <= 10  # once for each job, and never by the clock
