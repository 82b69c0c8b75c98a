"""Stock rows lead, and every workaround or rewrite is shown."""

import pytest

from samestep import paths
from samestep.errors import UserError
from samestep.plan.manifests import find_runners
from samestep.render.report import write_report
from support import around, cells_of, made_up, plant, tables_in, with_rounds, write_record


@pytest.mark.parametrize(
    ("changes", "on_mlp", "on_cnn"),
    [
        (None, (), ()),
        ("One, with a comma.", ("One, with a comma.",), ("One, with a comma.",)),
        (["A.", {"what": "B.", "layers": "maxpool"}], ("A.",), ("A.", "B.")),
        ({"what": "C.", "tasks": "infer"}, (), ()),
        ({"what": "D.", "optimizers": "adamw"}, (), ()),
    ],
)
def test_a_change_marks_only_the_cells_that_it_concerns(tmp_path, changes, on_mlp, on_cnn):
    cells = cells_of(runner_dirs=[plant(tmp_path / "p", "one", changes=changes)], runners="one", models="mlp,cnn")
    assert [cell.changes for cell in cells] == [on_mlp, on_cnn]


def test_a_variants_changes_add_to_its_devices(tmp_path):
    folder = plant(tmp_path / "p", devices={"cpu": {"changes": "A."}}, variants={"one": {"changes": "B."}})
    assert cells_of(runner_dirs=[folder], runners="one", models="mlp")[0].changes == ("A.", "B.")


@pytest.mark.parametrize(
    ("manifest", "said"),
    [
        ({"changes": [{"layers": "conv"}]}, "what: this key is required"),
        ({"changes": [["A."]]}, "changes"),
        ({"conventions": {"epsilon-hat": " "}}, "conventions"),
        ({"conventions": {"epsilon_hat": "Its docs."}}, "nearest valid one is 'epsilon-hat'"),
    ],
)
def test_a_change_needs_its_words_and_a_convention_its_source(tmp_path, manifest, said):
    with pytest.raises(UserError, match=said):
        find_runners([plant(tmp_path / "p", "one", **manifest)])


def test_a_frameworks_plain_row_is_stock():
    plain = "torch,jax,flax-nnx,equinox,tensorflow,keras-jax,keras-tensorflow,mlx,tinygrad,iree,rlx,candle,burn,tch"
    assert not [cell.label for cell in cells_of(runners=plain, models="mlp,cnn,infer,resnet,gpt") if cell.changes]


def report(*entries, feature=None):
    write_record(paths.RECORDS / "made-up.jsonl", *entries)
    write_report(feature=feature)
    text = paths.REPORT.read_text()
    return text, {line["framework"].strip("*"): line for line in tables_in(text)[0]}


def row(runner, framework, speed, model="mlp", status="ok", **fields):
    return made_up(runner, around(speed), model=model, status=status, entry={"framework": framework} | fields)


def test_headlines_rank_stock_rows_and_show_a_changed_one_beside_them():
    text, lines = report(
        row("a", "A", 1000),
        row("a-hacked", "A", 4000, changes=("A loop is <b>unrolled</b>.",)),
        row("b", "B", 2000),
        row("b-slow", "B", 500, changes=("It is slower.",)),
        row("c", "C", 1, status="wrong"),
        row("c-mended", "C", 800, changes=("A bug is avoided.",)),
        feature="A",
    )
    assert "**B is fastest.** It does 2,000 images a second. Next is A, at 0.50" in text
    assert "a-hacked reaches 2.00" in text
    cells = {name: line["mlp"].replace("\N{MULTIPLICATION SIGN}", "") for name, line in lines.items()}
    assert (cells["A"], cells["B"], cells["C"]) == ("0.50 (changed: 2.00)", "**1.00**", "wrong (changed: 0.40)")
    assert "| 1,000 img/s by a |" in text and "| **a-hacked** | A loop is \\<b\\>unrolled\\</b\\>. |" in text
    assert "| a-hacked (changed) |" in paths.LINKED_PAGES["tables"].read_text().replace("*", "")


def test_a_framework_is_ranked_by_its_own_kernels():
    _, lines = report(row("a", "A", 1000), row("a-on-b", "A", 1900, built_on="B"), row("b", "B", 2000))
    assert lines["A"]["mlp"].startswith("0.50") and "0.95" in lines["A (on B)"]["mlp"]


def test_a_wrong_row_links_the_script_that_shows_its_bug():
    text, _ = report(row("candle", "candle", 1, model="cnn", status="wrong"), row("b", "B", 2000, model="cnn"))
    assert "is scaled down](findings.md#candle-max-pool)" in text
    page = paths.LINKED_PAGES["findings"].read_text()
    assert '<a id="candle-max-pool">' in page and (paths.FINDINGS / "candle-max-pool.rs").read_text() in page


def test_bugs_are_listed_apart_from_rounding_and_conventions():
    passed = made_up("a", around(1)).rounds[0].parity
    rounds = with_rounds(row("b", "B", 900), parity=passed.model_copy(update={"score": 70, "rounding": "in float64"}))
    follows = with_rounds(row("c", "C", 800), parity=passed.model_copy(update={"conventions": {"x": "See its docs."}}))
    text, _ = report(
        row("a", "A", 1, status="wrong", reason="w is off by 2: parity 9e+03, limit 16; frozen"), rounds, follows
    )
    bugs, others = (part.partition("\n#")[0] for part in text.split("\n### ")[1:])
    assert "| a | mlp | w is off by 2; frozen |" in bugs and "| b |" not in bugs and "| c |" not in bugs
    assert (
        "the rounding is coarser than usual in b. The mathematics is right" in others
        and "- c: the framework documents" in others
    )
    assert "See its docs." in others
