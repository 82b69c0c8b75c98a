"""The task `generate`: its check, its timed requests and its figures."""

import json
import shutil
from pathlib import Path

import pytest

from samestep.errors import UserError
from samestep.plan.settings import load_settings
from samestep.schema import read_yaml
from support import FIXTURES, cells_of, measure

NETWORKS = read_yaml(Path(__file__).with_name("modern-networks.yaml"))["networks"]
CAUSES = {
    "half-cache": "a key-value cache kept in fp16",
    "epsilon": "a norm's epsilon of 1e-06",
    "off-by-one": "the prompt's logits are right; it matches positions that are off by one after the prompt",
    "rotary-base": "a rotary base of 10,000",
    "interleaved": "interleaved rotary positions",
    "tiled": "key heads that are tiled",
    "stale-cache": "its cache is not cleared between requests",
    "skips": "it skips or changes tokens in longer ones",
    "skips-later": "in a timed request of",
    "first-token": "are not the likeliest",
}


@pytest.fixture
def runners(tmp_path):
    folder = shutil.copytree(FIXTURES / "generating", tmp_path / "generating")
    layers = "dense,silu,rmsnorm,residual,gated,embedding,token-embedding,attention,attention-forms,unembedding"
    variants = {name: {"options": {"fault": name}} for name in ("honest", *CAUSES)}
    manifest = {"environment": "numpy", "protocol": 2, "tasks": "generate", "layers": layers, "variants": variants}
    (folder / "runner.yaml").write_text(json.dumps(manifest))
    return folder


@pytest.mark.parametrize(("fault", "cause"), CAUSES.items(), ids=list(CAUSES))
def test_each_fault_is_caught_and_named(runners, log, fault, cause):
    # With more tokens than the prompt has, every timed request takes them all, however slow the host is.
    network = NETWORKS["small-llama"] | {"tokens": 8}
    (cell,) = cells_of(runners=fault, runner_dirs=[runners], models="n", networks={"n": network})
    entry = measure(cell, log)
    assert entry.status == "wrong" and cause in entry.reason, entry.reason


def test_a_row_counts_tokens_and_gives_its_first_token_and_its_share_of_the_bandwidth(project, runners):
    (project.folder / "samestep.yaml").write_text(json.dumps({"networks": {"n": NETWORKS["small-llama"]}}))
    done = project.matrix(models="n", runners="honest,numpy", runner_dirs=runners, batch=2)
    row, other = (project.by_runner()[name] for name in ("honest", "numpy"))
    assert (row["status"], other["reason"]) == ("ok", "it does not generate") and "tokens/s" in done.stderr
    assert row["speed"] == row["tokens_per_s"] and float(row["first_token_ms"]) > 0
    weights = 300 * 64 + 2 * (2 * 64 * (128 + 64) + 3 * 64 * 96 + 2 * 64) + 64
    read_gb_s = 4 * weights * float(row["speed"]) / 2 / 1e9
    assert float(row["bandwidth_share"]) == pytest.approx(read_gb_s / float(row["bandwidth_gb_s"]), rel=1e-3)
    assert not project.samestep("report").returncode
    assert "tokens/s" in (project.folder / "reports/tables.md").read_text()


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ({"context": 9}, "give `prompt` and `tokens`"),
        ({"task": "infer", "context": 5}, "are for `task: generate`"),
        ({"layers": [{"embedding": 8}, {"attention": {"heads": 2, "causal": False}}, "unembedding"]}, "not causal"),
        ({"layers": [{"embedding": 8}, {"dense": 9}, "unembedding"]}, "the embedding's width of 8"),
        ({"layers": [{"embedding": 8}, {"dense": 9}]}, "last layer must be dense"),
    ],
)
def test_a_network_that_cannot_generate_is_refused(keys, said):
    with pytest.raises(UserError, match=said):
        cells_of(runners="numpy", models="n", networks={"n": NETWORKS["small-llama"] | keys})


def test_only_runners_that_can_generate_have_a_row_without_being_named():
    cells = cells_of(models="small-llama", networks=NETWORKS)
    assert {"torch", "rlx", "candle", "llama-cpp"} <= {cell.runner for cell in cells}
    assert {"numpy", "transformers"}.isdisjoint(cell.runner for cell in cells)
    assert {"llama-cpp", "transformers"}.isdisjoint(cell.runner for cell in cells_of(models=load_settings({}).models))
