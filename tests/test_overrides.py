"""Sides with +NAME=VALUE: what they change, what they are called, and what is refused."""

import json
import shlex

import pytest

from samestep.analyse.pairs import pairs
from samestep.analyse.rows import make_rows
from samestep.driver.launch import environment
from samestep.errors import UserError
from samestep.plan.manifests import find_runners
from samestep.plan.overrides import split_overrides
from samestep.plan.settings import load_settings, parse_assignments
from samestep.prepare.builds import Installed, build_folder
from samestep.questions.duel import heats_of
from samestep.render.commands import command
from samestep.store.entries import make_entry
from samestep.store.privacy import public_name
from support import around, cells_of, made_up, plant


@pytest.mark.parametrize(
    ("side", "rest", "changes"),
    [
        ("rlx+A=1+shuffle=false", "rlx", [("A", "1"), ("shuffle", "false")]),
        ("torch@2.1.0+cpu+A=", "torch@2.1.0+cpu", [("A", "")]),
        ("rlx@../c++/rlx#main+feature=a+feature=b", "rlx@../c++/rlx#main", [("feature", "a"), ("feature", "b")]),
        ("jax+XLA_FLAGS=--buffer=+WHILE --a=b@c", "jax", [("XLA_FLAGS", "--buffer=+WHILE --a=b@c")]),
    ],
)
def test_a_plus_starts_an_override_only_before_a_name_and_an_equals_sign(side, rest, changes):
    found, overrides = split_overrides(side)
    assert (found, list(overrides.pairs)) == (rest, changes) and found + str(overrides) == side


@pytest.mark.parametrize(
    ("side", "said"),
    [
        ("rlx+updat=graph", "Its options are .*fusion.*update"),
        ("numpy+blas=mkl", "Its options are none"),
        ("torch+step=compiled", "unknown option 'step'"),  # only another variant's program reads it
        ("rlx+RLX_WINOGRAD", "as NAME=VALUE"),
        ("rlx+HF_TOKEN=abc", "looks like a secret"),
        ("rlx+my_password=abc", "looks like a secret"),
        ("rlx+A=1+A=2", "given twice"),
        ("rlx+A=a\nb", "cannot be printed"),
        ("rlx+budget=1", "holds for all sides"),
        ("rlx+batch=8,16", "takes one value"),
        ("rlx+shuffle=maybe", "shuffle"),
        ("rlx+threads=9999", "CPUs are usable"),
    ],
)
def test_a_bad_override_is_refused_with_its_cause(side, said):
    with pytest.raises(UserError, match=said) as refused:
        cells_of(runners=[side], models="mlp")
    assert "abc" not in str(refused.value)


def test_each_kind_of_override_reaches_its_place_and_makes_another_measurement():
    names = ["rlx", "RLX+RLX_WINOGRAD=1", "rlx+update=graph", "rlx+feature=wgpu", "rlx+RUSTFLAGS=-g", "rlx+batch=32"]
    plain, variable, option, feature, flags, setting = cells = cells_of(runners=names, models="cnn")
    assert [cell.name for cell in cells] == [name.replace("RLX+", "rlx+") for name in names]
    assert len({cell.recipe for cell in cells}) == len({make_entry(x, "h", None, "s").identity for x in cells}) == 6
    assert variable.program.side_variables == {"RLX_WINOGRAD": "1"}
    assert option.program.setup.options == plain.program.setup.options | {"update": "graph"}
    assert feature.program.setup.build.cargo.features == ("wgpu",) and setting.problem.batch == 32
    shares_the_build = [build_folder(cell.program) == build_folder(plain.program) for cell in cells]
    assert shares_the_build == [True, True, True, False, False, True] and flags.program.build_variables
    assert [bool(cell.changes) for cell in cells] == [False, True, True, True, True, False]


def test_a_value_stays_text_and_wins_over_the_manifest_and_the_shell(monkeypatch, tmp_path):
    monkeypatch.setenv("RLX_A", "the shell's")
    value = "{env} $(rm x); <b>,'a'"
    (cell,) = cells_of(runners=[f"rlx+RLX_A={value}+LD_LIBRARY_PATH=x+OMP_NUM_THREADS=7"], models="mlp")
    installed = Installed(places={"kit": "kit", "env": "prefix"}, search_path="")
    given = environment(cell.program, installed, "cpu", 1, tmp_path)
    assert [given[name] for name in ("RLX_A", "LD_LIBRARY_PATH", "OMP_NUM_THREADS")] == [value, "x", "7"]
    (row,) = make_rows([made_up("rlx", around(1), entry={"overrides": f"+RLX_A={value}"})])
    words = shlex.split(command([row], find_runners()))
    assert load_settings(parse_assignments(words[5:])).runners == (f"rlx+RLX_A={value}",)


def test_paths_in_values_are_not_recorded_and_their_rows_stay_apart():
    names = [f"numpy+LD_PRELOAD=/home/{user}/private/lib.so" for user in ("ann", "bob")]
    entries = [make_entry(cell, "h", None, "s") for cell in cells_of(runners=names, models="mlp")]
    assert entries[0].identity != entries[1].identity
    assert "private" not in entries[0].model_dump_json() + public_name(names[0])


def test_a_side_is_paired_with_its_plain_runner():
    sides = [made_up("a", around(2), entry={"overrides": "+X=1"})]
    sides.append(made_up("a", around(3), entry={"overrides": "+shuffle=false"}, shuffle=False))
    found = {(x.by, x.row.runner, x.base.runner) for x in pairs(make_rows([made_up("a", around(1)), *sides]))}
    assert found == {("tuning", "a+X=1", "a"), ("shuffle", "a+shuffle=false", "a")}


def test_sides_with_other_batches_are_compared_by_samples_and_not_by_steps():
    even = made_up("a", [12_800 * 2], batch=128), made_up("b", [51_200 * 2], batch=512)  # both keep the pacer's pace
    (heat,) = heats_of(*even)
    assert heat.logs == pytest.approx([1.386, 1.386], abs=1e-3)


def test_sides_run_in_compare_and_in_the_matrix(project, monkeypatch):
    monkeypatch.setenv("MINE_LEVEL", "3")
    project.settings["runner_dirs"] = plant(project.folder / "planted", "honest", pass_variables=["MINE_*"])
    words = ("compare", "honest", "honest+shuffle=false+MINE_MORE=1", "--budget", "0")
    answer = json.loads(project.samestep(*words, "--json").stdout)
    assert answer["b"]["name"] == words[2] and answer["inherited"]["MINE_LEVEL"] == "3"
    assert "MINE_MORE" not in answer["inherited"]
    project.matrix(runners="honest,honest+fault=nesterov,honest+A={b}/..")
    statuses = {name: row["status"] for name, row in project.by_runner().items()}
    assert statuses == {"honest": "ok", "honest+fault=nesterov": "wrong", "honest+A={b}/..": "ok"}


def test_a_release_older_than_the_runner_supports_is_named_as_such():
    old, oldest = cells_of(runners=["tinygrad@0.10.3", "tinygrad@0.11"], models="mlp")
    assert "supports tinygrad 0.11.0 and later" in old.outcome.reason and oldest.program
