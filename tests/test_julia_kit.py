"""The Julia kit, through a runner that needs only the standard library, and Flux's build without a package server."""

import json
import os
import socket
import subprocess
import sys
import tomllib
from pathlib import Path

import numpy as np
import pytest

from samestep import paths
from samestep.errors import CellError
from samestep.hardware.host import host_platform
from samestep.plan.environments import read_environment
from samestep.prepare.environments import ensure_environment

FIXTURES = Path(__file__).parent / "fixtures" / "julia"
KIT = paths.KITS / "julia"
FLUX = paths.RUNNERS / "flux"


@pytest.fixture(scope="module")
def julia(tmp_path_factory):
    """Runs Julia, and gives what it printed."""
    try:
        environment = read_environment(paths.ENVIRONMENTS / "julia", host_platform())
        prefix, _ = ensure_environment(environment, tmp_path_factory.mktemp("julia") / "log")
    except CellError as error:
        if error.status != "unavailable":
            raise
        pytest.skip(error.reason)

    def run(*arguments, lines=()):
        return subprocess.run(
            ["julia", "--startup-file=no", "-O0", "--compile=min", *arguments],
            input="".join(f"{line}\n" for line in lines),
            env=os.environ | {"PATH": f"{prefix / 'bin'}{os.pathsep}{os.environ['PATH']}"},
            capture_output=True,
            encoding="utf-8",
            check=True,
        )

    return run


def check(folder, *arguments, **variables):
    command = [sys.executable, "-m", "samestep", "check", *arguments]
    return subprocess.run(command, cwd=folder, env=os.environ | variables, capture_output=True, text=True)


@pytest.mark.usefixtures("julia")
@pytest.mark.parametrize(("runner", "model"), [("plain-julia", "mlp"), ("plain-julia-infer", "infer")])
def test_a_runner_on_the_kit_passes_parity(tmp_path, runner, model):
    result = check(tmp_path, runner, "--config", f"runner_dirs={FIXTURES}", f"models={model}")
    assert result.returncode == 0, result.stdout + result.stderr
    assert ": ok: parity" in result.stdout


def test_replies_keep_their_text_and_the_channel_survives_errors(julia, tmp_path):
    np.zeros(4, "<f4").tofile(images := tmp_path / 'ünï "🙂" \\ images')
    np.zeros(1, "<i4").tofile(labels := tmp_path / "labels")
    options = {"text": 'tab\t line\n "quoted" back\\u0041slash / é 🙂 \x01', "": ""}
    setup = {
        **dict(verb="setup", runner="plain", options=options, device="cpu", precision="fp32", threads=1, task="train"),
        **dict(batch=1, batch_varies=False, shuffle=True, learning_rate=1e-5, momentum=0, classes=2, count=1),
        **dict(images=str(images), labels=str(labels), shape=[1, 2, 2], layers=[], parameters=[[2, 4], [2]]),
        **dict(context=0, optimizer={"name": "sgd"}),
        "a key of a later version": [None, {"x": -1.5e30}],
    }
    requests = [
        setup | {"options": {"unavailable": "no such device"}},
        setup,
        {"verb": "load", "path": str(labels)},
        {"verb": "dance"},
        {"verb": "memory"},
    ]
    lines = ['{"verb": "memory"', "{} trailing", *map(json.dumps, requests)]
    result = julia(FIXTURES / "plain-julia" / "runner.jl", KIT, lines=lines)
    cut, trailing, refused, described, short, unknown, memory = map(json.loads, result.stdout.splitlines())
    assert "malformed JSON" in cut["error"]
    assert "malformed JSON" in trailing["error"]
    assert refused == {"unavailable": "no such device"}
    assert (described["device"], described["details"]) == ("cpu", options)
    assert "EOFError" in short["error"]
    assert unknown == {"unsupported": 'unknown verb "dance"'}
    assert memory == {}
    assert "a framework's own printing" in result.stderr
    assert "a C library's" in result.stderr


def test_the_flux_runner_parses(julia):
    script = """
        broken(x) = x isa Expr && (x.head in (:error, :incomplete) || any(broken, x.args))
        foreach(path -> println(broken(Meta.parseall(read(path, String)))), ARGS)
    """
    sources = sorted(FLUX.glob("*.jl"))
    verdicts = julia("-e", script, *sources, FLUX / "runner.yaml").stdout.split()
    assert verdicts == ["false"] * len(sources) + ["true"]


def test_flux_projects_pin_each_package_exactly_and_alike():
    cpu, cuda = (tomllib.loads((FLUX / "projects" / f"{name}.toml").read_text()) for name in ("cpu", "cuda"))
    for project in (cpu, cuda):
        assert {name for name, pin in project["compat"].items() if pin.startswith("=")} == set(project["deps"])
    assert cpu["compat"].items() < cuda["compat"].items()


@pytest.mark.usefixtures("julia")
def test_flux_is_unavailable_without_a_package_server(tmp_path):
    with socket.socket() as deaf:  # holds a port on which nothing listens
        deaf.bind(("127.0.0.1", 0))
        server = f"http://127.0.0.1:{deaf.getsockname()[1]}"
        result = check(tmp_path, "flux", "--config", "models=mlp", JULIA_PKG_SERVER=server, no_proxy="127.0.0.1")
    if ": ok: parity" in result.stdout:
        pytest.skip("the cache already holds a build of Flux")
    assert ": unavailable: Julia's package server cannot be reached" in result.stdout, result.stdout + result.stderr
