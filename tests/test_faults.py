"""Nothing broken looks like a result, and one cell's trouble costs no other."""

import socket

from samestep.prepare import cache
from support import all_gone, plant, wait_until

MISBEHAVIOUR = {
    "crash": ("failed", "ValueError: no luck"),
    "exit": ("failed", "exited with code 3"),
    "segfault": ("failed", "SIGSEGV"),
    "killed": ("failed", "memory"),
    "greedy": ("failed", "MemoryError"),
    "flood": ("failed", "exited with code 1"),
    "garbage": ("failed", "not a JSON object"),
    "short-file": ("failed", "bytes of weights"),
    "other-device": ("failed", "asked for cpu, but ran on cuda"),
    "nan": ("wrong", "NaN"),
    "unsupported": ("unsupported", "cannot do <b>this</b>"),
    "children": ("ok", ""),
    "environment": ("ok", ""),
}


def test_each_misbehaviour_costs_only_its_own_row(project, monkeypatch):
    for name, value in {
        "MY_PASSWORD": "hunter2",
        "TOY_API_TOKEN": "hunter2",
        "TOY_FAST": "yes",
        "UNASKED": "x",
    }.items():
        monkeypatch.setenv(name, value)
    folder = plant(project.folder / "planted", *MISBEHAVIOUR, pass_variables="TOY_*")
    project.matrix(runner_dirs=folder, runners=",".join(MISBEHAVIOUR))
    for name, row in project.by_runner().items():
        status, said = MISBEHAVIOUR[name]
        assert (row["status"], bool(row["imgs_per_s"])) == (status, status == "ok") and said in row["reason"], row
        assert status != "failed" or (project.folder / row["reason"].split("(log: ")[1][:-1]).is_file()
    wait_until(lambda: all_gone(project.folder / "children.note"))
    assert max(path.stat().st_size for path in project.folder.glob("results/logs/**/*.log")) < 300_000
    seen = (project.folder / "environment.note").read_text()
    assert "TOY_FAST" in seen and "hunter2" not in seen and "UNASKED" not in seen
    record = project.record_text()
    assert '"TOY_FAST":"yes"' in record
    assert not [
        text for text in ("hunter2", str(cache.entry("", "")), "földer", f'"{socket.gethostname()}"') if text in record
    ]


def test_a_hang_times_out(project):
    project.matrix(code=2, runner_dirs=plant(project.folder / "planted", "hang"), runners="hang", timeout=5)
    assert project.rows()[0]["status"] == "timeout"
    wait_until(lambda: all_gone(project.folder / "hang.note"))


def test_trouble_is_tried_again_by_the_next_run(project):
    works = project.folder / "works"
    plant(project.folder / "runners" / "a", "flaky")
    plant(project.folder / "runners" / "b", "unbuilt", build={"command": ["cat", str(works)]})
    (note := project.folder / "runners" / "flaky.note").touch()
    project.settings |= {"runner_dirs": "runners", "runners": "flaky,unbuilt"}
    project.matrix(code=2)
    assert [row["status"] for row in project.rows()] == ["failed", "failed"]
    note.unlink()
    works.touch()
    project.matrix()
    assert [row["status"] for row in project.rows()] == ["ok", "ok"]


def test_an_unreachable_package_source_is_unavailable(project, monkeypatch):
    (spec := plant(project.folder / "planted", "one", environment="own") / "envs" / "own").mkdir(parents=True)
    (spec / "spec.yaml").write_text("platforms: [linux-64, linux-aarch64, osx-arm64]\nconda: [python=3.10]\n")
    project.matrix(target="prepare", runners="numpy")
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        monkeypatch.setenv("SAMESTEP_CONDA_CHANNEL", f"http://127.0.0.1:{unheard.getsockname()[1]}/channel")
        project.matrix(code=2, runner_dirs="planted", runners="one")
    assert project.rows()[0]["status"] == "unavailable" and "cannot be reached" in project.rows()[0]["reason"]


def test_a_builds_log_and_reason_hold_no_secret(project, monkeypatch):
    monkeypatch.setenv("MY_TOKEN", "hunter2")
    monkeypatch.setenv("MY_PROXY", "http://me:swordfish@proxy.invalid")
    (kept := project.folder / "netrc").write_text("error: hunter2")
    script = 'cat "$0"; echo " via $MY_PROXY, ${MY_TOKEN:-unseen}"; exit 1'
    plant(project.folder / "planted", "one", build={"command": ["sh", "-c", script, str(kept)]})
    said = project.matrix(code=2, runner_dirs="planted", runners="one").stderr
    assert "error: *** via http://***@proxy.invalid, unseen" in project.rows()[0]["reason"]
    said += "".join(path.read_text() for path in project.folder.glob("results/**/*.*") if path.is_file())
    assert "hunter2" not in said and "swordfish" not in said
