"""Checkpoints: each family against its own library's output, and what is refused."""

import hashlib
import http.server
import json
import math
import runpy
import socket

import ml_dtypes
import numpy as np
import pytest
from safetensors.numpy import save_file

from samestep.errors import UserError
from samestep.prepare.expected import checkpoint_weights
from samestep.reference import model
from samestep.tasks import make_task
from support import FIXTURES, cells_of, measure, serving

FAMILIES = json.loads((FIXTURES / "checkpoints" / "families.json").read_text())
RANDOM = runpy.run_path(FIXTURES / "checkpoints" / "weights.py")


def save(folder, family, config=None, tensors=None, dtype=np.float32):
    """Writes a tiny checkpoint. `tensors` maps names to other shapes, or to None for those to leave out."""
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "config.json").write_text(json.dumps(FAMILIES[family]["config"] | (config or {})))
    shapes = {name: x for name, x in (FAMILIES[family]["tensors"] | (tensors or {})).items() if x is not None}
    save_file(
        {name: RANDOM["tensor"](name, x).astype(dtype) for name, x in shapes.items()}, folder / "model.safetensors"
    )
    return folder


def cell_of(folder, runner="torch", precision="fp32", **keys):
    networks = {"n": {"checkpoint": str(folder), **keys}}
    (cell,) = cells_of(runners=runner, models="n", precision=precision, networks=networks)
    return cell


def output_of(folder, is_text):
    keys = {"context": 6} if is_text else {"input": [3, 37, 37]}
    network = cell_of(folder, task="infer", **keys).problem.network
    return model.logits(network, checkpoint_weights(network), RANDOM["sample"](is_text)).ravel()


@pytest.mark.parametrize("family", FAMILIES)
def test_the_reference_gives_what_the_familys_own_library_does(family, tmp_path):
    due = np.array(FAMILIES[family]["output"])
    got = output_of(save(tmp_path / "model", family), "resne" not in family)
    assert np.linalg.norm(got - due) < 1e-6 * np.linalg.norm(due)


def test_shards_in_bf16_with_old_names_and_a_head_give_the_same_network(tmp_path, capsys):
    plain = save(tmp_path / "plain", "bert", dtype=ml_dtypes.bfloat16)
    (old := tmp_path / "old").mkdir()
    (old / "config.json").write_bytes((plain / "config.json").read_text().encode("utf-8-sig"))
    index = {}
    for at, (name, shape) in enumerate([*FAMILIES["bert"]["tensors"].items(), ("cls.predictions.bias", [11])]):
        stored = name.replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta")
        stored = stored if name.startswith("cls") else f"bert.{stored}"
        index[stored] = f"part-{at}.safetensors"
        save_file({stored: RANDOM["tensor"](name, shape).astype(ml_dtypes.bfloat16)}, old / index[stored])
    (old / "model.safetensors.index.json").write_text(json.dumps({"weight_map": index}))
    assert np.array_equal(output_of(old, True), output_of(plain, True))
    assert "runs without its head (cls)" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("family", "changes", "said"),
    [
        ("llama", {"config": {"model_type": "t5"}}, "family 't5'; those known are llama, qwen2, gpt2, bert, resnet"),
        ("llama", {"config": {"rope_scaling": {"rope_type": "llama3"}}}, "option rope_type=llama3"),
        ("llama", {"config": {"rope_parameters": {"factor": 2}}}, "option factor=2"),
        ("qwen2", {"config": {"use_sliding_window": True}}, "option use_sliding_window"),
        ("gpt2", {"config": {"scale_attn_by_inverse_layer_idx": True}}, "not implemented"),
        ("bert", {"config": {"position_embedding_type": "relative_key"}}, "not implemented"),
        ("bert", {"config": {"hidden_act": "mish"}}, "option hidden_act=mish"),
        ("llama", {"config": {"auto_map": {"AutoModel": "own.Model"}}}, "needs code of its own"),
        ("llama", {"config": {"quantization_config": {"bits": 4}}}, "is quantised"),
        ("llama", {"config": {"hidden_size": "16"}}, "whole number above 0 for `hidden_size`"),
        ("llama", {"config": {"num_hidden_layers": 10**9}}, "limit of 1,000 layers"),
        ("resnet", {"config": {"depths": [10**9, 1]}}, "limit of 1,000 layers"),
        ("timm-resnet18", {"config": {"architecture": "resnet18d"}}, "those known are resnet18, resnet34"),
        ("timm-resnet18", {"config": {"model_args": {"act_layer": "silu"}}}, "option act_layer=silu"),
        ("llama", {"tensors": {"model.norm.weight": None}}, "lacks the tensor norm.weight"),
        ("llama", {"tensors": {"model.norm.weight": [17]}}, r"norm.weight in the shape \(17,\)"),
        ("gpt2", {"tensors": {"transformer.h.0.attn.c_attn.weight": [16, 47]}}, "does not fit its config"),
        ("llama", {"tensors": {"model.layers.0.self_attn.q_norm.weight": [4]}}, "q_norm.weight, which belongs to"),
        ("llama", {"dtype": np.int8}, "in the format I8"),
    ],
)
def test_a_checkpoint_that_cannot_be_followed_is_refused_in_one_sentence(tmp_path, family, changes, said):
    with pytest.raises(UserError, match=said):
        cell_of(save(tmp_path / "model", family, **changes))


