"""Past a stated limit there is a refusal, and whatever people write gets a result or one sentence."""

import contextlib
import json
import tracemalloc
from pathlib import Path

import pytest
import yaml
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from samestep import limits, paths
from samestep.errors import CellError, UserError
from samestep.network.networks import resolve
from samestep.plan.environments import Spec, read_spec
from samestep.plan.manifests import Build, Description, Deviation, Setup, read_manifest
from samestep.plan.settings import Settings, load_settings, parse_assignments
from samestep.plan.studies import Study
from samestep.schema import validate
from samestep.tasks import make_task
from samestep.terms import LAYER_TYPES
from support import cells_of


def doubling(first, each):
    return f"a0: &a0 {first}\n" + "".join(f"a{n + 1}: &a{n + 1} {each.replace('*', f'*a{n}')}\n" for n in range(60))


PAST = {
    "epochs": ("epochs: 1000000", limits.EPOCHS),
    "rounds": ("rounds: 100000", limits.ROUNDS),
    "seed": (f"seed: {10**30}", limits.SEED),
    "timeout": ("timeout: 1e300", limits.TIMEOUT),
    "width": (f"hidden: {10**400}", limits.SIZE),
    "list": ("runners: " + "a," * 5000, limits.ITEMS),
    "widths": (f"hidden: {list(range(1, 900))}", limits.NETWORKS),
    "layers": (f"networks: {{n: {{learning_rate: 1, layers: {['relu'] * 5000}}}}}", limits.LAYERS),
    "units": (f"networks: {{n: {{learning_rate: 1, layers: [dense: {10**400}]}}}}", limits.SIZE),
    "aliases": (doubling("[x]", "[*, *]"), limits.YAML_VALUES),
    "merges": (doubling("{x: y}", "{<<: [*, *]}"), limits.YAML_VALUES),
    "long aliases": (doubling("x" * 100_000, "[*, *]"), limits.YAML_BYTES),
    "deep aliases": (doubling("x", "[*]"), limits.YAML_DEPTH),
    "brackets": ("runners: " + "[" * 5000 + "]" * 5000, limits.YAML_DEPTH),
    "dashes": ("- " * 100_000, limits.YAML_DEPTH),
    "file": ("#" * 2**25, limits.YAML_BYTES),
}


@pytest.mark.parametrize("name", PAST)
def test_past_a_limit_the_refusal_names_it_and_takes_little_memory(name):
    text, limit = PAST[name]
    (file := Path("mine.yaml")).write_text(text)
    tracemalloc.start()
    try:
        with pytest.raises(UserError, match=f"past the limit of {limit}"):
            load_settings({}, [file])
        assert tracemalloc.get_traced_memory()[1] < 2**24
    finally:
        tracemalloc.stop()


def test_the_limits_themselves_are_allowed_and_documented():
    assert load_settings({"epochs": limits.EPOCHS.most, "rounds": limits.ROUNDS.most}).epochs == limits.EPOCHS.most
    page = (paths.WORKFLOW / "docs" / "settings.md").read_text()
    stated = [limit for limit in vars(limits).values() if isinstance(limit, limits.Limit)]
    assert stated and not [limit for limit in stated if f"| {limit.most:,} | {limit.what} |" not in page]


def worked_out(data, rate, task="train", epochs=1):
    network = {"learning_rate": rate, "task": task, "layers": [{"dense": 32}, "relu", {"dense": "classes"}]}
    (cell,) = cells_of(data_dir=data, runners="numpy", models="mine", networks={"mine": network}, epochs=epochs)
    expected = make_task(cell.problem, Path("log"))
    return expected.calibration() if task == "infer" else expected.band()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("rate", "task"), [(10, "train"), (10, "infer"), (2, "train"), (1e4, "train"), (1e30, "train")]
)
def test_a_training_that_diverges_is_called_so(small_data, rate, task):
    with pytest.raises(CellError, match=r"training diverged.*learning_rate"):
        worked_out(small_data, rate, task)


def test_a_training_that_has_hardly_begun_has_not_diverged(small_data):
    assert worked_out(small_data, 1e-7).accuracy < 0.2 < worked_out(small_data, 0.1).accuracy


WORDS = ["cpu", "mlp", "n", "classes", "hidden", "infer", "true", "~x", "a:b", "a,b", "1e999", "nan", "-1", "<<", ""]
SCALARS = st.none() | st.sampled_from([*WORDS, *LAYER_TYPES]) | st.integers(0, 12) | st.integers() | st.text(max_size=6)


