"""Nothing measured is lost: the same command carries on after Ctrl-C, kill -9 or a full disk."""

import contextlib
import hashlib
import http.server
import io
import json
import os
import signal
import subprocess
import sys
import tarfile
import threading
from pathlib import Path

import psutil
import pytest

from samestep.prepare import cache
from support import all_gone, has_user_namespaces, plant, serving, wait_until

pytestmark = pytest.mark.slow

BLOWS = pytest.mark.parametrize("blow", [signal.SIGINT, signal.SIGKILL], ids=lambda blow: blow.name)


@contextlib.contextmanager
def running(project, blow, *words, **settings):
    """A run that is struck, as a terminal would strike it, when the block ends."""
    command = project.command(*words or ("run", "--cores", "4", "results/matrix.csv"), **settings)
    run = subprocess.Popen(command, cwd=project.folder, start_new_session=True)
    try:
        yield psutil.Process(run.pid)
        os.killpg(run.pid, blow)
        assert run.wait(120)
    finally:
        if run.poll() is None:
            os.killpg(run.pid, signal.SIGKILL)


def with_own_cache(project, monkeypatch, folder):
    """An empty cache, in which the tests' interpreter stands in for the environments."""
    monkeypatch.setenv("SAMESTEP_CACHE", str(folder))
    project.settings["existing"] = f"numpy:{sys.executable},pacer:{sys.executable}"


def needing_a_package(project, channel):
    """A channel with one package of 3 MB, and a runner that checks that its environment holds all of it."""
    about = {"name": "toy", "version": "1", "build": "0", "build_number": 0, "depends": [], "subdir": "noarch"}
    content = os.urandom(3 * 2**20)
    (project.folder / "toy").write_bytes(content)
    (package := channel / "noarch" / "toy-1-0.tar.bz2").parent.mkdir(parents=True)
    with tarfile.open(package, "w:bz2", compresslevel=1) as archive:
        for name, data in {"info/index.json": json.dumps(about).encode(), "info/files": b"toy", "toy": content}.items():
            (member := tarfile.TarInfo(name)).size = len(data)
            archive.addfile(member, io.BytesIO(data))
    listed = about | {"sha256": hashlib.sha256(package.read_bytes()).hexdigest()}
    package.with_name("repodata.json").write_text(json.dumps({"packages": {package.name: listed}}))
    folder = plant(project.folder / "planted", "one")
    command = [sys.executable, *json.loads((folder / "runner.yaml").read_text())["command"][1:]]
    script = 'cmp "$0" "$1" && shift && exec "$@"'
    plant(
        folder,
        "one",
        environment="own",
        command=["sh", "-c", script, "{env}/toy", str(project.folder / "toy"), *command],
    )
    (spec := folder / "envs" / "own").mkdir(parents=True)
    (spec / "spec.yaml").write_text("platforms: [linux-64, linux-aarch64, osx-arm64]\nconda: [toy]\n")
    project.settings |= {"runner_dirs": folder, "runners": "one"}


@BLOWS
def test_an_interrupted_download_is_not_trusted(project, monkeypatch, tmp_path, blow):
    with_own_cache(project, monkeypatch, tmp_path / "cache")
    needing_a_package(project, tmp_path / "channel")
    stalled, struck = threading.Event(), threading.Event()

    class StallsOnce(http.server.SimpleHTTPRequestHandler):
        def copyfile(self, source, output):
            if self.path.endswith(".tar.bz2") and not stalled.is_set():
                output.write(source.read(2**21))
                stalled.set()
                struck.wait()
            else:
                super().copyfile(source, output)

    with serving(tmp_path / "channel", StallsOnce) as address:
        monkeypatch.setenv("SAMESTEP_CONDA_CHANNEL", address)
        try:
            with running(project, blow):
                wait_until(stalled.is_set)
        finally:
            struck.set()
        project.matrix()
    assert project.rows()[0]["status"] == "ok"


