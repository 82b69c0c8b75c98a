"""Every runner that this machine's CPU can run computes what the reference does, or what its manifest expects."""

from pathlib import Path

import pytest

from samestep.errors import CellError
from samestep.measure.session import open_session
from samestep.plan.manifests import find_runners
from samestep.prepare.expected import expect
from samestep.schema import read_yaml
from support import cells_of, check

pytestmark = pytest.mark.slow

NETWORKS = read_yaml(Path(__file__).with_name("networks.yaml"))
REAL_NETWORKS = read_yaml(Path(__file__).with_name("real-networks.yaml"))
CASES = {
    "mlp": {},
    "cnn": {},
    "infer": {"batch": 1},
    "deep": NETWORKS | {"shuffle": False, "batch": 20},
    "strided": NETWORKS | {"seed": 1, "batch": 50},
}
ON_CPU = {name: runner for name, runner in find_runners().items() if "cpu" in runner.setups}


def outcome(cell, log, timed=False):
    if cell.outcome:
        return cell.outcome.status, cell.outcome.reason
    try:
        _, fault = check(cell, log, timed=timed)
    except CellError as error:
        return error.status, error.reason
    return "wrong" if fault else "ok", fault


@pytest.mark.parametrize("model", CASES)
@pytest.mark.parametrize("name", ON_CPU)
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
            yield from ((name, model) for model in dict.fromkeys(models or ["odd-text"]))


@pytest.mark.parametrize(("name", "model"), list(real_cases()))
def test_parity_on_the_whole_grammar(name, model, log):
    (cell,) = cells_of(runners=name, models=model, **REAL_NETWORKS)
    status, reason = outcome(cell, log, timed=model.startswith("small"))
    if status == "unavailable" and cell.outcome:
        pytest.skip(reason)
    assert (cell.outcome and status == "unsupported") or status == cell.about.expect.get(model, "ok"), reason


@pytest.mark.parametrize(
    ("name", "precision"),
    [(name, x) for name, runner in ON_CPU.items() for x in runner.setups["cpu"].precisions if x != "fp32"],
)
def test_reduced_precision(name, precision, log):
    (cell,) = cells_of(runners=name, models="mlp", precision=precision)
    status, reason = outcome(cell, log)
    if status == "unavailable":
        pytest.skip(reason)
    assert status == "ok", reason


def test_the_peak_that_torch_measures_on_gpus_counts_its_products(log):
    (cell,) = cells_of(runners="torch", models="mlp")
    with open_session(cell, expect(cell.problem, log), log, 900) as session:
        assert session.peak(1)[0] == 2 * 4096**3
