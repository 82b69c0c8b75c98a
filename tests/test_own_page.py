"""An author makes the report their own: a featured framework, their prose, and a published record."""

import re
import shutil
from pathlib import Path

import pandas as pd
import pytest
from markdown_it import MarkdownIt

from samestep import parallel, paths
from samestep.analyse.rows import make_rows
from samestep.errors import UserError
from samestep.render import drawing, sections, survey
from samestep.render.report import render
from samestep.store.moving import publish_records
from samestep.store.records import read_record
from samestep.workflow.publishing import is_up_to_date, publish
from support import all_pages, around, keep_comparison, made_up, tables_in, with_rounds, write_record

RLX = {"framework": "RLX"}
PROSE = """# Our page

Why we keep it, with {{ braces }}, a *stress* and <script>alert(1)</script>.

## what the check found

We have reported these.

## Plans

```
## no heading
```
"""


@pytest.fixture(autouse=True)
def records(own_folder, monkeypatch):
    monkeypatch.setattr(drawing, "svg", lambda *_: "<svg/>")
    rivals = [made_up(f"r{n}", around(200 + 100 * n), model=model) for n in range(6) for model in ("mlp", "cnn", "gpt")]
    own = [made_up("rlx", around(100), entry=RLX), made_up("rlx", around(1400), model="cnn", entry=RLX)]
    own += [made_up("rlx", [1], model="gpt", status="wrong", entry=RLX | {"reason": "it is off"})]
    write_record(paths.PUBLISHED_RECORDS / "a.jsonl", *rivals, *own)


@pytest.mark.parametrize("name", ["RLX", " rlx", "rlx-graphfused"])
def test_the_featured_framework_is_in_every_table_with_its_wins_and_losses(name):
    publish(feature=name)
    best, standings, *others = tables_in(paths.REPORT.read_text())
    assert [(x["model"], x["verdict"], x["among all rivals"]) for x in standings] == [
        ("mlp", "slower", "behind 6"),
        ("cnn", "faster", "ahead of 6"),
        ("gpt", "", ""),
    ]
    assert standings[2]["its best"] == "wrong" and "RLX is fastest on cnn. It does best on cnn, at 2.00" in all_pages()
    everyones = [table for table in (best, *others) if {"framework", "what goes wrong"} & table[0].keys()]
    assert len(everyones) == 6 and all("**rlx**" in str(table).lower() for table in everyones)
    assert is_up_to_date((), name) and not is_up_to_date(())


def test_the_featured_page_has_its_variants_their_commands_what_moved_and_its_workarounds():
    def variant(name, speed, conv_s, study="", **more):
        entry = made_up(name, around(speed), model="cnn", entry=RLX | {"study": study} | more)
        return with_rounds(entry, operations={"Conv2D": conv_s, "Relu": 1e-4} if study else {})

    fused = {"contrast": ("rlx", "fusion"), "changes": ("A kernel is fused by hand.",)}
    profiled = variant("rlx", 1400, 9e-3, "profile"), variant("rlx-fused", 2800, 4e-3, "profile", **fused)
    write_record(paths.RECORDS / "b.jsonl", variant("rlx-fused", 2800, 0, **fused), *profiled)
    keep_comparison("rlx", "rlx+RLX_FAST=1", 1.25, {"Pool2D": -300})
    keep_comparison("torch", "torch+X=1", 1.25, {"aten::mm": -300})
    publish(feature="RLX")
    text = paths.REPORT.read_text()
    lines = [line for table in tables_in(text) for line in table]
    assert any(
        x.get("runner") == "rlx-fused (changed)" and x.get("model") == "cnn" and "2,800" in x["speed"] for x in lines
    )
    (pair,) = (line for line in lines if "after" in line)
    assert (pair["before"], pair["after against before"][:4], pair["verdict"]) == ("rlx", "2.00", "faster")
    moved = [(line["operation"], line["change"]) for line in lines if "operation" in line]
    assert moved == [("Conv2D", "-5,000"), ("Relu", "+0.0"), ("Pool2D", "-300")]
    assert "- rlx on mlp: `samestep compare r5 rlx --margin 5 --config models=mlp threads=2" in text
    assert "- rlx on gpt: `samestep check rlx " in text and "| **rlx-fused** | A kernel is fused by hand. |" in text
    assert "[RLX: attention without biases" in text and "No row of RLX" not in text


