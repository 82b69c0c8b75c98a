"""Records, and the report that is computed from them."""

import json
import re
from pathlib import Path
from xml.etree import ElementTree

import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from samestep import paths
from samestep.analyse.rows import make_rows
from samestep.analyse.studies import analyse_study
from samestep.errors import UserError
from samestep.plan.cells import METHOD
from samestep.render.report import write_report
from samestep.render.table import columns
from samestep.store.records import read_record
from support import all_pages, around, cells_of, made_up, write_record

TORCH, JAX = {"framework": "PyTorch"}, {"framework": "JAX"}


def report(*entries):
    write_record(paths.RECORDS / "alpha.jsonl", *entries)
    write_report()
    return all_pages()


def test_records_of_two_hosts_merge_and_give_each_status_cell():
    write_record(
        paths.PUBLISHED_RECORDS / "rig.jsonl",
        made_up("torch", around(100), host="rig", entry=TORCH),
        made_up("torch", around(300), host="rig", device="cuda", entry=TORCH),
        made_up("jax", around(900), host="rig", device="cuda", status="wrong", entry=JAX),
    )
    text = report(made_up("jax", around(50), entry=JAX), made_up("jax", around(70), device="metal", entry=JAX))
    lines = text.partition("## What has run where")[2].partition("\n## ")[0].splitlines()
    assert "| framework | CPU | Metal | CUDA |" in lines and "TensorFlow" not in "".join(lines)
    lines = paths.LINKED_PAGES["runners"].read_text().partition("\n## ")[0].splitlines()
    cells = {line.split(" | ")[0][2:]: line[:-2].split(" | ")[1:] for line in lines if line.startswith("| ")}
    assert cells["PyTorch"] == ["**verified**", "not run", "-", "-", "**verified**", "not run", "-"]
    assert cells["JAX"] == ["**verified**", "**verified**", "-", "-", "wrong", "not run", "-"]
    assert cells["TensorFlow"][0] == "not run" and "- **BNNS.** " in text
    assert "## Some cuda, on rig" in text and re.search(r"torch \| cuda \| 300 \| 100 \| 3.00.* faster", text)
    table = pd.read_csv("results/all.csv")
    assert len(table) == 5 and set(table["rank"].dropna()) == {1}


def test_the_command_names_the_runners_unless_they_are_the_usual_ones():
    usual = [made_up(cell.runner, [1]) for cell in cells_of(models="mlp")]
    assert "--config rounds=1 models=mlp threads=2`" in report(*usual)
    assert "--config runners=jax,torch rounds=1 models=mlp" in report(made_up("torch", [1]), made_up("jax", [1]))


def test_a_study_with_nothing_to_compare_says_so():
    text = report(made_up("a", around(1)), made_up("a", around(1), entry={"study": "compile"}))
    assert "has it paid?** The rows that were measured are too few to say." in text


def test_a_cell_that_never_started_stands_in_the_table_of_the_others():
    text = report(made_up("a", around(1)), made_up("b", [], status="unsupported", entry={"pacer": ""}))
    assert text.count("### mlp") == 1 and "- b: unsupported" in text and "No row has a result" not in text


def test_a_study_s_remark_names_the_model_that_it_is_about():
    def of(model, reason="", **more):
        entry = {"study": "layers", "reason": reason}
        return made_up("torch", around(1000), model=model, network=model, entry=entry, **more)

    assert "torch (maxpool): wrong: planted" in report(of("bare-images"), of("maxpool", "planted", status="wrong"))


@pytest.mark.parametrize(("day", "dated"), [(0, True), (4, False), (5, False), (9, True)])
def test_a_study_from_other_days_than_the_headline_says_when(day, dated):
    study = [made_up(name, around(100), day=day, entry={"study": "staging", "method": 1}) for name in "ab"]
    pages = report(made_up("a", around(200), day=4), made_up("b", around(100), day=5), *study)
    date = study[0].date.date().isoformat()
    assert (
        f"This was measured {date}." in paths.REPORT.read_text()
    ) == dated and f", {date}, by the first release" in pages


