"""Ranges of published releases, listed from sources that each test sets up."""

import hashlib
import json
import os
import shutil
import socket
import zipfile

import pytest

from samestep.cli.history import _sides
from samestep.errors import UserError
from samestep.plan.settings import load_settings
from support import serving

FINAL = ["0.9.0", "1.0.0", "1.2.0", "1.10.0", "2.0.0"]
YANKED = "1.1.0"


@pytest.fixture(autouse=True)
def own_sources(tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith("UV_") or name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("UV_NO_CONFIG", "1")
    monkeypatch.setenv("UV_HTTP_RETRIES", "0")
    monkeypatch.setenv("SAMESTEP_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("CARGO_HOME", str(tmp_path / "cargo"))


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text if isinstance(text, str) else json.dumps(text))


def runner(folder, spec=None, **manifest):
    """What lists the releases in a range, for a runner of the framework `toy`."""
    if spec:
        write(folder / "mine/envs/toy/spec.yaml", spec | {"platforms": ["linux-64", "linux-aarch64", "osx-arm64"]})
    write(folder / "mine/runner.yaml", {"packages": ["toy"], "environment": spec and "toy"} | manifest)
    settings = load_settings({"runner_dirs": [folder / "mine"], "models": "mlp", "threads": 1})
    return lambda revisions, most=40: [x.removeprefix("mine@") for x in _sides("mine", revisions, most, settings)[0]]


@pytest.fixture
def from_wheels(tmp_path, monkeypatch):
    (folder := tmp_path / "index" / "toy").mkdir(parents=True)
    links, usual = [], (*FINAL, YANKED, "1.2.0+cpu", "1.3.0rc1", "3.0.0.dev1")
    for version, tag in (*((x, "py3-none-any") for x in usual), ("1.5.0", "cp38-cp38-win32")):
        with zipfile.ZipFile(wheel := folder / f"toy-{version}-{tag}.whl", "w") as archive:
            metadata = f"Metadata-Version: 2.1\nName: toy\nVersion: {version}\nRequires-Dist: absent\n"
            archive.writestr(f"toy-{version}.dist-info/METADATA", metadata)
        mark, sha256 = " data-yanked" * (version == YANKED), hashlib.sha256(wheel.read_bytes()).hexdigest()
        links.append(f'<a href="{wheel.name}#sha256={sha256}"{mark}>{wheel.name}</a>')
    write(folder / "index.html", "\n".join(links))
    monkeypatch.setenv("UV_DEFAULT_INDEX", folder.parent.as_uri())
    return runner(tmp_path, {"conda": ["python=3.12"], "pypi": ["Toy[fast]>=2"], "uv_args": ["--no-deps"]})


@pytest.fixture
def from_conda(tmp_path, monkeypatch):
    toys = (("toy", x, ["python >=3.10"]) for x in (*FINAL, "1.3.0rc1", "3.0.0.dev1"))
    pythons = (("python", x, []) for x in ("3.8.0", "3.12.0"))
    packages = {
        f"{name}-{version}-0.tar.bz2": {"name": name, "version": version, "depends": depends}
        | {"build": "0", "build_number": 0, "subdir": "noarch"}
        for name, version, depends in (*toys, *pythons, ("toy", "1.5.0", ["python <3.9"]))
    }
    write(tmp_path / "channel/noarch/repodata.json", {"packages": packages})
    monkeypatch.setenv("SAMESTEP_CONDA_CHANNEL", (tmp_path / "channel").as_uri())
    return runner(tmp_path, {"conda": ["python=3.12", "toy"]})


def replace_registry(folder, address):
    mirror = f'source.crates-io.replace-with = "toys"\nsource.toys.registry = "sparse+{address}/"\nnet.retry = 0\n'
    write(folder / "cargo/config.toml", mirror)


@pytest.fixture
def from_crates(tmp_path):
    if not shutil.which("cargo"):
        pytest.skip("cargo is not installed")
    # An old release may depend on a later one, whose types it hands on.
    later = {"name": "later", "package": "toy", "req": "^2", "features": [], "optional": False}
    crates = (
        {"name": "toy", "vers": x, "cksum": "0" * 64, "features": {}, "yanked": x == YANKED}
        | {"deps": [later | {"default_features": True}] if x == "1.0.0" else []}
        for x in (*FINAL, YANKED, "1.3.0-rc.1", "3.0.0-dev")
    )
    write(tmp_path / "index/3/t/toy", "\n".join(map(json.dumps, crates)))
    with serving(tmp_path / "index") as address:
        write(tmp_path / "index/config.json", {"dl": f"{address}/crates"})
        replace_registry(tmp_path, address)
        yield runner(tmp_path, build={"cargo": {"binary": "mine"}})


@pytest.fixture(params=["from_wheels", "from_conda", "from_crates"])
def listed(request):
    return request.getfixturevalue(request.param)


def test_a_range_holds_the_final_releases_that_can_be_installed(listed):
    assert listed("v1.0..v1.10.0") == FINAL[1:4]
    assert listed("0.9.0..") == FINAL


@pytest.mark.parametrize(
    ("revisions", "said"),
    [
        (f"{YANKED}..1.2.0", "toy has no release 1.1.0 that can be installed here; the nearest is 1.0.0"),
        ("1.0.0..9.0.0", "no release 9.0.0 .* the nearest is 2.0.0"),
        ("0.1.0..1.0.0", "no release 0.1.0 .* the nearest is 0.9.0"),
        ("0.1.0..0.2.0", "have no release of toy up to 0.2.0"),
    ],
)
def test_an_unknown_release_is_named(listed, revisions, said):
    with pytest.raises(UserError, match=said):
        listed(revisions)


@pytest.mark.parametrize(
    ("revisions", "said"),
    [
        ("1.10.0..1.2.0", "1.10.0 does not come before 1.2.0"),
        ("2.0.0..", "is the latest release"),
        ("1.3.0rc1..", "list such versions with commas"),
        ("1.0.0..main", "'main' is no version"),
        ("1.0.0,,2.0.0", "'' is no version"),
        ("..2.0.0", "OLD..NEW"),
    ],
)
def test_a_bad_range_is_refused(from_wheels, revisions, said):
    with pytest.raises(UserError, match=said):
        from_wheels(revisions)


def test_releases_are_thinned_and_a_list_is_taken_as_it_is(from_wheels):
    assert from_wheels("0.9.0..", most=3) == FINAL[::2]
    assert from_wheels("v1.0.0, 1.3.0rc1") == ["1.0.0", "1.3.0rc1"]


def test_a_source_out_of_reach_is_not_taken_for_an_empty_one(listed, tmp_path, monkeypatch):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"http://127.0.0.1:{deaf.getsockname()[1]}"
        monkeypatch.setenv("UV_DEFAULT_INDEX", address)
        monkeypatch.setenv("SAMESTEP_CONDA_CHANNEL", f"{address}/channel")
        replace_registry(tmp_path, address)
        with pytest.raises(UserError, match=r"releases of toy cannot be listed: .* cannot be reached"):
            listed("1.0.0..")
