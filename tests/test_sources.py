"""A framework from a local checkout or wheel, in place of the locked one."""

import shutil
import zipfile
from pathlib import Path

import pytest

from samestep import paths
from samestep.plan.environments import read_environment
from samestep.plan.manifests import find_runners
from samestep.plan.substitutes import with_source
from samestep.prepare.environments import solve
from samestep.prepare.moves import locked_versions, note_moves, read_moves
from samestep.sources.local import release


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
    other = with_source(locked, find_runners()[runner].setups["cpu"].packages, release("2.9")).requirements
    assert [x for x in (*other.conda, *other.pypi) if x.endswith("=2.9")] == pins


@pytest.mark.slow
@pytest.mark.parametrize("name", ["keras-jax", "jax", "torch", "numpy"])
def test_naming_the_locked_version_moves_nothing(name, log):
    setup = find_runners()[name].setups["cpu"]
    locked = read_environment(paths.WORKFLOW / "envs" / setup.environment, "linux-64")
    before = locked_versions(locked.lock)
    version = next(before[package] for package in setup.packages if package in before)
    other = with_source(locked, setup.packages, release(version))
    assert locked_versions(solve(other.requirements, "linux-64", log, other.preferred)) == before


def test_what_else_had_to_move_is_printed_and_kept(tmp_path, capsys):
    before, after = {"toy": "2", "toy-core": "2", "scipy": "1", "six": "1"}, {"toy": "1", "scipy": "0", "rich": "3"}
    note_moves(tmp_path, before, after, own=["toy", "toy-*"])
    assert read_moves(tmp_path) == ["rich 3 added", "scipy 1 to 0", "six 1 removed"]
    assert "scipy 1 to 0" in capsys.readouterr().err