@pytest.mark.parametrize(
    ("verified", "own", "answers"),
    [("", "", "alpha"), ("alpha beta", "", "alpha"), ("beta", "", "beta"), ("alpha", "beta", "beta")],
)
def test_which_host_answers_a_study(verified, own, answers):
    def study(host, names):
        entry = {"study": "staging", "method": METHOD if host in verified else 1}
        return [made_up(name, around(100), host=host, entry=entry) for name in names]

    studies = {"alpha": study("alpha", "ab"), "beta": study("beta", "abc")}
    write_record(paths.RECORDS / "alpha.jsonl", made_up("a", around(200)), *studies["alpha"], *studies["beta"])
    write_report(studies.get(own, ()))
    text = paths.REPORT.read_text()
    assert "(alpha)" in text.partition("## ")[0] and ("This was measured on Some cpu, on beta." in text) == (
        answers == "beta"
    )


def test_a_study_s_figure_tells_a_shuffled_pair_from_an_unshuffled_one():
    entries = {"a": {"study": "staging"}, "b": {"study": "staging", "contrast": ("a", "fusion")}}
    report(*(made_up(name, around(100), shuffle=x, entry=own) for name, own in entries.items() for x in (True, False)))
    (figure,) = paths.FIGURES.glob("*staging-answer.svg")
    labels = [text for text in ElementTree.parse(figure).getroot().itertext() if " on mlp" in text]
    assert len(set(labels)) == 4 and "b against a on mlp without shuffling" in labels


def test_an_interval_that_says_nothing_is_not_printed():
    pages = report(made_up("a", [1000, 30]), made_up("b", [300, 9]))
    assert "between A and B. A does 173 images a second, and B 0.30\N{MULTIPLICATION SIGN} that." in pages
    assert not re.search(r"\d to \d", pages) and pd.read_csv("results/all.csv")["speed_low"].isna().all()


def test_rows_of_two_releases_are_never_ranked_together():
    first_release = made_up("old", around(900), device="cuda", entry={"method": 1})
    pages = report(first_release, made_up("new", around(100), device="cuda", day=9))
    assert list(pd.read_csv("results/all.csv")["rank"]) == [1, 1] and "Only New has a result" in pages
    assert "old: the first release measured it, and did not verify" in pages


@pytest.mark.parametrize(
    ("old", "method", "shown"),
    [({}, 2, False), ({}, METHOD, True), ({"model": "cnn"}, 2, True), ({"processor": "Other cpu"}, 2, True)],
)
def test_a_record_that_a_later_method_has_repeated_is_only_in_the_full_tables(old, method, shown):
    earlier = made_up("a", around(50), host="beta", entry={"method": method}, **old)
    pages = report(made_up("a", around(200), day=5), made_up("b", around(100), day=5), earlier)
    assert "beta" in pages and ("on beta" in paths.REPORT.read_text()) == shown


def test_a_changed_runner_is_marked():
    revision = cells_of(runners="numpy", models="mlp")[0].program.revision
    assert "has changed since" not in report(made_up("numpy", around(1), entry={"revision": revision}))
    assert "numpy: the runner has changed since" in report(made_up("numpy", around(1)))


@pytest.mark.parametrize(
    ("damage", "said"),
    [
        (lambda text: text[:-20], "is damaged"),
        (lambda text: text.replace('"format":3', '"format":4'), "has format 4"),
        (lambda text: "", "is damaged"),
        (lambda text: text.replace('"verified":true', '"status":"wrong"'), "rounds is wrong"),
        (lambda text: text.replace('"number":1,', ""), "holds one round twice"),
        (lambda text: "[]", "not a samestep record"),
        (lambda text: text.replace("[100,", "[-100,"), "is damaged.*slices"),
    ],
)
def test_a_record_that_cannot_be_read_is_named(damage, said):
    write_record(path := paths.PUBLISHED_RECORDS / "odd.jsonl", made_up("a", [1, 2]))
    path.write_text(damage(path.read_text()))
    with pytest.raises(UserError, match=f"odd.json.*{said}"):
        write_report()


def test_a_record_saved_by_an_editor_reads_the_same():
    write_record(path := Path("a.jsonl"), made_up("a", [1]))
    clean = read_record(path)
    path.write_bytes(path.read_text().rstrip().replace("\n", "\r\n").encode("utf-8-sig"))
    assert read_record(path) == clean


