"""Studies that a studies.yaml in the working folder adds."""

import shutil
from pathlib import Path

import pytest

from samestep import paths
from samestep.analyse.rows import make_rows
from samestep.cli.listing import list_runners
from samestep.errors import UserError
from samestep.plan import studies
from samestep.plan.selection import find_machine
from samestep.plan.settings import load_settings
from samestep.plan.studies import BUILT_IN, OWN, read_studies, select_study
from samestep.render.report import render, write_report
from samestep.workflow.results import write_table
from support import Project, all_pages, around, made_up, write_record

BATCHES = """\
batches:
  question: Does a small batch change the order?
  runners: [numpy]
  parts:
    - {models: mlp, batch: 16, epochs: 0}
    - {models: mlp, batch: 256, epochs: 0}
"""
FOREIGN = ["width: {patients: 40}\ntrial: [a, b]\n", "- a list\n", "{% for x in y %}\n", "a: 1\n---\nb: 2\n"]


@pytest.fixture
def select(small_data):
    def cells(text, name="batches", **given):
        OWN.write_text(text)
        settings = load_settings({"threads": 1, "data_dir": small_data} | given)
        return select_study(name, settings, find_machine(settings))[1]

    return cells


def entries(*runners, batches=(16, 256), **more):
    return [
        made_up(name, around(100 * batch * (1 + at)), batch=batch, entry={"study": "batches"} | more.get(name, {}))
        for at, name in enumerate(runners)
        for batch in batches
    ]


def table_of(text, measured):
    OWN.write_text(text)
    write_record(paths.RECORDS / "alpha.jsonl", *measured)
    write_table("batches", measured)
    return Project(Path(), None).rows("results/studies/batches.csv")


def test_each_part_selects_cells(select):
    assert [(cell.runner, cell.problem.batch) for cell in select(BATCHES)] == [("numpy", 16), ("numpy", 256)]
    assert {cell.runner for cell in select(BATCHES, runners="sklearn")} == {"sklearn"}


def test_the_limit_holds_for_all_parts_together_before_any_cell_is_selected(select, monkeypatch):
    monkeypatch.setattr(studies, "select_cells", None)
    parts = [{"models": "mlp", "batch": list(range(100 * at + 1, 100 * at + 101))} for at in range(30)]
    with pytest.raises(UserError, match="part 3: with the parts before it, this is past the limit of 200"):
        select(f"batches: {{runners: numpy, parts: {parts}}}")


def test_a_cell_that_two_parts_select_has_one_row(select):
    assert [cell.problem.batch for cell in select(BATCHES.replace("256", "[16, 256]"))] == [16, 256]


def test_a_part_s_networks_add_to_those_of_the_settings(select):
    network = {"learning_rate": 0.1, "layers": [{"dense": "classes"}]}
    text = f"batches: {{runners: numpy, parts: [{{models: [a, b], networks: {{b: {network}}}}}]}}"
    assert [cell.problem.network.name for cell in select(text, networks={"a": network})] == ["a", "b"]


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("batches:", "width:", "study width: a built-in study has that name"),
        ("batches:", "matrix:", "study matrix: samestep keeps that name"),
        ("batches:", "Batches:", "small letters"),
        ("batches:\n", "", "the study has no name"),
        ("batches:", "studies:\n batches:", "remove `studies:`"),
        ("question", "qestion", "nearest valid one is 'question'"),
        ("runners: [numpy]", "analysis: widht", "analysis: .* nearest valid one is 'width'"),
        ("runners: [numpy]", "models: mlp", "models is a setting, so it goes in a part"),
        ("runners: [numpy]", "device: cuda", "give it with --config device="),
        ("[numpy]", "[nunpy]", "study batches, part 1: unknown runner 'nunpy'"),
        ("[numpy]", "[numpy", "line 4"),
        ("batch: 256", "bacth: 256", "parts: unknown setting 'bacth'"),
        ("batch: 256", "batch: 0", "part 2: bad setting: batch"),
        ("batch: 256", "threads: 9999", "part 2: threads=9999, but only"),
        ("batch: 256", "device: cuda", "parts: device holds for a whole run"),
        ("batch: 256", "rounds: 2", "write it beside `parts`"),
        ("batch: 256", "batch: 16, seed: 1", "part 2: an earlier part has the row numpy mlp"),
        (BATCHES.partition("parts:")[2], " []", "parts: the list is empty"),
        (BATCHES.partition("parts:")[2], " {models: mlp}", "parts: this takes a list"),
    ],
)
def test_a_mistake_gets_one_sentence(select, old, new, said):
    name = new[:-1].lower() if new in ("width:", "matrix:") else "batches"
    with pytest.raises(UserError, match=f"^studies.yaml.*{said}"):
        select(BATCHES.replace(old, new), name)


