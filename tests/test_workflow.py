"""The real workflow, from the command to the files."""

import json
import os
import re
import shutil
import sys
import time
from pathlib import Path

import pytest

from samestep import paths
from support import all_pages, plant

CONTRACT = (
    "runner framework version model device host dataset hidden batch precision threads status reason parity test_acc "
    "imgs_per_s imgs_per_s_low imgs_per_s_high pace pace_low pace_high step_ms first_step_ms startup_s train_s "
    "peak_rss_mb rounds rank speed speed_low speed_high visits against ratio ratio_low ratio_high verdict "
    "differs changes"
)


@pytest.mark.slow
def test_one_command_trains_real_mnist_and_writes_the_csv_and_the_report(project):
    project.settings = {"runners": "numpy,sklearn", "models": "mlp,cnn", "rounds": 2, "threads": 1, "busy_repeats": 0}
    done = project.matrix(target="all")
    rows = {(row["runner"], row["model"]): row for row in project.rows()}
    assert set(CONTRACT.split()) <= set(rows["numpy", "mlp"])
    assert [row["status"] for row in rows.values()] == ["ok", "ok", "ok", "unsupported"]
    assert float(rows["sklearn", "mlp"]["test_acc"]) >= 0.94 and float(rows["numpy", "cnn"]["test_acc"]) >= 0.97
    assert (rows["sklearn", "mlp"]["rank"], rows["numpy", "mlp"]["rank"]) == ("1", "")
    # Two rounds on a noisy machine may leave an interval too wide to show.
    empty = {name for name, value in rows["sklearn", "mlp"].items() if not (value or name.endswith(("_low", "_high")))}
    of_generating = {"first_token_ms", "bandwidth_gb_s", "bandwidth_share"}
    assert empty - of_generating <= {"reason", "peak_share", "device_mb", "notes", "tokens_per_s", "differs", "changes"}
    assert rows["numpy", "mlp"]["dataset"] == "mnist" and not rows["sklearn", "cnn"]["imgs_per_s"]
    assert "3/3 cells checked" in done.stderr and "sklearn cnn cpu: unsupported: it has no conv" in done.stderr
    assert "| 1 | sklearn |" in all_pages(project.folder)
    assert [round_.number for round_ in sorted(project.rounds().values(), key=lambda x: x.date)] == [0, 0, 0, 1, 1, 1]
    assert "Nothing to be done" in project.matrix(target="all").stderr


def test_only_what_changed_is_measured_again(project):
    runners = project.folder / "runners"
    plant(runners / "one", "one")
    shutil.copytree(paths.ENVIRONMENTS / "numpy", plant(runners / "two", "two") / "envs" / "numpy")
    project.settings |= {"runner_dirs": runners, "runners": "one,two"}

    def newly_measured(**settings):
        before = project.rounds()
        project.matrix(**settings)
        assert before.items() <= project.rounds().items()
        return sorted(runner for runner, *_ in project.rounds().keys() - before.keys())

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


@pytest.mark.slow
def test_snakemakes_own_tools_show_the_work(project):
    project.settings |= {"runner_dirs": plant(project.folder / "planted", "one"), "runners": "numpy,one", "rounds": 2}

    def said(*words):
        done = project.samestep("run", *words)
        return done.stdout + done.stderr

    listed = said("-n")
    assert sorted(re.findall(r"wildcards: runner=(\w+), model=mlp, device=cpu, key=", listed)) == ["numpy", "one"]
    assert listed.count("wildcards: table=matrix, model=mlp, device=cpu") == 1
    assert not (project.folder / "results").exists()
    rules = set(re.findall(r'label = "(\w+)', said("--rulegraph")))
    assert rules == {"all", "matrix", "look", "race", "build", "report"}
    project.matrix(target="all")
    assert "Nothing to be done" in said("-n") and said("--dag").count("runner: one") == 1
    assert ["img/s" in log.read_text() for log in project.folder.glob("results/logs/*/mlp/cpu/*.log")] == [True] * 2
    assert "-mlp-speed.svg" in said("--report", "snakemake.html")
    lints = set(re.findall(r"\* (.*):", said("--lint")))
    assert lints == {"Specify a conda environment or container for each rule."}
    before = project.rounds()
    assert "Wrote results/matrix.csv" not in said("-c4", "--forceall") and project.rounds() == before


@pytest.mark.slow
def test_redo_replaces_one_runners_rounds_and_leaves_the_other_rows(project):
    project.matrix(runner_dirs=plant(project.folder / "planted", "one"), runners="numpy,one", rounds=2)
    before, recorded = project.by_runner(), project.rounds().keys()
    assert not project.samestep("redo", "one", "--model", "mlp", rounds=1).returncode
    after = project.by_runner()
    # Rows lend each other their spread, so the other row's figures may move a little though its visits stay.
    assert [after["numpy"][name] for name in ("rounds", "visits")] == [before["numpy"][x] for x in ("rounds", "visits")]
    assert after["one"]["rounds"] == "1" and project.rounds().keys() > recorded
    assert [runner for runner, *_ in project.rounds().keys() - recorded] == ["one"]
    assert project.rows("results/all.csv") == project.rows()
    # Neither that redo's settings nor a runner from outside the selection change what the folder has selected.
    assert not project.samestep("redo", "numpy").returncode and project.by_runner()["numpy"]["rounds"] == "2"
    assert not project.samestep("redo", "numpy", batch=64, rounds=1).returncode
    assert sorted((row["runner"], row["batch"]) for row in project.rows()) == [("numpy", "128"), ("one", "128")]
    assert len(project.rows("results/all.csv")) == 3