@BLOWS
def test_an_interrupted_build_starts_afresh_and_leaves_no_process(project, blow):
    script = 'mkdir half || exit 1; [ -e "$0" ] && exit; echo $$ > "$0"; sleep 600'
    note = project.folder / "build.note"
    folder = plant(project.folder / "planted", "one", build={"command": ["sh", "-c", script, str(note)]})
    project.settings |= {"runner_dirs": folder, "runners": "one"}
    with running(project, blow):
        wait_until(lambda: note.exists() and note.read_text())
    wait_until(lambda: all_gone(note))
    project.matrix()
    assert project.rows()[0]["status"] == "ok"


@BLOWS
def test_an_interrupted_measurement_leaves_no_process(project, blow):
    project.matrix(runners="numpy")
    project.settings["runner_dirs"] = plant(project.folder / "planted", "hang")
    note, finished = project.folder / "hang.note", project.rounds()
    with running(project, blow, runners="numpy,hang"):
        wait_until(lambda: note.exists() and note.read_text())
        os.killpg(int(note.read_text().split()[0]), signal.SIGSTOP)
    wait_until(lambda: all_gone(note))
    project.matrix(runners="numpy")
    assert project.rounds() == finished and project.rows()[0]["status"] == "ok"


@BLOWS
def test_an_interrupted_race_keeps_its_visits_and_leaves_no_suspended_process(project, blow):
    note = project.folder / "pids"

    def count_visits():
        return sum(len(round_.visits) for round_ in project.rounds().values())

    def has_a_suspended_process(run):
        with contextlib.suppress(psutil.NoSuchProcess):
            children = run.children(recursive=True)
            note.write_text(" ".join(str(child.pid) for child in children))
            return any(child.status() == psutil.STATUS_STOPPED for child in children)

    project.settings |= {"runner_dirs": plant(project.folder / "planted", "one"), "runners": "numpy,one"}
    with running(project, blow, rounds=500) as run:
        wait_until(lambda: len(project.rounds()) >= 4)
        before = count_visits()
        wait_until(lambda: has_a_suspended_process(run))
    wait_until(lambda: all_gone(note))
    project.matrix()
    assert sum(int(row["visits"]) for row in project.rows()) == count_visits() >= before >= 16
    assert not list(project.folder.glob(".snakemake/samestep/runs/*"))


@BLOWS
def test_an_interrupted_redo_leaves_the_old_rounds_standing(project, blow):
    project.matrix(runners="numpy", rounds=2)
    before, recorded = project.rows(), project.rounds().keys()
    with running(project, blow, "redo", "numpy", rounds=50):
        wait_until(lambda: len(project.rounds()) > 2)
    project.matrix(target="all", runners="numpy", rounds=2)
    assert project.rows() == before == project.rows("results/all.csv") and project.rounds().keys() > recorded