@pytest.mark.parametrize(
    ("damage", "said"),
    [
        (lambda folder: (folder / "model.safetensors").rename(folder / "pytorch_model.bin"), "only pickled weights"),
        (lambda folder: (folder / "model.safetensors").write_text("version https://git-lfs"), "pointer of Git LFS"),
        (lambda folder: (folder / "config.json").unlink(), "has no config.json"),
        (lambda folder: (folder / "config.json").write_text("{"), "is not JSON"),
    ],
)
def test_a_folder_that_lacks_something_is_refused(tmp_path, damage, said):
    damage(folder := save(tmp_path / "model", "llama"))
    with pytest.raises(UserError, match=said):
        cell_of(folder)


@pytest.mark.parametrize(
    ("family", "keys", "said"),
    [
        ("bert", {"task": "generate"}, "no causal language model"),
        ("gpt2", {"tokens": 65}, "takes 128 tokens at most, and not 129"),
        ("resnet", {"context": 5}, "takes images"),
        ("llama", {"revision": "main"}, "is a folder"),
        ("llama", {"layers": ["relu"]}, "and not both"),
    ],
)
def test_keys_that_do_not_suit_a_checkpoint_are_refused(tmp_path, family, keys, said):
    with pytest.raises(UserError, match=said):
        cell_of(save(tmp_path / "model", family), **keys)


def test_other_weights_make_another_measurement_and_a_folder_is_known_by_its_last_part(tmp_path):
    folder = save(tmp_path / "private" / "Tiny", "llama")
    (before,) = cells_of(runners="torch", models=str(folder))
    save(folder, "llama", dtype=np.float16)
    (after,) = cells_of(runners="torch", models=str(folder))
    assert before.recipe != after.recipe and after.label == "torch ./Tiny cpu" and after.problem.network.prompt == 64


def test_a_checkpoints_tokenizer_reads_the_text(tmp_path, log):
    folder = save(tmp_path / "model", "gpt2")
    words = {"type": "WordLevel", "vocab": {"?": 0, "to": 1, "be": 2, "or": 3, "not": 4}, "unk_token": "?"}
    cutting = {"max_length": 2, "stride": 0, "strategy": "LongestFirst", "direction": "Right"}
    tokenizer = {"version": "1.0", "model": words, "pre_tokenizer": {"type": "Whitespace"}, "truncation": cutting}
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    (text := tmp_path / "text").write_text("to be or not " * 50)
    (cell,) = cells_of(runners="torch", models="n", text=text, networks={"n": {"checkpoint": str(folder), "prompt": 4}})
    assert make_task(cell.problem, log).data.images[0, :6].tolist() == [1, 2, 3, 4, 1, 2]


