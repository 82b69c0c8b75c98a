"""Prose that cites the records, and says where its sections go."""

import re

import pytest

from samestep import paths
from samestep.errors import UserError
from samestep.network.cuts import Cut
from samestep.render import drawing
from samestep.store.moving import publish_records
from samestep.workflow.publishing import is_up_to_date, publish
from support import around, keep_comparison, made_up, tables_in, with_rounds, write_record

RLX, ORT = {"framework": "RLX"}, {"framework": "ONNX Runtime"}


def profiled(name, speed, **operations):
    cut = Cut(model="cnn", network="n", place=0, last=True, layer="conv1")
    entry = made_up(name, around(speed), model="cnn", entry=RLX | {"study": "layers", "cut": cut})
    return with_rounds(entry, operations=operations)


@pytest.fixture(autouse=True)
def records(own_folder, monkeypatch):
    monkeypatch.setattr(drawing, "svg", lambda *_: "<svg/>")
    staging = RLX | {"study": "staging"}
    write_record(
        paths.PUBLISHED_RECORDS / "a.jsonl",
        made_up("rlx", around(1000), entry=RLX),
        made_up("rlx-fused", around(1500), entry=RLX),
        made_up("ort", around(2000), entry=ORT),
        made_up("ort", around(4000), precision="bf16", entry=ORT),
        made_up("ort", around(9000), device="cuda", host="rig", entry=ORT),
        made_up("bad", [1], status="wrong"),
        *(made_up("rlx", around(batch), model="owner/Tiny", hidden=None, batch=batch, entry=RLX) for batch in (4, 8)),
        *(made_up("rlx", around(speed), shuffle=x, entry=staging) for x, speed in ((True, 100), (False, 125))),
        profiled("rlx", 100, Conv2D=3e-3, Relu=1e-3),
        profiled("rlx-fused", 200, Conv2D=1e-3, Relu=1e-3),
        profiled("rlx-plain", 50),
    )


def written(prose):
    paths.PROSE.write_text(prose)
    publish()
    return paths.REPORT.read_text().replace("\N{MULTIPLICATION SIGN}", "x")


@pytest.mark.parametrize(
    ("citation", "shown"),
    [
        ("speed rlx mlp", "1,000 ±1% img/s"),
        ("Speed   RLX\nMLP", "1,500 ±1% img/s"),
        ('speed "ONNX Runtime" mlp', "2,000 ±1% img/s"),
        ("speed \u201cONNX Runtime\u201d mlp precision=bf16", "4,000 ±1% img/s"),
        ("speed ort mlp device=cuda", "9,000 ±2% img/s (measured on Some cuda, on rig)"),
        ("speed rlx tiny batch=8", "8.00 ±1% img/s"),
        ("ratio rlx leader mlp", "0.50x (0.49 to 0.51)"),
        ("verdict ort rival mlp", "ort is faster, at 1.33x the speed of rlx-fused (1.31 to 1.36)"),
        ("ratio rlx+shuffle=false rlx mlp study=staging", "1.25x (1.22 to 1.28)"),
        ("figure accuracy rlx mlp", "0.9500"),
        ("claim rlx faster ort mlp", "**Did not hold:** rlx is slower, at 0.50x the speed of ort (0.49 to 0.51)"),
        ("claim rlx slower/same ort mlp", "**Held:** rlx is slower, at 0.50x the speed of ort (0.49 to 0.51)"),
        ("claim rlx varies mlp", "**Did not hold:** 4 runs of rlx gave from 990 to 1,010 img/s by the clock alone"),
    ],
)
def test_a_citation_gives_the_recorded_figure(citation, shown):
    assert re.search(r"It is (.*), we find", written(f"It is {{{{ {citation} }}}}, we find."))[1] == shown
    assert f"{shown[-3:]}, we find" in paths.PAGE.read_text()


def test_a_cited_figure_follows_the_records():
    assert "At 1,000 " in written("At {{speed rlx mlp}}.")
    write_record(paths.RECORDS / "b.jsonl", made_up("rlx", around(1200), day=1, entry=RLX))
    assert "At 1,200 " in written("At {{speed rlx mlp}}.") and "At 1,200 " in paths.PAGE.read_text()