def test_a_mistake_costs_only_its_own_study(select):
    assert len(select(BATCHES + "other: {parts: 3}\n")) == 2


def test_a_copy_of_the_built_in_studies_is_no_clash():
    shutil.copy(BUILT_IN, OWN)
    assert not read_studies().mistakes


@pytest.mark.parametrize("text", FOREIGN)
def test_another_tool_s_file_stops_only_a_study_that_it_would_have_to_define(select, text):
    with pytest.raises(UserError, match=r"^studies\.yaml"):
        select(text)
    assert read_studies().usable["width"].analysis == "width" and list(read_studies().mistakes) == [""]


def test_without_an_analysis_the_table_and_the_report_have_plain_rows():
    measured = entries("a", "b")
    rows = table_of(BATCHES, measured)
    assert [(x["batch"], x["rank"], x["runner"]) for x in rows] == [
        (batch, *place) for batch in ("16", "256") for place in (("1", "b"), ("2", "a"))
    ]
    answer = render(make_rows(measured))[0].partition("**Does a small batch change the order?**")[2]
    assert "On mlp, batch 16: B is fastest" in answer and "On mlp, batch 256: B is fastest" in answer
    write_report(measured)
    section = all_pages().partition("### Batches")[2]
    assert "Does a small batch change the order?" in section and "at batch" not in section
    assert "| mlp | 256 | 1 | b |" in section and "results/studies/batches.csv" in section


def test_a_study_names_its_analysis_and_what_it_varies_gets_a_column():
    text = BATCHES + "  analysis: compile\n"
    rows = table_of(text, entries("a", "b", b={"contrast": ("a", "compile")}))
    assert [(x["batch"], x["verdict"], "threads" in x) for x in rows] == [(x, "faster", False) for x in ("16", "256")]


def test_an_analysis_with_nothing_to_compare_leaves_the_plain_rows():
    assert [x["rank"] for x in table_of(BATCHES + "  analysis: compile\n", entries("a"))] == ["1", "1"]


@pytest.mark.slow
def test_the_list_has_the_studies(capsys):
    OWN.write_text(BATCHES + "other: {parts: 3}\n")
    list_runners()
    said = capsys.readouterr()
    assert "Does a small batch" in said.out and "width" in said.out and "study other: parts" in said.err


@pytest.mark.slow
def test_a_study_is_measured_reported_and_kept_up_with_its_file(project):
    table, file = "results/studies/batches.csv", project.folder / OWN
    file.write_text(BATCHES)
    project.matrix(target=table)
    assert [(row["batch"], row["status"]) for row in project.rows(table)] == [("16", "ok"), ("256", "ok")]
    rounds = project.rounds()
    file.write_text(BATCHES + "  analysis: width\n")
    project.matrix(target=table)
    assert [row["widths"] for row in project.rows(table)] == ["1", "1"] and project.rounds() == rounds
    assert project.samestep("report").returncode == 0
    assert "### Batches" in all_pages(project.folder)

    file.write_text(FOREIGN[0])
    assert "another tool's" in project.matrix(target="all", runners="numpy", batch=16).stderr
    assert "### Batches" not in all_pages(project.folder) and "widths" in project.rows(table)[0]
