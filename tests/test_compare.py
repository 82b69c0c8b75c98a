"""`samestep compare`: its answer, its warning and its exit status."""

import itertools
import json
import sys
import uuid
from datetime import UTC, datetime

import pytest

from samestep.cli import main
from samestep.measure.bench import Bench
from samestep.store.log import Started
from samestep.store.rounds import Visit
from support import made_up, plant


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
