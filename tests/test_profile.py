"""`samestep profile`: by operation, by layer, of two sides, and under another tool."""

import json
import sys

import pytest

from samestep.analyse.leaders import Frameworks
from samestep.analyse.profiles import layer_costs, operations_moved
from samestep.analyse.rows import make_rows
from samestep.analyse.studies import analyse_study
from samestep.network.cuts import REST, Cut
from samestep.plan.selection import with_its_cuts
from samestep.render.answers import answer
from support import around, cells_of, made_up, measure, plant, tables_in


@pytest.mark.parametrize(
    ("model", "layers"),
    [
        ("mlp", ["dense1", "relu1", "dense2"]),
        ("cnn", ["conv1", "relu1", "maxpool1", "conv2", "relu2", "maxpool2", "dense1"]),
        ("gpt", ["embedding1", "residual1 (layernorm, attention)", "residual2 (layernorm, dense, gelu)"]),
    ],
)
def test_a_model_is_cut_after_each_layer_and_the_last_cut_is_the_model(model, layers):
    (whole,) = cells_of(runners="torch", models=model)
    cuts = with_its_cuts(whole)
    assert [cell.cut.layer for cell in cuts][: len(layers) + 1] == [REST, *layers]
    assert cuts[-1].problem == whole.problem and [cell.extra for cell in cuts[-2:]] == [None, "profile"]
    assert {cell.problem.network.layers[-1].output for cell in cuts} == {whole.problem.network.layers[-1].output}
    assert len({cell.recipe for cell in cuts}) == len(cuts)


def cuts(runner, step_us, **entry):
    """Made-up measurements of a model's three cuts, whose steps take so long."""
    for place, (layer, time) in enumerate(zip((REST, "conv1", "dense1"), step_us, strict=True)):
        cut = Cut(model="net", network="k", place=place, last=place == 2, layer=layer)
        own = {"study": "layers", "cut": cut, "flop": place * 10**5} | entry
        yield made_up(runner, around(128e6 / time), model="net" if cut.last else f"net.cut{place}", entry=own)


def test_layers_are_sorted_by_what_the_best_other_framework_would_save():
    entries = [*cuts("a", (100, 1100, 1500)), *cuts("b", (100, 1000, 1100))]
    entries += cuts("a-tuned", (100, 200, 300), framework="A")
    rows = make_rows(entries)
    own = [cost for cost in layer_costs(rows) if cost.row.runner == "a"]
    assert [(x.layer, x.rival.row.runner) for x in own[:2]] == [("dense1", "b"), ("conv1", "b")]
    assert [1e6 * x.to_win_s() for x in own] == pytest.approx([300, 100, 0], abs=3)
    assert own[1].gflops == pytest.approx(12.8, rel=0.01) and own[1].time.reach > 0
    first = analyse_study("layers", rows)[0]
    assert (first["runner"], first["model"], first["layer"], first["best_other"]) == ("a", "net", "dense1", "b")
    sentences = {answer(study, rows, Frameworks("A")).sentence for study in ("layers", "profile")}
    assert len(sentences) == 1 and sentences.pop().startswith("In a, start with dense1 of net")


def profiled(*profiles):
    entry = made_up("a", [1] * len(profiles))
    rounds = [
        round_.model_copy(update={"heat": str(at), "operations": profile})
        for at, (round_, profile) in enumerate(zip(entry.rounds, profiles, strict=True))
    ]
    return entry.model_copy(update={"rounds": tuple(rounds)})


def test_two_profiles_are_joined_heat_by_heat_with_the_largest_change_first():
    a = profiled({"big": 100, "slowed": 10, "gone": 3}, {"big": 200, "slowed": 10, "gone": 3}, {"big": 900})
    b = profiled({"big": 101, "slowed": 20, "new": 1}, {"big": 199, "slowed": 21, "new": 1}, {})
    moved = operations_moved(a, b)
    assert [(x.name, x.change_us / 1e6) for x in moved] == [("slowed", 10.5), ("gone", -3), ("new", 1), ("big", 0)]
    assert moved[0].change_low > 0 > moved[-1].change_low


@pytest.fixture
def planted(project):
    faults = ("honest", "slow-kernel", "broken-profiler")
    project.settings["runner_dirs"] = plant(project.folder / "planted", *faults, abilities=["profile"])
    return project


@pytest.mark.slow
def test_one_runner_gets_its_operations_its_layers_and_a_rival_from_the_records(planted):
    first = planted.samestep("profile", "sklearn", "--budget", "0")
    assert "no profiler" in first.stdout and "no other framework's layers" in first.stdout, first.stderr
    found = json.loads(planted.samestep("profile", "honest", "--budget", "0", "--json").stdout)
    assert [x["operation"] for x in found["operations"]] == ["product", "<pool|s>"]
    assert {x["layer"] for x in found["layers"]} == {REST, "dense1", "relu1", "dense2"}
    assert "sklearn" in {x["best_other"] for x in found["layers"]}


@pytest.mark.slow
def test_two_sides_get_one_table_by_operation_or_else_by_layer(planted):
    done = planted.samestep("profile", "honest", "slow-kernel", "--budget", "0", "--json")
    assert [x["name"] for x in json.loads(done.stdout)["operations"]] == ["<pool|s>", "product"]
    done = planted.samestep("profile", "honest", "numpy", "--budget", "0")
    assert "share no profiler" in done.stdout and "dense1" in done.stdout


@pytest.mark.slow
def test_a_comparison_names_what_moved_and_stands_without_its_profiler(planted):
    done = planted.samestep("compare", "honest", "slow-kernel", "--budget", "600", "--markdown")
    (verdict,), (moved,) = tables_in(done.stdout)
    assert (verdict["verdict"], moved["operation"]) == ("slower", r"\<pool\|s\>")
    done = planted.samestep("compare", "broken-profiler", "slow-kernel", "--budget", "600")
    assert not done.returncode and "is slower" in done.stdout and "moved" not in done.stdout


def test_under_a_tool_the_runner_works_alone_and_the_tool_keeps_its_output_and_status(planted):
    script = planted.folder / "a tool.py"
    script.write_text(
        "import subprocess, sys\n"
        "requests = sys.stdin.read()\n"
        "open('seen', 'w').write(requests)\n"
        "subprocess.run(sys.argv[2:], input=requests, text=True, check=True)\n"
        "print('its report', sys.argv[1])\n"
        "sys.exit(7)\n"
    )
    done = planted.samestep("profile", "honest", "--budget", "0.2", "--under", f"{sys.executable} '{script}' $HOME")
    verbs = [json.loads(line)["verb"] for line in (planted.folder / "seen").read_text().splitlines()]
    assert (done.returncode, done.stdout) == (7, "its report $HOME\n") and verbs[:3] == ["setup", "load", "train"]
    missing = planted.samestep("profile", "honest", "--under", "no-such-tool --")
    assert missing.returncode == 2 and "no program 'no-such-tool'" in missing.stderr


@pytest.mark.slow
@pytest.mark.parametrize("model", ["mlp", "infer"])
@pytest.mark.parametrize("runner", ["torch", "jax", "tensorflow", "tinygrad", "ort", "rlx"])
def test_each_profiler_gives_several_operations(runner, model, small_data, log):
    (whole,) = cells_of(runners=runner, models=model, data_dir=small_data, epochs=0)
    if whole.outcome:
        pytest.skip(whole.outcome.reason)
    entry = measure(with_its_cuts(whole)[-1], log)
    assert entry.status == "ok" and len(entry.rounds[0].operations) >= 3, entry.reason