class Hub(http.server.SimpleHTTPRequestHandler):
    """Serves each folder `owner/NAME` as the Hub serves a model, and notes how much of the weights it has sent."""

    commit = "c" * 40

    def do_HEAD(self):
        self.do_GET()

    def do_GET(self):
        parts = self.path.partition("?")[0].removeprefix("/api/models").strip("/").split("/")
        folder, headers = self.server.folder / parts[1], {"X-Repo-Commit": self.commit}
        if parts[1] == "gated":
            return self.answer(403, b"", {"X-Error-Code": "GatedRepo"})
        if not folder.exists():
            return self.answer(404, b"", {"X-Error-Code": "RepoNotFound"})
        if parts[2] == "tree":
            files = [
                {"type": "file", "path": x.name, "size": x.stat().st_size, "oid": x.name} for x in folder.iterdir()
            ]
            return self.answer(200, json.dumps(files).encode(), {})
        if not (folder / parts[-1]).exists():
            return self.answer(404, b"", headers | {"X-Error-Code": "EntryNotFound"})
        body = (folder / parts[-1]).read_bytes()
        if wanted := self.headers.get("Range"):
            first, last = wanted.removeprefix("bytes=").split("-")
            body = body[int(first) : int(last or len(body)) + 1]
        elif self.command == "GET":
            self.server.whole.append(parts[-1])
        return self.answer(206 if wanted else 200, body, headers | {"ETag": hashlib.sha256(body).hexdigest()})

    def answer(self, status, body, headers):
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(body)}).items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body if self.command == "GET" else b"")


def test_the_hub_is_asked_for_no_weights_before_they_are_needed_and_not_at_all_when_it_is_gone(project, monkeypatch):
    models, whole = project.folder / "hub", []
    save(models / "Tiny", "llama")
    save(models / "long", "llama", {"max_position_embeddings": 10**7})
    huge = {"checkpoint": "owner/long", "prompt": 10**6}
    (project.folder / "samestep.yaml").write_text(json.dumps({"networks": {"huge": huge}}))
    (save(models / "pickled", "llama") / "model.safetensors").rename(models / "pickled" / "pytorch_model.bin")
    monkeypatch.setattr(http.server.ThreadingHTTPServer, "folder", models, raising=False)
    monkeypatch.setattr(http.server.ThreadingHTTPServer, "whole", whole, raising=False)
    for name, value in {"HF_HOME": "home", "SAMESTEP_CACHE": "cache"}.items():
        monkeypatch.setenv(name, str(project.folder / value))
    for name in ("HF_HUB_CACHE", "HF_HUB_OFFLINE", "HF_TOKEN"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    with serving(models, Hub) as address:
        monkeypatch.setenv("HF_ENDPOINT", address)
        done = project.samestep("show", "owner/Tiny")
        assert (shown := done.stdout), done.stderr
        size = sum(map(math.prod, FAMILIES["llama"]["tensors"].values()))
        assert f"{size:,} weights" in shown and "2 times:" in shown and "llama-cpp" in shown
        causes = {"owner/gated": "is gated", "owner/absent": "neither a folder", "owner/pickled": "only pickled"}
        for name, cause in (causes | {"huge": "GiB of memory"}).items():
            done = project.samestep("check", "torch", models=name)
            assert done.returncode == 2 and cause in done.stderr.splitlines()[-1] and "Traceback" not in done.stderr
    assert set(whole) == {"config.json"}
    with socket.socket() as unused:  # nothing listens on it
        unused.bind(("127.0.0.1", 0))
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{unused.getsockname()[1]}")
        assert project.samestep("show", "owner/Tiny").stdout == shown
        assert "the Hub cannot be reached" in project.samestep("show", "owner/other").stderr


@pytest.mark.slow
@pytest.mark.parametrize(
    ("runner", "family", "task"),
    [
        *(("transformers", family, None) for family in ("qwen2", "gpt2", "bert", "resnet")),
        *(("llama-cpp", family, None) for family in ("llama-with-biases", "qwen2")),
        *(("torch", family, "train") for family in ("qwen2", "bert")),
    ],
)
def test_a_runner_computes_a_checkpoint(tmp_path, log, runner, family, task):
    cell = cell_of(save(tmp_path / "model", family), runner, task=task)
    if cell.outcome:
        pytest.skip(cell.outcome.reason)
    entry = measure(cell, log)
    assert entry.status == "ok", entry.reason


@pytest.mark.slow
@pytest.mark.parametrize(
    ("runner", "precision"), [("transformers", "bf16"), ("transformers", "fp16"), ("torch", "bf16")]
)
def test_a_checkpoint_generates_in_reduced_precision(tmp_path, log, runner, precision):
    entry = measure(cell_of(save(tmp_path / "model", "llama"), runner, precision), log)
    assert entry.status == "ok", entry.reason
