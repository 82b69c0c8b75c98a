"""Networks at their real size: made-up data, outputs with no head, and checks on copies of a few samples."""

from pathlib import Path

import pytest

from samestep.analyse.notes import notes_on
from samestep.errors import UserError
from samestep.plan import cells
from samestep.schema import read_yaml
from support import cells_of, measure, plant

REAL_SIZES = read_yaml(Path(__file__).with_name("real-sizes.yaml"))


@pytest.mark.parametrize(
    ("model", "weights", "distinct"),
    [("resnet-18", 11_699_112, 2), ("gpt-2", 124_430_592, 1), ("minilm", 22_414_848, 8), ("one-conv", 640, 32)],
)
def test_a_real_size_is_planned_with_as_many_distinct_samples_as_the_reference_affords(
    monkeypatch, model, weights, distinct
):
    monkeypatch.setattr("samestep.hardware.host.usable_memory", lambda: 20 * 2**30)
    (cell,) = cells_of(runners="torch", models=model, **REAL_SIZES)
    problem = cell.problem
    assert cell.program and not problem.epochs
    assert (problem.network.size, problem.batch // problem.copies) == (weights, distinct)


@pytest.mark.parametrize(("fault", "status"), [("honest", "ok"), ("half-batch", "wrong"), ("learning-rate", "wrong")])
def test_a_check_on_copies_says_so_and_still_catches_faults(monkeypatch, tmp_path, log, fault, status):
    monkeypatch.setattr(cells, "_MOST_FLOP", 2 * 10**4)
    monkeypatch.setattr("samestep.prepare.expected._code", lambda: ["with copies"])
    network = {"input": [1, 6, 6], "batch": 24, "learning_rate": 0.05, "layers": [{"dense": 24}, "tanh", {"dense": 10}]}
    (cell,) = cells_of(
        runners=fault, runner_dirs=[plant(tmp_path / "planted", fault)], models="n", networks={"n": network}
    )
    entry = measure(cell, log)
    assert (cell.problem.copies, entry.status) == (6, status), entry.reason
    assert "its check filled each batch with copies of 4 of its samples" in notes_on(entry)


@pytest.mark.parametrize(
    ("network", "form"),
    [
        ({"input": [2, 6, 6], "layers": [{"conv": 2}]}, "any-output"),
        ({"input": [2, 6, 6], "layers": [{"conv": {"channels": 2, "groups": 2}}, {"dense": 3}]}, "conv-groups"),
        ({"input": [2, 6, 6], "layers": [{"maxpool": {"kernel": 3, "stride": 1}}, {"dense": 3}]}, "pool-stride"),
    ],
)
def test_a_runner_is_never_sent_a_form_that_its_manifest_does_not_list(network, form):
    (able,) = cells_of(runners=["torch"], models="n", networks={"n": network})
    others = cells_of(runners=["numpy", "paddle"], models="n", networks={"n": network})
    assert able.program and all(form in cell.outcome.reason for cell in others)


@pytest.mark.parametrize(
    ("network", "said"),
    [
        ({"input": [8, 8], "layers": ["relu"]}, "give `context` and `vocabulary`"),
        ({"input": [1, 8, 8], "layers": ["relu"]}, "no weights to train"),
        ({"input": [3, 8, 8], "layers": [{"conv": {"channels": 4, "groups": 2}}]}, "must divide both 3 and 4"),
        ({"input": [3, 8, 8], "layers": [{"maxpool": {"kernel": 2, "padding": 2}}]}, "more than half its kernel"),
        ({"input": [3, 8, 8], "layers": [{"concat": [{"conv": 2}]}]}, "may differ only in their channels"),
        ({"input": [3, 10**5, 10**5], "layers": [{"conv": 2}]}, "past the limit"),
        ({"learning_rate": 1, "layers": [{"conv": 2}]}, r"give it made-up data, as in `input"),
    ],
)
def test_what_does_not_fit_is_refused(network, said):
    with pytest.raises(UserError, match=said):
        cells_of(runners="torch", models="n", networks={"n": network})
