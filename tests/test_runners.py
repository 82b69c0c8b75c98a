"""Every runner that this machine's CPU can run computes what the reference does, or what its manifest expects.

The first variant of a folder takes every case, and each other variant those that it was written for. The remaining
pairs are marked `exhaustive`.
"""

from pathlib import Path

import pytest

from samestep.driver.session import open_session
from samestep.errors import CellError
from samestep.plan.manifests import find_runners
from samestep.schema import read_yaml
from samestep.tasks import make_task
from support import cells_of, check

pytestmark = pytest.mark.slow

NETWORKS = read_yaml(Path(__file__).with_name("networks.yaml"))
REAL_NETWORKS = read_yaml(Path(__file__).with_name("real-networks.yaml"))
MODERN_NETWORKS = read_yaml(Path(__file__).with_name("modern-networks.yaml"))
CASES = {
    "mlp": {},
    "cnn": {},
    "infer": {"batch": 1},
    "deep": NETWORKS | {"shuffle": False, "batch": 20},
    "strided": NETWORKS | {"seed": 1, "batch": 50},
}
ON_CPU = {name: runner for name, runner in find_runners().items() if "cpu" in runner.setups}
FIRST_OF_FOLDER = {runner.folder: name for name, runner in reversed(ON_CPU.items())}.values()
TAKES_MINUTES = {"tinygrad-beam", "burn-tch"}


def case(name, value, usual):
    return pytest.param(name, value, marks=() if usual and name not in TAKES_MINUTES else pytest.mark.exhaustive)


def outcome(cell, log, timed=False):
    if cell.outcome:
        return cell.outcome.status, cell.outcome.reason
    try:
        _, fault = check(cell, log, timed=timed)
    except CellError as error:
        return error.status, error.reason
    return "wrong" if fault else "ok", fault


def first_cases():
    for name, runner in ON_CPU.items():
        own = next((model for model in ("cnn", "mlp", "infer") if runner.runs_unnamed(model, "cpu")), None)
        if not own and not any(runner.runs_unnamed(model, "cpu") for model in ("resnet", "gpt")):
            own = "cnn"
        yield from (case(name, model, name in FIRST_OF_FOLDER or model == own) for model in CASES)


@pytest.mark.parametrize(("name", "model"), list(first_cases()))
def test_parity(name, model, log):
    (cell,) = cells_of(runners=name, models=model, **CASES[model])
    status, reason = outcome(cell, log, timed=model not in NETWORKS["networks"])
    build = cell.program and cell.program.setup.build
    if status == "unavailable" and (cell.outcome or (build and reason in build.unavailable.values())):
        pytest.skip(reason)
    # The manifest must say beforehand what it cannot do of the built-in models; for others, the reply to setup may.
    declined = status == "unsupported" and (cell.outcome or model in NETWORKS["networks"])
    assert declined or status == cell.about.expect.get(model, "ok"), reason


def real_cases():
    """Small relatives of the real models where those run unnamed; the side roads once for each script."""
    scripts = set()
    for name, runner in ON_CPU.items():
        if (setup := runner.setups["cpu"]).protocol > 1:
            usual = [f"small-{model}" for model in ("resnet", "gpt") if runner.runs_unnamed(model, "cpu")]
            models = usual if "train" in setup.tasks else ["resnet-infer"]
            if (runner.folder, setup.command) not in scripts and not runner.about.contrast:
                models = [*models, "odd-images", "odd-text", "resnet-infer"]
            scripts.add((runner.folder, setup.command))
            is_tuned = runner.about.contrast and runner.about.contrast.by in ("tuning", "update")
            is_tuned = is_tuned or name == "mlx-compile"  # it takes minutes to compile the others for a CPU
            own = ["odd-text"] if not models or (is_tuned and usual) else [*usual, *models[:1]]
            for model in dict.fromkeys((*models, *own)):
                yield case(name, model, name in FIRST_OF_FOLDER or model in own)


@pytest.mark.parametrize(("name", "model"), list(real_cases()))
def test_parity_on_the_whole_grammar(name, model, log):
    (cell,) = cells_of(runners=name, models=model, **REAL_NETWORKS)
    expected = cell.about.expect.get(model, "ok")
    status, reason = outcome(cell, log, timed=model.startswith("small"))
    if status == "unavailable" and cell.outcome:
        pytest.skip(reason)
    assert (cell.outcome and status == "unsupported") or status == expected, reason


def modern_cases():
    """Each network that a runner's manifest allows."""
    for cell in cells_of(runners=list(ON_CPU), models=list(MODERN_NETWORKS["networks"]), **MODERN_NETWORKS):
        model = cell.problem.network.name
        if cell.program:
            is_usual = cell.runner in FIRST_OF_FOLDER or model == "small-llama"
            yield case(cell.runner, model, is_usual)


@pytest.mark.parametrize(("name", "model"), list(modern_cases()))
def test_parity_on_what_checkpoints_need(name, model, log):
    (cell,) = cells_of(runners=name, models=model, **MODERN_NETWORKS)
    status, reason = outcome(cell, log, timed=model == "small-llama")
    assert status == "ok", reason


def test_tinygrads_stored_gelu(log):
    networks = {"few": {"learning_rate": 0.01, "batch": 7, "layers": [{"dense": 9}, "gelu", {"dense": "classes"}]}}
    (cell,) = cells_of(runners="tinygrad-contiguous", models="few", networks=networks, epochs=0)
    assert cell.changes and outcome(cell, log) == ("ok", "")


@pytest.mark.parametrize("name", ["ort-module", "torch-xla"])
def test_a_backend_of_pytorch_saves_the_unbiased_running_variance(name, log):
    networks = {"few": {"learning_rate": 0.01, "batch": 7, "layers": [{"dense": 9}, "batchnorm", {"dense": "classes"}]}}
    (cell,) = cells_of(runners=name, models="few", networks=networks, epochs=0)
    status, reason = outcome(cell, log)
    if status == "unavailable" and cell.outcome:
        pytest.skip(reason)
    assert status == "ok", reason


@pytest.mark.parametrize(
    ("name", "precision"),
    [
        case(name, precision, name in FIRST_OF_FOLDER)
        for name, runner in ON_CPU.items()
        for precision in runner.setups["cpu"].precisions
        if precision != "fp32" and not runner.setups["cpu"].only_checkpoints
    ],
)
def test_reduced_precision(name, precision, log):
    (cell,) = cells_of(runners=name, models="mlp", precision=precision)
    status, reason = outcome(cell, log)
    if status == "unavailable":
        pytest.skip(reason)
    assert status == "ok", reason


def test_the_peak_that_torch_measures_on_gpus_counts_its_products(log):
    (cell,) = cells_of(runners="torch", models="mlp")
    with open_session(cell, make_task(cell.problem, log), log, 900) as session:
        assert session.peak(1)[0] == 2 * 4096**3
