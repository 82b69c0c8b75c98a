"""The grammar of real models, text as data, lists of settings, and what runners are told of them."""

import re
from pathlib import Path

import numpy as np
import pytest

from samestep.data.texts import identify_text
from samestep.driver.session import setup_request
from samestep.errors import CellError, UserError
from samestep.plan.settings import load_settings, parse_assignments
from samestep.prepare.data import ensure_data
from samestep.prepare.download import download_shakespeare
from samestep.reference import inputs
from support import cells_of, plant, serving

VERSE = "".join(f"{number} naïve bottles of beer on the wall,\n" for number in range(99, 0, -1))
LAST = {"dense": "classes"}


@pytest.fixture
def text(tmp_path):
    (path := tmp_path / "my text.txt").write_text(VERSE, encoding="utf-8")
    return path


def cell_of(text, layers, settings=None, **keys):
    networks = {"n": {"layers": layers, "learning_rate": 0.1} | keys}
    return cells_of(runners="numpy", models="n", networks=networks, text=text, **settings or {})[0]


def test_the_built_in_models_have_their_sizes_and_their_own_training():
    resnet, gpt = (x.problem for x in cells_of(runners="numpy", models="resnet,gpt"))
    assert sum(np.prod(x.shape) for x in resnet.network.tensors.values() if x.trained) == 77_754
    assert gpt.network.size == 65 * 128 + 64 * 128 + 4 * (12 * 128**2 + 12 * 128) + 2 * 128 + 65 * 129
    assert inputs.training_batches(resnet, 60_000).shape == (200, 64)
    assert inputs.training_batches(gpt, 100).shape == (200, 12)
    assert (gpt.dataset.name, gpt.dataset.classes) == ("tinyshakespeare", 65)
    (given,) = cells_of(runners="numpy", models="gpt", batch=5, epochs=0)
    assert inputs.training_batches(given.problem, 100).shape == (0, 5)


@pytest.mark.parametrize("name", ["mlp", "resnet"])
def test_a_network_of_the_users_replaces_the_built_in_one_of_its_name(name):
    (cell,) = cells_of(runners="numpy", models=name, networks={name: {"layers": [LAST], "learning_rate": 1}})
    assert cell.problem.network.kinds == {"flatten", "dense"}


@pytest.mark.parametrize(
    ("layers", "keys", "said"),
    [
        ([{"embedding": 8}, LAST], {}, r"layer 1 \(embedding\) needs text"),
        ([{"attention": 2}, LAST], {}, r"layer 1 \(attention\) needs a sequence"),
        (["layernorm", LAST], {}, r"layer 1 \(layernorm\) .* an image"),
        ([{"residual": [{"conv": 4}]}, LAST], {}, r"layer 1 \(residual\) adds .*\(4, 26, 26\).*\(1, 28, 28\)"),
        ([{"repeat": {"times": 20, "layers": [{"conv": 2}]}}, LAST], {}, r"repetition 14, layer 1 \(conv\)"),
        ([{"avgpool": 29}, LAST], {}, r"layer 1 \(avgpool\) has a 29x29 window"),
        ([{"dense": 4}, "batchnorm", LAST], {"batch": 1}, "batchnorm number 1 gets one value"),
        ([{"conv": 10**6}, LAST], {}, "GiB of memory, most of all for the dense layer"),
        ([{"embedding": 10}, {"residual": [{"attention": 3}]}, LAST], {"context": 4}, r"body layer 1 .* 3 heads.* 10"),
        ([LAST], {"context": 4}, r"layer 1 \(dense\) .* embedding first"),
        ([{"embedding": 8}, {"embedding": 8}, LAST], {"context": 4}, r"layer 2 \(embedding\) .* first"),
        ([{"embedding": 8}, {"conv": 8}, LAST], {"context": 4}, r"layer 2 \(conv\) .* a sequence"),
        ([{"embedding": 8}, "flatten", LAST], {"context": 4}, r"layer 2 \(flatten\) .* a sequence"),
        ([{"embedding": 8}, "batchnorm", LAST], {"context": 4}, r"layer 2 \(batchnorm\) .* a sequence"),
        ([{"embedding": 8}, LAST], {"context": 500}, "my text.txt is too short for a context of 500"),
        ([{"embedding": 8}, LAST], {"context": 4, "batch": 5000}, "windows of .*my text.txt"),
        ([{"repeat": {"times": 10**9, "layers": ["relu"]}}, LAST], {}, "limit of 1,000 layers"),
        ([{"repeat": 3}, LAST], {}, "repeat needs its number of times"),
        (["residual", LAST], {}, "residual needs its body"),
        ([{"residual": {"bodi": ["relu"]}}, LAST], {}, "nearest valid one is 'body'"),
        ([{"layernorm": 8}, LAST], {}, "layernorm takes no sizes"),
        ([LAST], {"optimizer": "adam"}, "nearest valid one is 'adamw'"),
        ([LAST], {"optimizer": {"name": "adamw", "betas": [0.9, 1]}}, "betas.* less than 1"),
        ([LAST], {"steps": 10**7}, "limit of 1,000,000 steps"),
    ],
)
def test_a_network_that_cannot_be_gets_one_sentence(text, layers, keys, said):
    with pytest.raises(UserError, match=said):
        cell_of(text, layers, **keys)


