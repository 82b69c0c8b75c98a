"""Records hold only what is fit to publish."""

import pytest

from samestep.credentials import redact
from samestep.driver.launch import conditions
from samestep.store.privacy import WITHHELD, public_name, recorded_variables, scrub
from support import cells_of, plant


def program_with(tmp_path, monkeypatch, callers, **manifest):
    for name, value in callers.items():
        monkeypatch.setenv(name, value)
    folder = plant(tmp_path / "toy", "toy", pass_variables=["MY_*", "XLA_FLAGS"], **manifest)
    return cells_of(runner_dirs=[folder], runners="toy", models="mlp")[0].program


@pytest.mark.parametrize(
    ("name", "value", "shown"),
    [
        ("MY_PASS", "hunter2", WITHHELD),
        ("MY_PAT", "123", WITHHELD),
        ("MY_ANYTHING", "hunter2", WITHHELD),
        ("MY_NUMBER", "493817", WITHHELD),
        ("MY_INDEX", "https://index.invalid/t/hunter2/simple", WITHHELD),
        ("MY_FOLDER", "/home/alice", WITHHELD),
        ("MY_FAST", "True", "True"),
        ("MY_CARDS", "0,1", "0,1"),
        ("OPENBLAS_CORETYPE", "Haswell", "Haswell"),
        ("XLA_FLAGS", "--xla_fast=true --xla_dump_to=/home/alice", f"--xla_fast=true --xla_dump_to={WITHHELD}"),
    ],
)
def test_of_the_callers_variables_only_harmless_values_are_recorded(tmp_path, monkeypatch, name, value, shown):
    program = program_with(tmp_path, monkeypatch, {name: value})
    recorded = recorded_variables(conditions(program, "cpu", 2), program)
    assert (recorded[name], recorded["OMP_NUM_THREADS"]) == (shown, "2")
    assert program.variables[name] == value
    assert program_with(tmp_path, monkeypatch, {name: value + "0"}).key != program.key


def test_a_manifests_variables_are_recorded_less_secrets_and_paths(tmp_path, monkeypatch):
    own = {"BACKEND": "jax", "HUB_TOKEN": "hunter2", "WEIGHTS": "/home/alice/w.bin", "MY_MODE": "usual"}
    program = program_with(tmp_path, monkeypatch, {"MY_MODE": "swordfish"}, variables=own)
    recorded = recorded_variables(conditions(program, "cpu", 1), program)
    assert [recorded[name] for name in own] == ["jax", WITHHELD, "…/w.bin", WITHHELD]
    assert scrub("refused swordfish and hunter2 on jax", program) == "refused *** and *** on jax"


@pytest.mark.parametrize(
    "text",
    [
        "cannot read /home/alice",
        "cannot read '/home/alice/'",
        "/Users/Jane alice/code/x.py",
        "/home/o'alice/x.py",
        r"C:\Users\alice\x.py",
        "/mnt/c/Users/alice",
        "../../home/alice/x.py",
        "~alice/x.py",
        "cc -I/scratch/alice/include",
        "file:///scratch/alice/toy.whl",
        "https://index.invalid/simple?access=alice",
        "https://index.invalid/t/alice/simple",
        "https://me:p@alice@index.invalid",
        "git+https://alice@code.invalid/toy.git",
        "Authorization: Bearer alice",
        "{'password': 'alice'}",
        "ghp_alice0123456789abcdef",
        "write to alice@mail.invalid",
    ],
)
def test_text_names_no_person_or_token(text):
    assert "alice" not in scrub(text) and scrub(scrub(text)) == scrub(text)


@pytest.mark.parametrize(
    "text", ["torch@2.12.1", "2.13.0+cpu", "1/2 of img/s", "{env}/lib/x", "unexpected token: 3", "toy@toy-7.0-any.whl"]
)
def test_ordinary_text_is_left_as_it_is(text):
    assert scrub(text) == text


def test_a_log_holds_no_password_that_a_build_was_given(monkeypatch):
    monkeypatch.setenv("DB_PASS", "hunter2")
    monkeypatch.setenv("PWD", "/some/folder")
    assert (
        redact("hunter2 in /some/folder, https://x.invalid/a?sig=b") == "*** in /some/folder, https://x.invalid/a?***"
    )


@pytest.mark.parametrize(
    ("name", "public"),
    [
        ("toy@/home/alice/code/fw", "toy@fw"),
        ("toy@/home/alice/code/fw/#origin/main", "toy@fw#origin/main"),
        ("toy@~/alice/fw#v2", "toy@fw#v2"),
        ("toy@../alice/dist/toy-7.0-py3-none-any.whl", "toy@toy-7.0-py3-none-any.whl"),
        ("toy@/mnt/c/Users/alice b/fw", "toy@fw"),
        ("torch@2.12.1", "torch@2.12.1"),
    ],
)
def test_a_side_is_posted_without_its_path(name, public):
    assert public_name(name) == public
