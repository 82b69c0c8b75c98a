"""Records of every released format open whole. The fixtures are cells of real records, and are never edited."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

from samestep import paths
from samestep.render.report import write_report
from samestep.store.records import FORMAT, read_record

FIXTURES = Path(__file__).parent / "fixtures" / "records"
PUBLISHED = sorted((Path(__file__).parents[1] / "reports" / "records").glob("*.json"))


def test_every_format_has_a_fixture():
    assert sorted(read_record(path).format for path in FIXTURES.iterdir()) == list(range(1, FORMAT + 1))


@pytest.mark.parametrize("path", [*sorted(FIXTURES.glob("*.json")), *PUBLISHED], ids=lambda path: path.stem)
def test_no_value_of_an_earlier_format_is_lost_in_reading(path):
    read = read_record(path).model_dump(mode="json", exclude_unset=True)
    for entry in read["cells"]:
        del entry["method"], entry["own_network"]
        for round_ in (*entry["rounds"], *entry.get("superseded", ())):
            for visit in round_.pop("visits", ()):
                round_ |= visit
    assert read == json.loads(path.read_text())


def test_no_value_of_a_log_is_lost_in_reading():
    lines = list(map(json.loads, (FIXTURES / "format-3.jsonl").read_text().splitlines()))
    entries = read_record(FIXTURES / "format-3.jsonl").cells
    visits = [visit for entry in entries for round_ in entry.rounds for visit in round_.visits]
    read = [visit.model_dump(mode="json", exclude_defaults=True) for visit in visits]
    written = [line["visited"]["visit"] for line in lines if "visited" in line]
    assert sorted(read, key=lambda visit: visit["date"]) == written and len(written) > 8
    assert {entry.status for entry in entries} == {"ok", "wrong", "unsupported"}


@pytest.mark.parametrize("folder", [paths.PUBLISHED_RECORDS, paths.RECORDS], ids=str)
def test_format_1_gives_the_figures_and_the_report_that_it_gave(folder):
    folder.mkdir(parents=True)
    shutil.copy(FIXTURES / "format-1.json", folder)
    write_report()
    table = pd.read_csv("results/all.csv", index_col="runner")
    assert table["status"].to_dict() == {
        "floor": "ok",
        "flux": "unavailable",
        "candle": "wrong",
        "dfdx": "unsupported",
        "torch": "ok",
    }
    assert list(table.loc["floor", ["imgs_per_s", "pace", "test_acc"]]) == pytest.approx([341e3, 81.9, 0.952], rel=2e-3)
    assert list(table.loc["torch", ["imgs_per_s", "device_mb"]]) == pytest.approx([93.8e3, 247.5], rel=2e-3)
    studies = paths.LINKED_PAGES["studies"].read_text().split("### Shapes")[1]
    assert "| jax | mlp |" in studies and "| rlx | mlp |" in studies