@settings(max_examples=150, derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck))
@given(st.data())
def test_a_record_with_any_value_changed_is_named_or_can_be_tabulated(data):
    write_record(path := Path("odd.jsonl"), made_up("a", around(1)))
    parent, key = (whole := list(map(json.loads, path.read_text().splitlines()))), 1
    while isinstance(value := parent[key], dict | list) and value:
        parent, key = value, data.draw(st.sampled_from(list(value) if isinstance(value, dict) else range(len(value))))
    parent[key] = data.draw(st.sampled_from([None, "", "x", 0, -1, 1e308, float("nan"), [], {}, True]))
    path.write_text("\n".join(map(json.dumps, whole)))
    try:
        entries = read_record(path).cells
    except UserError as error:
        assert "odd.json" in str(error)
    else:
        assert [columns(row)["device"] for row in make_rows(entries)] == ["cpu"]


def test_text_stays_text():
    odd = "=cmd|<script>alert(1)</script> [x](y) `z` $a$\n# b"
    text = report(
        made_up("a", around(1), host=odd, entry={"framework": odd}),
        made_up("b", [], host=odd, status="failed", entry={"reason": odd}),
    )
    assert not re.search(r"(?<!\\)<script|(?<!\\)\[x|^# b|cmd\|", text, re.MULTILINE)
    assert "<script>alert" not in Path("reports/index.html").read_text()
    assert list(pd.read_csv("results/all.csv")["host"]) == ["'" + odd] * 2


def test_a_control_character_stays_text_in_a_figure():
    report(made_up("a", around(1), processor="Odd\x07 <cpu>\x1b[0m"))
    assert all(ElementTree.parse(path) for path in paths.FIGURES.iterdir()) and any(paths.FIGURES.iterdir())


def test_reference_lines_alone_are_named_with_their_speed():
    text = report(made_up("numpy", around(200), entry={"reference_line": True}))
    assert "numpy does 200 images a second." in text and "No row has a result" not in text


def test_a_figure_that_a_page_may_link_stays_for_as_long_as_its_host_has_records():
    write_record(published := paths.PUBLISHED_RECORDS / "a.jsonl", *(made_up(x, around(1), host="rig") for x in "ab"))
    write_report()
    (figure,) = paths.FIGURES.glob("*leaders.svg")
    drawn = figure.read_bytes()
    write_report([made_up(name, around(2)) for name in "ab"])
    assert figure.name not in paths.REPORT.read_text() and figure.read_bytes() == drawn
    published.unlink()
    write_report([made_up(name, around(2)) for name in "ab"])
    assert not figure.exists()


def test_the_same_records_give_the_same_bytes():
    def files():
        report(made_up("a", around(200)), made_up("b", around(100)))
        return {path: path.read_bytes() for path in paths.REPORTS.rglob("*.*")}

    assert files() == files() and len(files()) == 11


def test_the_width_study_recovers_overhead_rate_and_flips():
    entries = [
        made_up(name, around(128 / (overhead + per_unit * hidden)), hidden=hidden, entry={"study": "width"})
        for name, overhead, per_unit in (("light", 1e-4, 4e-6), ("strong", 1e-3, 1e-6))
        for hidden in (32, 128, 512, 2048, 16384)
    ]
    light, strong = analyse_study("width", make_rows(entries))
    assert (light["overhead_us"], light["sustained_gflops"]) == pytest.approx((100, 102.3), rel=0.01)
    assert abs(light["left_out_error_percent"]) < 0.1 and strong["compute_bound_from"] == 1000
    assert strong["flips"] == "overtakes light between 128 and 512"
    assert (
        "Arithmetic outweighs overhead from a width of 25 in light and 1,000 in strong. At the usual width of 128, "
        "overhead is 16% to 89% of a step. Light is fastest at widths of 32 and 128, and Strong at widths of 512, "
    ) in report(*entries)


@pytest.mark.parametrize(("speed", "steps"), [(256, 20), (64, "never"), (128, "not shown")])
def test_the_compile_study_counts_the_steps_that_repay_it(speed, steps):
    compiled = made_up("compiled", around(speed), entry={"contrast": ("eager", "compile")})
    slow_start = (compiled.rounds[0].model_copy(update={"check_s": 10.5}), *compiled.rounds[1:])
    (line,) = analyse_study(
        "compile", make_rows([made_up("eager", around(128)), compiled.model_copy(update={"rounds": slow_start})])
    )
    assert (line["compile_s"], line["steps_to_repay"]) == (10, steps)