def mappings(keys, values, most=2):
    return st.dictionaries(st.sampled_from(sorted(keys)), values, max_size=most)


def anything(keys):
    return st.recursive(SCALARS, lambda x: st.lists(x, max_size=3) | mappings([*keys, *WORDS], x), max_leaves=5)


SIZES = st.integers(0, 30) | st.sampled_from([2**31 - 1, 10**400, "hidden", "classes"])
LAYERS = (
    st.sampled_from(["relu", "tanh", "maxpool", "flatten"])
    | st.builds(lambda kind, size: {kind: size}, st.sampled_from(["dense", "conv", "maxpool"]), SIZES)
    | st.builds(lambda body: {"conv": {"channels": 2} | body}, mappings(["kernel", "stride", "padding"], SIZES))
    | anything(["type", "units", *LAYER_TYPES])
)
NETWORKS = st.fixed_dictionaries(
    {
        "learning_rate": st.just(0.1) | st.floats(),
        "layers": st.lists(LAYERS, max_size=3).map(lambda layers: [*layers, {"dense": "classes"}]),
    }
)
MANIFEST_KEYS = [key for model in (Setup, Description) for key in model.model_fields]
NESTED = [*MANIFEST_KEYS, *Build.model_fields, *Deviation.model_fields, "devices"]
MANIFESTS = mappings([*MANIFEST_KEYS, "devices", "variants"], anything(NESTED)) | mappings(
    ["devices", "variants"], mappings(WORDS, mappings([*MANIFEST_KEYS, "devices"], anything(NESTED)))
)


@st.composite
def written(draw, documents):
    """A document as JSON or YAML, now and then with a slip of the hand."""
    raw = draw(st.sampled_from([json.dumps, yaml.safe_dump]))(draw(documents)).encode()
    at = draw(st.integers(0, len(raw)))
    slip = st.sampled_from([b"\t", b"*", b"&a ", b"!x ", b"? ", b"\n", b"\0", b"\xff", b"\n---\n", b'"\\ud800"'])
    return raw[:at] + draw(slip) + raw[at:] if draw(st.integers(0, 4)) == 4 else raw


@contextlib.contextmanager
def a_result_or_one_sentence():
    try:
        yield
    except UserError as error:
        assert str(error).isprintable() and 10 < len(str(error)) < 1000


SEEDED = settings(
    max_examples=200, derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)


@SEEDED
@given(written(mappings(Settings.model_fields, anything(["layers", "learning_rate"])) | anything([])))
def test_any_settings_file(raw):
    Path("config.yaml").write_bytes(raw)
    with a_result_or_one_sentence():
        loaded = load_settings({})
        assert loaded.replace() == loaded and loaded.epoch_count >= 0


@SEEDED
@given(st.sampled_from(sorted(Settings.model_fields)), anything(["layers"]), st.sampled_from([str, json.dumps]))
def test_any_assignment(key, value, spell):
    with a_result_or_one_sentence():
        assert load_settings(parse_assignments([f"{key}={spell(value)}"])).models


@SEEDED
@given(written(NETWORKS.map(lambda network: {"networks": {"n": network}})))
def test_any_network(raw):
    Path("samestep.yaml").write_bytes(raw)
    with a_result_or_one_sentence():
        for name, spec in load_settings({}).networks.items():
            network = resolve(name, spec, (1, 28, 28), 10, 16)
            assert network.layers[-1].output == (10,) and network.flop > 0


@SEEDED
@given(written(MANIFESTS))
def test_any_manifest(raw):
    Path("toy").mkdir(exist_ok=True)
    (path := Path("toy", "runner.yaml").absolute()).write_bytes(raw)
    with a_result_or_one_sentence():
        assert all(runner.name for runner in read_manifest(path))


@SEEDED
@given(
    written(mappings(Spec.model_fields, anything(["linux-64", "pypi"]))), mappings(Study.model_fields, anything([]), 5)
)
def test_any_spec_or_study(raw, study):
    Path("spec.yaml").write_bytes(raw)
    with a_result_or_one_sentence():
        assert isinstance(read_spec(Path()).requirements("linux-64").pypi, tuple)
    with a_result_or_one_sentence():
        assert validate(Study, study, "studies.yaml").rounds