@pytest.mark.parametrize("written", ["AdamW", {"adamw": None}, {"name": "adamw", "betas": "0.9, 0.99"}])
def test_an_optimiser_as_people_write_it(text, written):
    assert cell_of(text, [LAST], optimizer=written).problem.key == cell_of(text, [LAST], optimizer="adamw").problem.key


def test_windows_of_text_are_labelled_with_what_follows_and_the_last_tenth_is_for_the_test(text, log):
    dataset, raw = identify_text(text, 6), VERSE.encode()
    letters, cut = np.array(sorted(set(raw)), np.uint8), len(raw) - len(raw) // 10
    for split, part in zip(ensure_data(dataset, log), (raw[:cut], raw[cut:]), strict=True):
        assert split.images.shape == split.labels.shape == (split.count, 6)
        assert np.array_equal(split.images[:, 1:], split.labels[:, :-1])
        windows = [
            letters[[int(first[0]), *rest]].tobytes() for first, rest in zip(split.images, split.labels, strict=True)
        ]
        assert part.startswith(windows[0]) and all(window in part for window in windows)
    assert (dataset.classes, dataset.test_count) == (len(letters), split.count)


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8-sig", "\n"), ("utf-16", "\r\n"), ("utf-8", "\r")])
def test_a_text_as_people_save_it(text, encoding, newline):
    clean = identify_text(text, 6)
    text.write_text(VERSE, encoding=encoding, newline=newline)
    assert identify_text(text, 6) == clean


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (VERSE.encode("cp1252"), "not UTF-8"),
        (b"abc\0de" * 99, "null bytes"),
        (b"a" * 999, "one character"),
        (b"", "short"),
    ],
)
def test_a_text_that_cannot_be_used_is_named(text, content, said):
    text.write_bytes(content)
    with pytest.raises(UserError, match=f"{re.escape(text.name)}.*{said}"):
        identify_text(text, 6)


def test_the_default_text_is_fetched_and_must_be_the_right_one(tmp_path, text):
    if not (real := load_settings({}).text_file):
        pytest.skip("SAMESTEP_TEXT is not set")
    (tmp_path / "input.txt").write_bytes(real.read_bytes())
    with serving(tmp_path) as address:
        assert download_shakespeare(f"{address}/input.txt") == real.read_bytes()
        for name, said in ((text.name, "another text"), ("gone", "HTTPError")):
            with pytest.raises(CellError, match=f"{said}.*SAMESTEP_TEXT"):
                download_shakespeare(f"{address}/{name}")
    assert identify_text(None, 64).digest == identify_text(real, 64).digest
    assert identify_text(None, 64).test_count == identify_text(real, 64).test_count


