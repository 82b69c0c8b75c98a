"""Settings and manifests as people write them."""

from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from samestep import paths
from samestep.errors import UserError
from samestep.hardware import devices
from samestep.plan.manifests import find_runners, read_manifest
from samestep.plan.settings import Settings, load_settings, parse_assignments
from samestep.schema import read_yaml
from support import cells_of, plant


def test_config_yaml_lists_every_setting_with_its_default():
    assert read_yaml(paths.WORKFLOW / "config.yaml").keys() == Settings.model_fields.keys()
    assert load_settings({}).model_dump() == Settings().model_dump()


@pytest.mark.parametrize(
    ("word", "said"),
    [
        ("epocs=1", "unknown setting 'epocs'; the nearest valid one is 'epochs'"),
        ("runners=troch", "unknown runner 'troch'; the nearest valid one is 'torch'"),
        ("device=cpu,cdua", "unknown value 'cdua'; the nearest valid one is 'cuda'"),
        ("models=cnm", "unknown model 'cnm'; the nearest valid one is 'cnn'"),
        ("precision=bf61", "nearest valid one is 'bf16'"),
        ("sources=tinygard:.", "nearest valid one is 'tinygrad'"),
        ("existing=troch:.", "nearest valid one is 'torch'"),
        ("sources=rlx", "write NAME:PATH"),
        ("batch=0", "batch: input should be greater than 0"),
        ("batch=1,024", "write 1024, or [1,24]"),
        ("hidden=16,384", "write 16384, or [16,384]"),
        ("batch=10,000", "write 10000"),
        ("models=resnet50x", "the nearest valid one is 'resnet'"),
        ("models=bert", "the valid ones are cnn, gpt, infer, mlp, resnet"),
        ("batch=70000", "only 60000 images"),
        ("hidden=128,wide", "hidden: input should be a valid integer"),
        ("hidden=1000000000", "GiB of memory"),
        ("threads=100000", "CPUs are usable"),
        ("shuffle=maybe", "shuffle: input should be a valid boolean"),
        ("runners=[]", "the list is empty"),
        ("runners=", "runners= is empty"),
        ("data_dir= ", "data_dir= is empty"),
        ("results/matrix.csv", "takes KEY=VALUE, not 'results/matrix.csv'; targets go before it"),
        ("device=mps", "write 'metal' for 'mps'"),
        ("device=cpu,cuda:1", "CUDA_VISIBLE_DEVICES"),
        ("precision=float16", "write 'fp16'"),
        ("data_dir=~nobody-at-all/mnist", "is no user's home"),
        ("runner_dirs=~nobody-at-all", "is no user's home"),
        ("host=rig\x1b[0m", "cannot be printed"),
    ],
)
def test_a_bad_setting_is_one_line_that_names_it(word, said):
    with pytest.raises(UserError) as error:
        cells_of(**parse_assignments([word]))
    assert said in str(error.value) and "\n" not in str(error.value)


@pytest.mark.parametrize(
    ("layer", "said"),
    [("softmax", "the valid ones are attention, "), ({"conv": {"dilation": 2}}, "the valid ones are")],
)
def test_a_word_that_is_no_misspelling_gets_the_list_of_those_that_exist(layer, said):
    with pytest.raises(UserError, match=said):
        load_settings({"networks": {"n": {"learning_rate": 0.1, "layers": [layer, {"dense": 10}]}}})


def test_numbers_that_cannot_be_one_stay_a_list():
    assert load_settings(parse_assignments(["batch=32,128", "hidden=[16,384]"])).batches == (32, 128)


def test_command_line_values_mean_what_was_typed():
    loaded = load_settings(parse_assignments(["host=3.10", "shuffle=false", "hidden=[32,64]", "device=CPU,Cuda"]))
    assert (loaded.host, loaded.shuffle, loaded.hidden, loaded.device) == ("3.10", False, (32, 64), ("cpu", "cuda"))


def test_null_on_the_command_line_is_the_default():
    Path("config.yaml").write_text("runners: numpy")
    assert load_settings(parse_assignments(["runners=null"])).runners is None


@pytest.mark.parametrize(
    ("there", "said"), [(("cuda", "wgpu"), "is 'cuda'"), (("metal", "mlx", "wgpu"), "is 'metal'"), ((), "shows no GPU")]
)
def test_gpu_is_answered_with_the_one_that_is_there(monkeypatch, there, said):
    monkeypatch.setattr(devices, "probe", lambda device: device in there)
    with pytest.raises(UserError, match=said):
        load_settings({"device": "GPU"})


def test_merge_keys_are_read():
    Path("config.yaml").write_text(
        "networks:\n"
        "  a: &a {learning_rate: 0.1, layers: [dense: 10]}\n"
        "  b: &b {learning_rate: 0.2, <<: *a, task: infer}\n"
        "  c:\n    <<: [*b, *a]\n    task: train\n"
    )
    a, b, c = load_settings({}).networks.values()
    assert a.layers == b.layers == c.layers
    assert [(x.learning_rate, x.task) for x in (a, b, c)] == [(0.1, None), (0.2, "infer"), (0.2, "train")]


def test_explicit_keys_win_over_the_preset():
    quick = cells_of(preset="quick", models="mlp")
    assert all(cell.about.quick for cell in quick) and {"numpy", "torch", "jax"} <= {cell.runner for cell in quick}
    assert len(cells_of(preset="quick", runners="all", models="mlp")) > 20


