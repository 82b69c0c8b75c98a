"""A framework from a local checkout or wheel, in place of the locked one."""

import shutil
import subprocess
import zipfile
from pathlib import Path

import pytest

from samestep import paths
from samestep.plan.environments import read_environment
from samestep.plan.manifests import find_runners
from samestep.plan.substitutes import with_source
from samestep.sources.local import local_source, parse_source


def git(folder, *words):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    return subprocess.run(["git", *identity, *words], cwd=folder, check=True, capture_output=True, text=True).stdout


def test_a_checkout_is_known_by_its_commit_and_its_uncommitted_edits(tmp_path):
    (source := tmp_path / "kernel.py").write_text("fast")
    for words in (["init"], ["add", "."], ["commit", "-m", "first"]):
        git(tmp_path, *words)
    clean = local_source(tmp_path)
    assert clean.label == f"commit {git(tmp_path, 'rev-parse', 'HEAD')[:12]}"
    (tmp_path / "toy.egg-info").mkdir()
    (tmp_path / "toy.egg-info" / "PKG-INFO").touch()
    assert local_source(tmp_path) == clean
    digests = {clean.digest}
    for path, text in ((source, "slow"), (source, "slower"), (tmp_path / "new.py", "")):
        path.write_text(text)
        digests.add(local_source(tmp_path).digest)
    assert len(digests) == 4 and "uncommitted" in local_source(tmp_path).label
    assert (parse_source("2.12.1").version, parse_source(".").path) == ("2.12.1", tmp_path)


def test_a_local_wheel_reaches_the_runner_and_the_record(project):
    with zipfile.ZipFile(wheel := project.folder / "toy-7.0-py3-none-any.whl", "w") as archive:
        for name, text in {
            "toy.py": "VERSION = 'from the wheel'",
            "toy-7.0.dist-info/METADATA": "Metadata-Version: 2.1\nName: toy\nVersion: 7.0\n",
            "toy-7.0.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
            "toy-7.0.dist-info/RECORD": "",
        }.items():
            archive.writestr(zipfile.ZipInfo(name), text)
    folder = shutil.copytree(paths.WORKFLOW / "docs" / "example" / "my-numpy", project.folder / "my-numpy")
    for path, old, new in (
        ("runner.py", "np.__version__", "__import__('toy').VERSION"),
        ("runner.yaml", "[numpy]", "[toy]"),
    ):
        Path(folder, path).write_text(Path(folder, path).read_text().replace(old, new))
    project.matrix(runner_dirs=folder, runners="my-numpy", sources=f"toy:{wheel}")
    (row,) = project.rows()
    assert row["version"] == "from the wheel" and f"built from {wheel.name}" in row["notes"]
    assert [("toy==7.0" in round_.packages) for round_ in project.rounds().values()] == [True]


@pytest.mark.parametrize(
    ("environment", "runner", "platform", "pins"),
    [
        ("jax", "jax", "linux-64", ["jax==2.9", "jaxlib<=2.9"]),
        ("torch", "torch", "linux-64", ["pytorch-cpu==2.9"]),
        ("torch", "torch", "osx-arm64", ["torch==2.9"]),
    ],
)
def test_another_release_comes_from_where_the_locked_one_does_with_its_siblings(environment, runner, platform, pins):
    locked = read_environment(paths.WORKFLOW / "envs" / environment, platform)
    other = with_source(locked, find_runners()[runner].setups["cpu"].packages, parse_source("2.9")).requirements
    assert [x for x in (*other.conda, *other.pypi) if x.endswith("=2.9")] == pins
