"""`samestep compare`: its answer, its warning and its exit status."""

import itertools
import json
import sys
import uuid
from datetime import UTC, datetime
from unittest.mock import Mock

import pytest

from repositories import commit, new_repository
from samestep.analyse.comparison import Side, Untimed
from samestep.cli import main
from samestep.errors import UserError
from samestep.measure.bench import Bench
from samestep.store.log import Started
from samestep.store.rounds import Visit
from samestep.workflow import comparison
from support import made_up, plant, tables_in


def test_it_answers_and_refuses_a_wrong_side(project):
    project.settings["runner_dirs"] = plant(project.folder / "planted", "nesterov")
    answer = json.loads(project.samestep("compare", "numpy", "numpy@2.3.5", "--budget", "0", "--json").stdout)
    assert answer["b"]["version"] == "2.3.5" != answer["a"]["version"]
    assert answer["heats"] == 2 and answer["ratio_low"] < answer["ratio"] < answer["ratio_high"]
    refused = project.samestep("compare", "numpy", "nesterov")
    assert refused.returncode == 2 and "nesterov: dense" in refused.stderr


@pytest.mark.parametrize(
    ("ratios", "busy", "flags", "code", "said"),
    [
        ((0.89, 0.9), 0, "", 0, "is slower"),
        ((0.89, 0.9), 0, "--fail-if-slower 5", 1, "10.5% slower; the limit is 5%"),
        ((0.89, 0.9), 0, "--fail-if-slower 20 --fail-if-undecided", 0, "is slower"),
        ((0.98, 0.981), 0, "--fail-if-slower 1", 1, "slower; the limit is 1%"),
        ((1.1, 1.11), 0, "--fail-if-slower 5", 0, "is faster"),
        ((1, 1.001), 0, "--fail-if-slower 0 --fail-if-undecided", 0, "are the same"),
        ((0.5, 2), 0, "--fail-if-slower 5", 0, "Undecided"),
        ((0.5, 2), 0, "--fail-if-undecided", 3, "Undecided"),
        ((1, 1.001), 0.5, "--json", 0, "the machine was busy in"),
    ],
)
def test_the_exit_status_follows_the_verdict(monkeypatch, capsys, small_data, ratios, busy, flags, code, said):
    heats = itertools.cycle(ratios)

    def take(_, request):
        ratio, heat, date = next(heats), uuid.uuid4().hex, datetime.now(UTC)
        for order in request.orders:
            entry = order.entrant.entry
            seconds = ratio if entry.series.endswith("a") else 1 / ratio
            visit = Visit(date=date, slices=[(9, seconds)], pacer_slices=[(9, 1)] * 2, disturbance={"busy": busy})
            changes = {"heat": heat, "date": date, "visits": (visit,) * 4, "overhead_s": 5}
            yield Started(measurement=entry.measurement, round=made_up("x", [1]).rounds[0].model_copy(update=changes))

    monkeypatch.setattr(Bench, "take", take)
    words = ["compare", "numpy", "numpy", *flags.split(), "--config", f"data_dir={small_data}"]
    monkeypatch.setattr(sys, "argv", ["samestep", *words])
    with pytest.raises(SystemExit) as exited:
        main()
    printed = "".join(capsys.readouterr())
    assert exited.value.code == code and said in printed and ("was busy" in printed) == bool(busy)


def test_several_models_give_one_table_and_are_kept(project):
    words = ("compare", "numpy", "numpy", "--model", "mlp,cnn", "--budget", "0")
    lines = project.samestep(*words, "--markdown", "--benchmark-json", "bench.json").stdout.splitlines()
    assert [line.split(" | ")[0] for line in lines[2:]] == ["| model", "| ---", "| mlp(128)", "| cnn"]
    (kept,) = (json.loads(path.read_text()) for path in project.folder.glob("results/comparisons/*.json"))
    charted = json.loads((project.folder / "bench.json").read_text())
    assert [(x["name"], x["value"]) for x in charted] == [(f"{x['model']} on cpu", x["ratio"]) for x in kept]


def kept_verdicts(folder):
    (path,) = folder.glob("results/comparisons/*.json")
    return [answer["verdict"] for answer in json.loads(path.read_text())]


@pytest.mark.parametrize("models", ["mlp,cnn", "cnn,mlp"])
def test_a_model_that_a_side_lacks_gets_its_line_and_the_others_keep_theirs(project, models):
    project.settings["runner_dirs"] = plant(project.folder / "planted", "dense-only", layers=["dense", "relu"])
    done = project.samestep("compare", "numpy", "dense-only", "--model", models, "--budget", "0", "--markdown")
    lines = {line["model"]: line for line in tables_in(done.stdout)[0]}
    assert done.returncode == 2 and float(lines["mlp(128)"]["B over A"].split()[0]) > 0
    assert lines["cnn"]["verdict"] == "unsupported" and "conv" in lines["cnn"]["reason"]
    assert len(kept_verdicts(project.folder)) == 2


@pytest.mark.parametrize(
    ("sides", "verdict", "code"),
    [(("#HEAD~1", ""), "B fixes it", 0), (("", "#HEAD~1"), "wrong", 2), (("#HEAD~1", "#HEAD~1"), "wrong", 2)],
)
def test_a_wrong_side_is_in_the_table_which_names_no_path(project, sides, verdict, code):
    folder = new_repository(project.folder / "private" / "repo", {})
    for fault in ("nesterov", "honest"):
        plant(folder / "bench", variants={"mine": {"options": {"fault": fault}}})
        commit(folder, fault)
    names = [f"mine@{folder}{revision}" for revision in sides]
    done = project.samestep("compare", *names, "--markdown", "--fail-if-slower", "5", runner_dirs=folder / "bench")
    (line,) = tables_in(done.stdout)[0]
    assert (line["verdict"], done.returncode) == (verdict, code) and "dense" in line["reason"]
    (kept,) = project.folder.glob("results/comparisons/*.json")
    assert all("mine@repo" in text and "private" not in text for text in (done.stdout, kept.read_text()))


@pytest.mark.parametrize("ending", [KeyboardInterrupt(), UserError("no text"), OSError(5, "a bad disk")], ids=repr)
def test_whatever_ends_it_the_answers_so_far_are_shown_and_kept(monkeypatch, capsys, tmp_path, small_data, ending):
    side = Side(name="numpy")
    first = Untimed(verdict="fixed", reason="it was off", model="mlp", device="cpu", a=side, b=side)
    monkeypatch.setattr(comparison, "run_comparison", Mock(side_effect=[first, ending]))
    words = ["compare", "numpy", "numpy", "--model", "mlp,cnn", "--config", f"data_dir={small_data}"]
    monkeypatch.setattr(sys, "argv", ["samestep", *words])
    with pytest.raises((SystemExit, OSError)):
        main()
    assert "it was off" in capsys.readouterr().out and kept_verdicts(tmp_path) == ["fixed"]


@pytest.mark.parametrize(("name", "values"), [("device", "all"), ("threads", "1,2"), ("precision", "fp32,bf16")])
def test_a_setting_with_several_values_is_refused_by_its_name(project, name, values):
    refused = project.samestep("compare", "numpy", "numpy", **{name: values})
    assert refused.returncode == 2 and f"one value of `{name}`, not {values}; choose it" in refused.stderr