def test_a_variant_can_stay_out_of_a_model_unless_it_is_named(tmp_path):
    folder = plant(tmp_path / "shy", "shy", only_if_named="cnn")
    models = [[x.problem.network.name for x in cells_of(runner_dirs=[folder], runners=name)] for name in ("sh*", "shy")]
    assert models == [["mlp", "infer"], ["mlp", "cnn", "infer"]]


@settings(max_examples=60, derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck))
@given(
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    st.sampled_from(["\n", "\r\n"]),
    st.sampled_from(["CUDA", "[cuda]", "' cuda '", "\n  - Cuda"]),
    st.sampled_from(["1e-2", "0.01", '"0.01"', "1E-02"]),
    st.sampled_from(["no", "False", "off", "'false'"]),
    st.sampled_from(["64", "'64'", "64.0", "064"]),
)
def test_files_as_people_save_them(encoding, newline, device, rate, false, batch):
    text = f"device: {device}\nshuffle: {false}\nbatch: {batch}\n"
    text += f"networks:\n n:\n  learning_rate: {rate}\n  layers: [Dense: 10]\n"
    Path("config.yaml").write_bytes(text.replace("\n", newline).encode(encoding))
    loaded = load_settings({})
    assert (loaded.device, loaded.shuffle, loaded.batch, loaded.networks["n"].learning_rate) == (
        ("cuda",),
        False,
        64,
        0.01,
    )


@settings(max_examples=40, derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck))
@given(
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    st.sampled_from(["\n", "\r\n"]),
    st.sampled_from(["CPU, Cuda", "[cpu, CUDA]", "{Cpu: , cuda: }", "\n  - cpu\n  - 'cuda'"]),
    st.sampled_from(["yes", "True", "on", "'true'"]),
    st.sampled_from(["1e2", "100", '"100.0"']),
)
def test_manifests_as_people_save_them(encoding, newline, devices, true, limit):
    def read(devices, true, limit, encoding="utf-8", newline="\n"):
        text = f"devices: {devices}\nquick: {true}\ndeviation:\n  reason: naïve ties\n  limit: {limit}\n"
        Path("runner.yaml").write_bytes(text.replace("\n", newline).encode(encoding))
        return read_manifest(Path("runner.yaml").absolute())

    assert read(devices, true, limit, encoding, newline) == read("[cpu, cuda]", "true", "100")


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("batch: 1\nbatch: 2", "line 2: 'batch' is given twice"),
        ("a: b: c", "line 1"),
        ("networks:\n\tmine:", "line 2.*not tabs"),
        ("- 1", "must hold `key: value`"),
        ("epocs: 1", "nearest valid one is 'epochs'"),
        ("runners: *torch", "line 1.*put it in quotes"),
        ("runners: [*-cuda]", "line 1.*quotes"),
        ("runners: &a [*a]", "names no value that ends above it"),
        ("```yaml\nbatch: 1\n```", "line 1: ``` is Markdown"),
        ("batch:\xa01\nseed: 1", "no-break spaces"),
        ("<<: 1", "<< takes mappings"),
        ("batch: 1\n---\nseed: 1", "several YAML documents"),
    ],
)
def test_a_broken_file_is_named_with_its_line(text, said):
    Path("config.yaml").write_text(text, encoding="utf-8")
    with pytest.raises(UserError, match=f"config.yaml.*{said}"):
        load_settings({})


@pytest.mark.parametrize(
    ("layers", "said"),
    [
        ([{"conv": 4}, {"maxpool": 30}], r"layer 2 \(maxpool\) has a 30x30 window.*\(4, 26, 26\)"),
        ([{"dense": 9}, "relu", {"conv": 4}], r"layer 3 \(conv\).*flat, of shape \(9,\)"),
        ([{"dense": 9}], r"layer 1 \(dense\) gives shape \(9,\).*\(10,\)"),
        ([{"dense": 9}, "rleu"], "item 2: unknown layer 'rleu'; the nearest valid one is 'relu'"),
        ([{"conv": {"channels": 2, "strides": 2}}], "nearest valid one is 'stride'"),
        (["dense"], "needs its number of units"),
    ],
)
def test_layers_that_do_not_fit_are_refused_with_their_position(layers, said):
    with pytest.raises(UserError, match=said):
        cells_of(networks={"mine": {"layers": layers, "learning_rate": 0.1}}, models="mine")


def test_manifest_keys_apply_from_general_to_particular():
    Path("runner.yaml").write_text(
        "options: {a: top, b: top, c: top, d: top}\n"
        "devices: {cpu: , CUDA: {options: {b: device, c: device, d: device}}}\n"
        "variants: {one: , two: {options: {c: variant, d: variant}, devices: {cuda: {options: {d: both}}}}}\n"
    )
    one, two = read_manifest(Path("runner.yaml").absolute())
    assert (list(one.setups), list(two.setups)) == (["cpu", "cuda"], ["cuda"])
    assert two.setups["cuda"].options == {"a": "top", "b": "device", "c": "variant", "d": "both"}


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("enviroment: x", "nearest valid one is 'environment'"),
        ("variants: ['$(rm x)']", "not a valid name"),
        ("variants: [numpy]", "is in both"),
        ("devices: [gpu]", "unknown value 'gpu'"),
    ],
)
def test_a_bad_manifest_is_refused(tmp_path, text, said):
    (tmp_path / "runner.yaml").write_text(text)
    with pytest.raises(UserError, match=said):
        find_runners([tmp_path])
