"""Command lines as people type them."""

import importlib.metadata
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from samestep.cli import run
from samestep.cli.verbs import app
from samestep.plan.command_line import split_command_line


def samestep(*words):
    return subprocess.run([sys.executable, "-m", "samestep", *words], capture_output=True, text=True)


def test_every_config_and_configfile_is_collected():
    typed = "-c4 all --config a=1 b=2 -n --configfile x y -C c=3 --config=d=4 -Ce=5 --configfiles=z -- --config"
    line = split_command_line(typed.split())
    assert (line.assignments, line.files) == (["a=1", "b=2", "c=3", "d=4", "e=5"], [Path("x"), Path("y"), Path("z")])
    assert " ".join(line.joined()) == "-c4 all -n --configfile x y z --config a=1 b=2 c=3 d=4 e=5 -- --config"


def test_run_hands_snakemake_both_configs(monkeypatch):
    started = []
    monkeypatch.setattr(os, "execv", lambda _, words: started.extend(words))
    monkeypatch.setattr(os, "environ", dict(os.environ))
    run.run(["--config", "runners=numpy", "--cores", "2", "--config", "epochs=0"])
    assert started[-5:] == ["--cores", "2", "--config", "runners=numpy", "epochs=0"]


def test_other_verbs_read_both_configs():
    shown = samestep("doctor", "--config=seed=1", "host=first", "--config", "data_dir=second").stdout
    assert "first:" in shown and "second does not exist" in shown


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["run", "--config", "epochs=0", "results/matrix.csv"], "targets go before it"),
        (["run", "--config", "runners=numpy,", "torch"], "lists have no spaces"),
        (["run", "--config", "=3"], "unknown setting ''"),
        (["run", "--configfile", "absent.yaml"], "cannot read absent.yaml"),
        (["clean", "histroy"], "the nearest valid one is 'history'"),
        (["clean", "everything"], "the valid ones are all, builds"),
        (["list", "--config", "numpy"], "takes KEY=VALUE"),
    ],
)
def test_a_slip_is_one_sentence(words, said):
    done = samestep(*words)
    assert done.returncode == 2 and said in done.stderr and len(done.stderr.splitlines()) == 1


def test_version():
    assert samestep("--version").stdout == f"samestep {importlib.metadata.version('samestep')}\n"


def test_help_is_in_plain_words(monkeypatch, capsys):
    from samestep.cli import main

    verbs = [verb.name or verb.callback.__name__ for verb in app.registered_commands]
    for words in ([], *([verb] for verb in verbs if verb != "run")):  # the help of `run` is Snakemake's
        monkeypatch.setattr(sys, "argv", ["samestep", *words, "--help"])
        with pytest.raises(SystemExit, match="0"):
            main()
        shown = capsys.readouterr().out
        assert "Usage: samestep" in shown and not re.search(r"<[a-z]", shown), shown