def test_setup_has_one_shape_and_the_manifests_own_protocol(tmp_path, mnist):
    folder = plant(tmp_path / "new", "new", protocol=2, optimizers="sgd,adamw")
    networks = {
        "plain": {"layers": [LAST], "learning_rate": 1, "steps": 5},
        "inferring": {"layers": [LAST], "learning_rate": 1, "optimizer": "adamw", "task": "infer"},
        "adam": {"layers": [LAST], "learning_rate": 1, "optimizer": "adamw"},
        "unbiased": {"layers": [{"dense": {"units": "classes", "bias": False}}], "learning_rate": 1},
    }
    cells = cells_of(runner_dirs=[folder], runners="new", models=list(networks), networks=networks)
    requests = [setup_request(cell, mnist[0]).model_dump() for cell in cells]
    assert [(x["protocol"], x["optimizer"]["name"]) for x in requests] == [
        (2, x) for x in ("sgd", "sgd", "adamw", "sgd")
    ]
    (cell,) = cells_of(runner_dirs=[plant(tmp_path / "old", "old")], runners="old", models="plain", networks=networks)
    old = setup_request(cell, mnist[0]).model_dump()
    assert (old["protocol"], old["layers"], old.keys()) == (1, requests[0]["layers"], requests[0].keys())


@pytest.mark.parametrize(
    ("manifest", "said"),
    [
        ({}, "not written yet: this runner has no avgpool, batchnorm, residual"),
        ({"layers": "conv,dense,relu,batchnorm,avgpool,residual"}, "not written yet"),
        ({"protocol": 2}, "not written yet: this runner has no avgpool, batchnorm, residual"),
        ({"lacks": {"batchnorm": "Foo has no batch norm", "gelu": "nor GELU"}}, "^Foo has no batch norm$"),
    ],
)
def test_an_unsupported_row_says_whose_lack_it_is(tmp_path, manifest, said):
    (cell,) = cells_of(runner_dirs=[plant(tmp_path / "mine", "mine", **manifest)], runners="mine", models="resnet")
    assert cell.outcome.status == "unsupported" and re.search(said, cell.outcome.reason)


def test_batch_threads_and_precision_may_be_lists(monkeypatch):
    monkeypatch.setattr("samestep.hardware.host.usable_cpus", lambda: 4)
    given = parse_assignments(["batch=16,64,16", "threads=[1, 4]", "precision=FP32,bf16"])
    cells = cells_of(runners="torch", models="mlp", **given)
    assert len({x.label for x in cells}) == len({x.recipe for x in cells}) == len(cells) == 8
    assert {(x.problem.batch, x.threads, x.problem.precision) for x in cells} > {(16, 4, "bf16"), (64, 1, "fp32")}
    assert load_settings(given).replace() == load_settings(given)
    with pytest.raises(UserError, match="threads=5"):
        cells_of(threads="1,5")


def test_rows_of_a_list_show_their_loss_and_the_memory_that_training_added(project):
    done = project.matrix(runners="numpy", batch="64,2048", hidden=512, epochs=1)
    small, large = project.rows()
    assert [(x["batch"], x["status"], x["tokens_per_s"]) for x in (small, large)] == [
        ("64", "ok", ""),
        ("2048", "ok", ""),
    ]
    assert "numpy mlp(512) cpu batch=2048" in done.stderr
    assert 0 < float(large["added_rss_mb"]) < float(large["peak_rss_mb"]) - 12  # the data set alone has 12 MB
    assert 0 < float(small["test_loss"]) < np.log(10)


@pytest.mark.slow
def test_the_small_networks_train_to_the_end_in_a_real_run(project):
    Path(project.folder / "samestep.yaml").write_text(Path(__file__).with_name("real-networks.yaml").read_text())
    project.matrix(target="all", runners="torch,jax,numpy", models="small-resnet,small-gpt", epochs=2)
    rows = {(x["runner"], x["model"]): x for x in project.rows()}
    assert {key: x["status"] for key, x in rows.items() if x["status"] != "ok"} == {
        ("numpy", "small-resnet"): "unsupported",
        ("numpy", "small-gpt"): "unsupported",
    }
    torch, jax = rows["torch", "small-gpt"], rows["jax", "small-gpt"]
    assert float(torch["test_loss"]) == pytest.approx(float(jax["test_loss"]), abs=0.01)
    assert float(jax["test_loss"]) < 3.3  # what the letters' frequencies alone would give
    assert float(jax["tokens_per_s"]) == pytest.approx(32 * float(jax["speed"]), rel=1e-4)