@contextlib.contextmanager
def small_disk(project, folder):
    """Mounts 64 MB at `folder`, for the project's commands alone. Gives the path by which the test can see it."""
    if not has_user_namespaces():
        pytest.skip("it needs Linux's user namespaces")
    folder.mkdir()
    holding = ["unshare", "-Urm", "sh", "-c", 'mount -t tmpfs -o size=64m none "$0" && echo && cat', folder]
    with subprocess.Popen(holding, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        assert holder.stdout.readline()
        entering = ["nsenter", f"--target={holder.pid}", "--user", "--mount", "--preserve-credentials"]
        project.program = [*entering, "env", f"--chdir={project.folder}", *project.program]
        yield Path(f"/proc/{holder.pid}/root{folder}")


@contextlib.contextmanager
def filled(disk, but=0):
    space = os.statvfs(disk)
    (ballast := disk / "ballast").write_bytes(bytes(space.f_bavail * space.f_frsize - but))
    yield
    ballast.unlink()


def test_a_full_cache_fails_its_rows_until_there_is_room(project, monkeypatch, tmp_path):
    with_own_cache(project, monkeypatch, tmp_path / "cache")
    needing_a_package(project, tmp_path / "channel")
    plant(project.folder / "built", "two", build={"command": ["cp", str(project.folder / "toy"), "."]})
    with small_disk(project, tmp_path / "cache") as disk, serving(tmp_path / "channel") as address:
        monkeypatch.setenv("SAMESTEP_CONDA_CHANNEL", address)
        project.settings["runner_dirs"] = "planted,built"
        for runners in ("numpy", "one,two"):  # first the data find no room, then a download and a build
            with filled(disk, but=2**20):
                project.matrix(code=2, runners=runners)
            assert all(row["status"] == "failed" and "o space left" in row["reason"] for row in project.rows()), (
                project.rows()
            )
            project.matrix(runners=runners)
            assert {row["status"] for row in project.rows()} == {"ok"}


def test_a_tiny_temporary_folder_is_the_disk_that_is_named(project, monkeypatch, tmp_path):
    with small_disk(project, tmp_path / "tiny") as disk, filled(disk, but=2**18):
        monkeypatch.setenv("TMPDIR", str(tmp_path / "tiny"))
        project.matrix(code=2, runners="numpy")
    assert "set TMPDIR" in project.rows()[0]["reason"] and "clean" not in project.rows()[0]["reason"]


def test_a_full_disk_under_the_results_loses_none(project):
    def files():
        return {path: path.read_bytes() for path in disk.rglob("*.*") if path.suffix in (".jsonl", ".csv")}

    with small_disk(project, project.folder / "results") as disk:
        project.matrix(runners="numpy")
        before = files()
        with filled(disk):
            said = project.matrix(code=2, runners="numpy", rounds=2).stderr
        assert "No space left" in said and "Traceback" not in said and files() == before
        project.matrix(runners="numpy", rounds=2)
        (first,) = (path for path in before if path.suffix == ".jsonl")
        assert files()[first] == before[first] and project.rows(disk / "matrix.csv")[0]["rounds"] == "2"


def test_two_runs_never_time_at_once(project):
    """Each runner notes when it starts, and a round's last visit is near its end."""
    starts = project.folder / "starts"
    script = 'python -c "import time; print(time.time())" >> "$0"; exec "$@"'
    folder = plant(project.folder / "planted", "one", "two")
    manifest = json.loads((folder / "runner.yaml").read_text())
    plant(folder, "one", "two", command=["sh", "-c", script, str(starts), *manifest["command"]])
    commands = [
        project.command("run", "-c4", "results/matrix.csv", runner_dirs=folder, runners=x, rounds=2)
        for x in ("one", "two")
    ]
    assert [run.wait() for run in [subprocess.Popen(command, cwd=project.folder) for command in commands]] == [0, 0]
    ends = sorted(round_.visits[-1].date.timestamp() for round_ in project.rounds().values())
    times = [time for pair in zip(map(float, starts.read_text().split()), ends, strict=True) for time in pair]
    assert len(times) == 8 and times == sorted(times)
    assert len(project.rounds().keys()) == 4


def test_a_half_built_cache_entry_is_not_trusted(tmp_path):
    (folder := tmp_path / "entry").mkdir()
    (folder / "half").touch()
    cache.ensure(folder, lambda folder: (folder / "whole").touch())
    cache.ensure(folder, lambda _: pytest.fail("it was built twice"))
    assert not (folder / "half").exists() and (folder / "whole").exists()


def test_clean_shows_and_frees_the_cache_and_nothing_beside_it(project, monkeypatch, tmp_path):
    with_own_cache(project, monkeypatch, folder := tmp_path / "cache")
    project.matrix(runners="numpy")
    (folder / "mine").touch()
    assert "0.01 GiB  data" in project.samestep("clean").stdout
    assert "'data'" in project.samestep("clean", "dta").stderr and (folder / "data").exists()
    assert "0.00 GiB  data" in project.samestep("clean", "data").stdout and (folder / "reference").exists()
    project.samestep("clean", "all")
    assert not (folder / "reference").exists() and (folder / "mine").exists()
    project.matrix(runners="numpy", rounds=2)
    assert project.rows()[0]["rounds"] == "2"