def test_redo_needs_a_runner_or_busy(project):
    refused = project.samestep("redo")
    assert refused.returncode and "name the runner" in refused.stderr


@pytest.mark.slow
def test_redo_in_a_study_replaces_only_the_chosen_cells(project):
    table = "results/studies/staging.csv"
    project.matrix(target=table, runner_dirs=plant(project.folder / "planted", "one"), runners="numpy,one")
    rounds, before = project.rounds(), project.rows(table)
    assert "'staging'" in project.samestep("redo", "one", "--study", "stagign").stderr
    assert "selects no cell" in project.samestep("redo", "jax", "--study", "staging").stderr
    assert "selects no cell" in project.samestep("redo", "one", "--study", "staging", "--model", "cnn").stderr
    assert project.rounds() == rounds
    assert project.samestep("redo", "one", "--study", "staging").returncode == 0
    assert [runner for runner, *_ in project.rounds().keys() - rounds.keys()] == ["one", "one"]
    old, new = ({line["runner"]: line["imgs_per_s"] for line in lines} for lines in (before, project.rows(table)))
    assert new.keys() == old.keys() and new["one"] != old["one"]
    assert not (project.folder / "results" / "matrix.csv").exists()


def test_a_budget_bounds_the_timing_and_a_larger_one_adds_to_it(project):
    def spent():
        return sum(round_.spent_s for round_ in project.rounds().values())

    project.settings |= {
        "runner_dirs": plant(project.folder / "planted", "one"),
        "runners": "numpy,one",
        "rounds": "null",
    }
    said = project.matrix(budget=0).stderr
    assert "budget=0 is too small" in said and {row["verdict"] for row in project.rows()} == {"undecided"}
    assert [len(round_.visits) for round_ in project.rounds().values()] == [1, 1]
    assert f"at most {8 - spent():.0f} s of timing left" in project.matrix(budget=8).stderr
    assert len(project.rounds()) > 2 and all(round_.verified for round_ in project.rounds().values())
    before = spent()
    assert "Nothing to be done" in project.matrix(budget=8).stderr
    project.matrix(budget=8, strict="true")  # the table is stale, and the race is asked again
    assert spent() == before


@pytest.mark.parametrize(
    ("settings", "said"),
    [({"runers": "numpy"}, "'runners'"), ({"runners": "nmupy"}, "'numpy'"), ({"device": "cuda"}, "no NVIDIA GPU")],
)
def test_a_refusal_is_one_line_and_touches_nothing(project, monkeypatch, settings, said):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    monkeypatch.setenv("SAMESTEP_CACHE", str(project.folder / "cache"))
    stderr = project.matrix(code=2, **settings).stderr
    assert said in stderr.splitlines()[-1] and "Traceback" not in stderr
    assert {path.name for path in project.folder.iterdir()} <= {".snakemake"}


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


def test_a_build_that_fails_under_prepare_fails_a_strict_run(project):
    project.settings |= {
        "runner_dirs": plant(project.folder / "planted", "one", build={"command": ["false"]}),
        "runners": "one",
    }
    assert "Could not prepare planted: failed" in project.matrix(target="prepare").stderr
    assert "strict" in project.matrix(code=2, target="prepare", strict="true").stderr


@pytest.mark.slow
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


def test_snakemake_sleeps_while_a_round_is_timed(project):
    said = project.samestep("run", "--cores", "4", "results/matrix.csv", "--verbose", runners="numpy", rounds=3).stderr
    assert 3 <= said.count("Resources before job selection") <= 10  # once for each job, and never by the clock


def test_nothing_in_the_folder_reaches_a_job(project):
    """Snakemake is started by itself, with the folder's own profile, and with a clock that has stepped back."""
    (project.folder / "profiles" / "default").mkdir(parents=True)
    (project.folder / "profiles" / "default" / "config.yaml").write_text("cores: 2\n")
    for name in ("statistics", "random", "numpy"):
        (project.folder / f"{name}.py").write_text("raise SystemExit('the folder was imported')\n")
    project.program = [Path(sys.executable).with_name("snakemake"), "-s", paths.WORKFLOW / "Snakefile"]

    def run(*words, **settings):
        done = project.samestep("all", *words, **settings)
        assert not done.returncode, done.stderr

    for rounds in (1, 1, 2):
        run("--config", "runners=numpy", rounds=rounds)
        for path in project.folder.rglob("*"):
            os.utime(path, (time.time() + 3600,) * 2)
    assert [(row["runner"], row["rounds"]) for row in project.rows("results/all.csv")] == [("numpy", "2")]


@pytest.mark.slow
def test_a_clock_that_steps_back_during_a_run_does_not_end_it(project):
    """Each round moves every file's time ahead, which to the jobs after it is the same."""
    folder = plant(project.folder / "planted", "one")
    script = 'find "$0" -type f -exec touch -t 203701010000 {} +; exec "$@"'
    command = ["sh", "-c", script, str(project.folder), *json.loads((folder / "runner.yaml").read_text())["command"]]
    project.matrix(
        target="all", runner_dirs=plant(folder, "one", command=command), runners="one", rounds=2, busy_repeats=1
    )
    assert project.rows()[0]["rounds"] == "2"
