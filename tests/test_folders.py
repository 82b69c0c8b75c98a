"""samestep works in any folder, and takes nothing from it that it does not document."""

import errno
import os
import shutil
import subprocess
import sys
import venv
import zipfile
from pathlib import Path
from types import SimpleNamespace

import pytest

from samestep import disks, paths
from samestep.cli.clean import clean
from samestep.cli.options import settings_to_show
from samestep.data.datasets import identify
from samestep.errors import CellError, UserError
from samestep.hardware.host import host_platform
from samestep.plan.environments import Environment, Lock, Requirements, read_environment
from samestep.plan.settings import Settings, load_settings
from samestep.prepare import cache, conda, environments, wheels
from samestep.prepare.data import ensure_data


@pytest.fixture
def own_cache(tmp_path, monkeypatch):
    """A cache inside the working folder, as a CI job has it."""
    monkeypatch.setenv("SAMESTEP_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def users_uv(tmp_path, monkeypatch, own_cache):
    """The user's own uv.toml, whose only source is a folder with toy 1 and 2. A venv stands in for conda's Python."""
    (index := tmp_path / "index").mkdir()
    for version in (1, 2):
        with zipfile.ZipFile(index / f"toy-{version}-py3-none-any.whl", "w") as wheel:
            wheel.writestr(f"toy-{version}.dist-info/METADATA", f"Metadata-Version: 2.1\nName: toy\nVersion: {version}")
            wheel.writestr(f"toy-{version}.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true")
            wheel.writestr(f"toy-{version}.dist-info/RECORD", "")
    (file := tmp_path / "user" / "uv" / "uv.toml").parent.mkdir(parents=True)
    file.write_text(f'no-index = true\nfind-links = ["{index}"]\n')
    for name in [name for name in os.environ if name.startswith("UV_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "user"))
    monkeypatch.setattr(conda, "install", lambda _, prefix: venv.create(prefix, symlinks=True))
    monkeypatch.setattr(environments, "_compile_bytecode", lambda *_: None)
    return file


TOY = Environment(name="toy", platform="linux-64", requirements=Requirements(pypi=("toy",)), lock=Lock(conda=("x",)))


def built(log):
    prefix, _ = environments.ensure_environment(TOY, log)
    return list(prefix.glob("lib/*/site-packages/toy-*"))


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("pyproject.toml", '[tool.uv]\noverride-dependencies = ["toy==1"]'),
        ("pyproject.toml", '[tool.uv]\nrequired-version = "<0.1"'),
        ("pyproject.toml", "[not toml"),
        ("uv.toml", '[pip]\ntarget = "elsewhere"'),
        ("uv.toml", 'resolution = "lowest"'),
        (".python-version", "2.7"),
        ("pip.conf", "[install]\ntarget = elsewhere"),
    ],
)
def test_a_projects_files_reach_no_build_or_lock(users_uv, monkeypatch, tmp_path, log, name, text):
    Path(name).write_text(text)
    (below := tmp_path / "benchmarks").mkdir()
    for folder in (tmp_path, below):
        monkeypatch.chdir(folder)
        assert wheels.solve(TOY.requirements, "3.12", "linux-64", log)[0].startswith("toy==2 ")
    assert [path.name for path in built(log)] == ["toy-2.dist-info"]


def test_of_uvs_variables_only_those_on_sources_count(users_uv, monkeypatch, log):
    users_uv.write_text("no-index = true")
    Path("pins.txt").write_text("toy==1")
    for name, value in {"UV_FIND_LINKS": "index", "UV_CONSTRAINT": "pins.txt", "UV_RESOLUTION": "lowest"}.items():
        monkeypatch.setenv(name, value)
    assert [path.name for path in built(log)] == ["toy-2.dist-info"]


def test_uv_waits_long_for_its_cache_unless_the_user_says_otherwise(monkeypatch, log):
    waits = []
    monkeypatch.setattr(wheels, "run_logged", lambda *_, env: waits.append(int(env["UV_LOCK_TIMEOUT"])))
    monkeypatch.delenv("UV_LOCK_TIMEOUT", raising=False)
    wheels.uv("", [], log)
    monkeypatch.setenv("UV_LOCK_TIMEOUT", "7")
    wheels.uv("", [], log)
    assert waits[0] >= 3600 and waits[1] == 7


def test_an_environment_is_complete_only_while_it_holds_its_packages(users_uv, log):
    usual = users_uv.read_text()
    users_uv.write_text(usual + '[pip]\ntarget = "elsewhere"')
    with pytest.raises(CellError, match="toy did not arrive"):
        built(log)
    assert not cache.is_complete(environments.prefix_of(TOY))
    users_uv.write_text(usual)
    shutil.rmtree(*built(log))
    assert built(log)


def test_data_that_was_swept_from_the_cache_is_made_again(own_cache, small_data, log):
    ensure_data(identify(small_data), log)[0].images_path.unlink()
    assert len(ensure_data(identify(small_data), log)[0].images) == 4096


def test_an_apostrophe_in_the_caches_path(tmp_path, monkeypatch, log):
    monkeypatch.setenv("SAMESTEP_CACHE", str(tmp_path / 'o\'brien "jr"'))
    environment = read_environment(paths.ENVIRONMENTS / "numpy", host_platform())
    prefix, python = environments.ensure_environment(environment, log)
    script = "import numpy, sysconfig; print(sysconfig.get_config_var('LIBDIR'))"
    assert subprocess.check_output([python, "-c", script], text=True).strip() == str(prefix / "lib")


@pytest.mark.parametrize("words", [["list"], ["run", "--list-rules"]])
def test_the_folders_modules_are_never_imported(monkeypatch, words):
    for name in ("statistics", "random", "yaml", "snakemake"):
        Path(f"{name}.py").write_text("raise SystemExit('the folder was imported')")
    done = subprocess.run([sys.executable, "-m", "samestep", *words], capture_output=True, text=True)
    assert not done.returncode, done.stderr


@pytest.mark.parametrize(
    "text",
    [
        "model: resnet\nlr: 0.1\nepochs: 90\noptimizer: sgd\ntrainer: {gpus: 1}\nlogging: off",
        "server: {port: 80}",
        "image: {{ .Values.image }}\nreplicas: {{ if .x }} 2",
        "kind: Service\n---\nkind: Job\nspec: {}",
    ],
)
def test_another_tools_config_yaml_is_named_and_left_unread(text, capsys):
    Path("config.yaml").write_text(text)
    assert load_settings({}) == Settings()
    said = capsys.readouterr().err
    assert "seems to be another tool's (it has '" in said and "samestep.yaml" in said


@pytest.mark.parametrize("text", ["epochs: 90\nseed: 1\nlr: 0.1", "- a\n- b"])
def test_a_config_yaml_of_doubtful_owner_stops_only_what_measures(text, capsys):
    Path("config.yaml").write_text(text)
    with pytest.raises(UserError, match=r"if the file is another tool's.*samestep\.yaml"):
        load_settings({})
    assert settings_to_show(["seed=3"], None).seed == 3 and "going on without" in capsys.readouterr().err
    Path("samestep.yaml").write_text("epochs: 1")
    assert (load_settings({}).epochs, capsys.readouterr().err) == (1, "")


@pytest.mark.parametrize("verb", ["doctor", "list"])
def test_verbs_that_only_look_around_run_beside_any_config_yaml(project, verb):
    (project.folder / "config.yaml").write_text("epochs: 90\nlr: 0.1")
    done = project.samestep(verb)
    assert not done.returncode and "numpy" in done.stdout and "going on without" in done.stderr


@pytest.mark.parametrize(("full", "said"), [("tiny", "TMPDIR"), ("cache", "SAMESTEP_CACHE"), ("results", "results")])
def test_the_disk_that_is_full_is_named(own_cache, tmp_path, monkeypatch, full, said):
    for name in ("tiny", "cache", "results"):
        Path(name).mkdir()
    monkeypatch.setenv("TMPDIR", str(tmp_path / "tiny"))
    monkeypatch.setattr(shutil, "disk_usage", lambda x: SimpleNamespace(free=4096 if x.name == full else 2**34))
    sentence = disks.explain(OSError(errno.ENOSPC, "No space left on device"))
    assert "No space left" in sentence and said in sentence and sentence.count("is full") == 1
    assert "full" not in disks.explain(OSError(errno.EACCES, "Permission denied"))


def test_clean_goes_on_while_the_cache_changes(own_cache, monkeypatch, capsys):
    (own_cache / "envs").mkdir(parents=True)
    (own_cache / "envs" / "kept").touch()
    walk, rmdir = os.walk, os.rmdir

    def with_a_file_that_has_gone(folder):
        return ((parent, folders, [*names, "gone.partial"]) for parent, folders, names in walk(folder))

    def after_one_more_write(path, **more):
        Path(path, "late").touch()
        rmdir(path, **more)

    with monkeypatch.context() as patch:
        patch.setattr(os, "walk", with_a_file_that_has_gone)
        patch.setattr(os, "rmdir", after_one_more_write)
        clean()
        clean(["envs"])
    assert "left for the next" in capsys.readouterr().out and not (own_cache / "envs").exists()
    clean(["envs"])
    assert not list(own_cache.iterdir())


def test_all_but_the_packages_tests_are_compiled_even_in_a_cache_under_a_folder_of_that_name(tmp_path, log):
    root = tmp_path / "tests" / "c++ (new)"
    for name in ("toy/core.py", "toy/tests.py", "toy/testing/tools.py", "toy/tests/test_core.py"):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    venv.create(prefix := tmp_path / "env", symlinks=True)
    (packages,) = prefix.glob("lib/*/site-packages")
    (packages / "moved.pth").write_text(f"import sysconfig; sysconfig.get_path = lambda _: {str(root)!r}\n")
    environments._compile_bytecode(prefix / "bin" / "python", "stdlib", log)
    assert {path.name.partition(".")[0] for path in root.rglob("*.pyc")} == {"core", "tests", "tools"}