def test_studies_comparisons_and_profiles_are_cited_by_name():
    keep_comparison("rlx", "rlx@/private/place/rlx#main", 2, {"Old": 1})
    keep_comparison("rlx", "rlx@/private/place/rlx#main", 1.25, {"<Pool|2D>": -300})
    sides = "rlx rlx@/private/place/rlx#main cnn"
    cited = [
        "study staging",
        "profile rlx cnn",
        "profile rlx rlx-fused cnn",
        f"profile {sides}",
        "profile rlx-plain cnn",
    ]
    sentences = f"{{{{ answer staging }}}} So {{{{ comparison {sides} }}}}."
    text = written(f"## Mine\n\n{sentences}\n" + "".join(f"A table:\n{{{{ {x} }}}}\n" for x in cited))
    study, one, two, compared, by_layer = tables_in(text.partition("## Mine")[2].partition("\n## ")[0])
    assert (
        study[0]["speed ratio"].startswith("1.25x") and "Shuffling matters most in RLX" in text.partition("A table")[0]
    )
    assert [(x["operation"], x["share"]) for x in one] == [("Conv2D", "75%"), ("Relu", "25%")]
    assert (two[0]["change"], compared[0]["change"], by_layer[0]["layer"]) == ("-2,000", "-300", "conv1")
    assert "main is faster, at 1.25x the speed of rlx (1.20 to 1.30)." in text and "private" not in text
    assert "<td>&lt;Pool|2D&gt;</td>" in paths.PAGE.read_text()


def test_a_cited_comparison_is_published_and_a_new_one_makes_the_report_stale():
    keep_comparison("rlx", "rlx+X=1", 1.25)
    text = written("{{ comparison rlx rlx+X=1 cnn }}")
    publish_records()
    for path in paths.COMPARISONS.iterdir():
        path.unlink()
    assert written("{{ comparison rlx rlx+X=1 cnn }}") == text and is_up_to_date(())
    keep_comparison("rlx", "rlx+X=1", 0.5)
    assert not is_up_to_date(())


@pytest.mark.parametrize(
    ("citation", "cause"),
    [
        ("speed rxl mlp", "nearest valid one is 'rlx'"),
        ("speed rlx resnet", "unknown model 'resnet'"),
        ("speed bad mlp", "since it is wrong"),
        ("speed rlx mlp device=cuda", "unknown runner 'rlx'"),
        ("speed rlx+RLX_X=1 mlp", "no machine's records hold"),
        ("speed rlx+seed=3 mlp", "no machine's records hold"),
        ("speed rlx tiny", "batch=4 and batch=8; add one"),
        ("speed rlx mlp bach=8", "'batch'"),
        ("speed rlx", "speed RUNNER MODEL"),
        ("sped rlx mlp", "'speed'"),
        ('speed "rlx mlp', "never closed"),
        ("figure memory rlx mlp", "holds no peak memory"),
        ("claim rlx better ort mlp", "write it as"),
        ("study width", "no record holds the study width"),
        ("study stagign", "'staging'"),
        ("comparison rlx ort mlp", "samestep compare rlx ort --model mlp"),
        ("profile ort cnn", "samestep profile ort --model cnn"),
        ("after Nothing", "unknown section 'Nothing'"),
    ],
)
def test_a_citation_with_no_record_behind_it_names_its_line_and_the_report_stays(citation, cause):
    before = written("Fine.")
    above = f"---\ntitle: x\n---\n<!--\n{{{{ {citation} }}}}\n-->\n## Mine\n\n"
    with pytest.raises(UserError, match=rf"prose.md, line 9: .*{re.escape(cause)}"):
        written(f"{above}It is {{{{ {citation} }}}}.\n")
    assert paths.REPORT.read_text().replace("\N{MULTIPLICATION SIGN}", "x") == before


def test_braces_in_code_and_those_of_other_tools_stay_text():
    prose = "`{{ speed no mlp }}`, {{ site.url }} and {{ braces }}.\n\n"
    prose += "```\n{{ speed no mlp }}\n```\n\n    {{ speed no mlp }}"
    assert prose in written(prose)


def test_the_author_says_where_each_section_goes():
    prose = "## Last\n{{ after runbook }}\nZ.\n\n## Plain\n\nY.\n\n## Ahead {{ before Models }}\n\nX.\n"
    prose += "## Absent\n\n{{ after Candidates }}\n\nW.\n"
    text = written(prose)
    headings = re.findall(r"^## (.*)", text, re.MULTILINE)
    assert (headings[0], headings[-1], headings[headings.index("Models") - 1]) == ("Plain", "Last", "Ahead")
    assert headings[headings.index("What has run where") + 1] == "Absent" and text.endswith("## Last\n\nZ.\n")


def test_too_many_citations_are_refused():
    with pytest.raises(UserError, match="1,000 citations"):
        written("{{ speed rlx mlp }}\n" * 1001)