def test_a_framework_that_is_unknown_or_unmeasured_is_said_to_be():
    with pytest.raises(UserError, match=r"feature: unknown framework 'RXL'.*'rlx'"):
        publish(feature="RXL")
    assert not paths.REPORT.exists()
    publish(feature="pytorch")
    assert {line["its best"] for line in tables_in(paths.REPORT.read_text())[1]} == {"not measured"}


@pytest.mark.parametrize(("encoding", "end"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")])
def test_prose_is_set_into_the_report_each_time_and_its_file_is_left_alone(encoding, end):
    paths.PROSE.write_bytes(saved := PROSE.replace("\n", end).encode(encoding))
    publish()
    publish()
    text, page = paths.REPORT.read_text(), paths.PAGE.read_text()
    assert "\n# Our page\n\nWhy we keep it, with {{ braces }}, a *stress*" in text
    assert "\n## What the check found\n\nWe have reported these.\n\nEach result" in text
    assert "\n## Plans\n\n```\n## no heading\n```\n" in text and text.count("We have reported") == 1
    assert "<em>stress</em> and &lt;script&gt;" in page and paths.PROSE.read_bytes() == saved
    paths.PROSE.write_text("## Studies\n\nNone yet.")
    assert not is_up_to_date(())
    publish()
    assert "## Studies\n\nNone yet." in paths.REPORT.read_text()


@pytest.mark.parametrize(
    ("content", "said"), [(None, "cannot read"), (b"caf\xe9", "not UTF-8"), (b"x" * (2**20 + 1), "past the limit")]
)
def test_prose_that_cannot_be_read_is_named(content, said):
    if content:
        Path("mine.md").write_bytes(content)
    with pytest.raises(UserError, match=said):
        publish(prose=Path("mine.md"))


@pytest.mark.parametrize(
    "private",
    [
        "Some <!-- SECRET --> text.",
        "<!--\n## SECRET\n\nmore\n-->",
        "---\ntitle: SECRET\ndraft: true\n---",
        '+++\ntitle = "SECRET"\n+++',
        "[//]: # (SECRET)",
        "# Title <!-- SECRET -->",
    ],
)
def test_notes_and_front_matter_are_in_no_published_file(private):
    paths.PROSE.write_text(f"{private}\n\nFor all. Write `<!-- shown -->` for a note.\n")
    publish()
    published = [path.read_text() for path in paths.REPORTS.rglob("*.*") if path != paths.PROSE]
    assert not any("SECRET" in text for text in published) and "&lt;!-- shown --&gt;" in paths.PAGE.read_text()
    assert "For all." in paths.REPORT.read_text()


@pytest.mark.parametrize("fence", ["```", "~~~", "````python"])
def test_the_report_survives_an_unclosed_fence(fence):
    paths.PROSE.write_text(f"{fence}\ncode\n\n## Plans\n\nNone.\n")
    publish()
    html = MarkdownIt().enable("table").render(paths.REPORT.read_text())
    assert "<h2>Plans</h2>" in html and "<table>" in html


@pytest.mark.parametrize("text", ["A note: <!-- SECRET", "<pre>\nSECRET"])
def test_a_comment_or_block_that_is_never_closed_is_refused(text):
    paths.PROSE.write_text(text)
    with pytest.raises(UserError, match="is never closed"):
        publish()
    assert not paths.REPORT.exists()


@pytest.mark.parametrize("slip", ["{{ nothing }}", "{% if %}", "{{ 1 | nope }}", "{% include 'gone' %}", "{{ 1 / 0 }}"])
def test_a_slip_in_a_users_template_is_one_sentence_and_the_report_stays(slip):
    publish()
    before = paths.REPORT.read_text()
    (own := paths.REPORTS / "templates" / f"{paths.REPORT.name}.j2").parent.mkdir()
    own.write_text(f"Mine\n{slip}\n")
    with pytest.raises(UserError, match=f"{own}, line 2: "):
        publish()
    assert paths.REPORT.read_text() == before


def test_report_refuses_a_misspelt_setting_and_leaves_the_report(project):
    shutil.copytree(paths.PUBLISHED_RECORDS, project.folder / paths.PUBLISHED_RECORDS)
    (project.folder / "samestep.yaml").write_text("prose: mine.md\nepocs: 1\n")
    done = project.samestep("report")
    assert done.returncode == 2 and "'epochs'" in done.stderr and not (project.folder / paths.REPORT).exists()


def test_prose_cannot_be_a_file_that_is_written_over():
    with pytest.raises(UserError, match="writes"):
        publish(prose=paths.REPORT.absolute())


def test_many_hosts_are_all_in_the_page_and_the_tables_whether_or_not_the_work_is_spread(monkeypatch):
    for n in range(8):
        entry = made_up("torch", around(100), host=f"h{n}", day=n + 1, entry={"framework": "PyTorch"})
        write_record(paths.RECORDS / f"{n}.jsonl", entry.model_copy(update={"device": "rocm" if n == 0 else "cpu"}))
    publish()
    files = {path: path.read_bytes() for path in paths.REPORT_FILES}
    assert pd.read_csv(paths.ALL_ROWS)["host"].nunique() == 9 and '"h0"' in paths.PAGE.read_text()
    assert "on h0" not in all_pages() and "further hosts" in all_pages()
    assert "| PyTorch | **verified** | not run | - | - | not run | **verified** |" in all_pages()
    monkeypatch.setattr(survey, "map_in_parallel", lambda work, items, _: parallel.map_in_parallel(work, items))
    publish()
    assert files == {path: path.read_bytes() for path in files}


def test_figures_drawn_in_other_processes_are_the_same(monkeypatch):
    files = (paths.WORKFLOW / paths.PUBLISHED_RECORDS).glob("*.json*")
    published = make_rows([x for path in files for x in read_record(path).cells])
    monkeypatch.setattr(sections, "_MOST_FIGURES", 3)  # the answers' figures come on top
    text, figures = render(published)
    monkeypatch.setattr(sections, "_MANY_FIGURES", 0)
    assert len(figures) > 8
    assert render(published) == (text, figures)


def test_the_workflow_refuses_a_feature_before_it_measures_and_passes_a_good_one_on(project):
    assert "unknown framework" in project.matrix(code=2, target="all", runners="numpy", feature="nope").stderr
    assert not project.rounds()
    project.matrix(target="all", runners="numpy", feature="numpy")
    assert "## Where NumPy stands" in all_pages(project.folder)


def test_publish_shares_one_budget_among_its_tables(project):
    project.settings.pop("rounds")
    done = project.samestep("run", "--cores", "4", "-n", "publish", runners="numpy", budget=80)
    budgets = [int(seconds) for seconds in re.findall(r"at most (\d+) s of timing", done.stderr)]
    assert len(budgets) > 3 and sum(budgets) == pytest.approx(80, abs=len(budgets)), done.stderr


def test_published_cells_are_not_measured_again_after_a_run_that_left_them_out(project, monkeypatch):
    project.matrix(runners="numpy", hidden=16)
    monkeypatch.chdir(project.folder)
    publish_records()
    project.matrix(runners="numpy", hidden=8)
    assert "cells checked" not in project.matrix(runners="numpy", hidden=16).stderr


@pytest.mark.slow
def test_one_command_measures_the_matrix_and_the_studies_and_publishes_the_records(project):
    project.matrix(target="publish", runners="numpy", timeout=120)
    assert len(list(project.folder.glob("results/studies/*.csv"))) == 8
    assert any(project.folder.glob("reports/records/*.jsonl")) and not any(project.folder.glob("results/records/*"))
    assert "cells checked" not in project.matrix(runners="numpy").stderr  # its own records still count
    assert "Arithmetic outweighs overhead" in (project.folder / paths.REPORT).read_text()
