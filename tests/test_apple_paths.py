"""The code for Macs, run as far as it can be without one."""

import itertools
import runpy
from pathlib import Path

import pytest

from samestep import paths
from samestep.errors import CellError
from samestep.plan.manifests import find_runners
from samestep.prepare.builds import install
from samestep.schema import read_yaml
from support import cells_of, check

NETWORKS = read_yaml(Path(__file__).parent / "networks.yaml")["networks"]
WITH_WORKAROUNDS = {
    "rlx": "rlx-mpsgraph",
    "tensorflow": "tensorflow-patched",
    "keras-tensorflow": "keras-tensorflow-patched",
}


def with_metals_options(runner, model, data, log):
    """The runner's CPU cell, with the workarounds that it or its variant uses on Metal."""
    (cell,) = cells_of(runners=runner, models=model, networks=NETWORKS, data_dir=data)
    options = find_runners()[WITH_WORKAROUNDS.get(runner, runner)].setups["metal"].options
    assert options != cell.program.setup.options
    program = cell.program.model_copy(update={"setup": cell.program.setup.model_copy(update={"options": options})})
    try:
        install(program, log)
    except CellError as error:
        if error.status != "unavailable":
            raise
        pytest.skip(error.reason)
    return cell.model_copy(update={"program": program})


@pytest.mark.slow
@pytest.mark.parametrize(
    ("runner", "model"),
    [
        ("candle-gather-pool", "cnn"),
        ("candle-gather-pool", "strided"),
        ("rlx", "cnn"),
        ("tensorflow", "mlp"),
        ("keras-tensorflow", "mlp"),
    ],
)
def test_a_workaround_for_metal_computes_the_same(runner, model, small_data, log):
    _, fault = check(with_metals_options(runner, model, small_data, log), log)
    assert not fault


def test_the_peak_is_that_of_the_faster_arithmetic():
    peaks = runpy.run_path(str(paths.RUNNERS / "floor" / "peaks.py"))
    products = peaks["products"](8)
    assert products(3) == 3 * 2 * 8**3
    for flop, matrix_units_win in ((1, True), (10**9, False)):
        chosen = peaks["faster_of"](lambda blocks, flop=flop: flop, products, clock=itertools.count().__next__)
        assert (chosen is products) == matrix_units_win
