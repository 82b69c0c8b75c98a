"""The machine's lock: first come, first served, and never held by a job that is itself waiting."""

import contextlib
import os
import subprocess
import sys
from pathlib import Path

import pytest

from samestep.hardware.lock import hold_machine
from samestep.prepare import cache

JOB = """
import contextlib, pathlib, sys
from samestep.hardware.lock import hold_machine
from samestep.prepare import cache

name, *entries = sys.argv[1:]
with hold_machine(name, alone=name.startswith("timed")), contextlib.ExitStack() as stack:
    for entry in entries:
        print("wants an entry", file=sys.stderr, flush=True)
        stack.enter_context(cache.lock(pathlib.Path(entry)))
    with open("order", "a") as order:
        print(name, file=order)
    print("running", file=sys.stderr, flush=True)
    sys.stdin.read()
"""


@pytest.fixture
def start():
    """Starts a job, and gives it with the first line that it prints. It runs until its input is closed."""
    with contextlib.ExitStack() as stack:

        def started(*words):
            pipes = {"stdin": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
            job = stack.enter_context(subprocess.Popen([sys.executable, "-c", JOB, *words], **pipes))
            stack.callback(job.kill)
            return job, job.stderr.readline().strip()

        yield started


def finish(*jobs):
    for job in jobs:
        job.stdin.close()
    assert not any(job.wait() for job in jobs)


def test_a_later_build_does_not_overtake_a_timed_job_and_each_says_for_whom_it_waits(start):
    (first, said), (beside, also_said) = start("build-1"), start("build-2")
    assert said == also_said == "running"
    timed, said = start("timed")
    assert said.startswith(f"Waiting for another samestep job: build-1 (process {first.pid}, since ")
    later, said = start("build-3")
    assert "job: timed (process" in said
    finish(later, timed, beside, first)
    assert Path("order").read_text().split() == ["build-1", "build-2", "timed", "build-3"]


def test_a_job_that_is_killed_gives_up_its_place(start):
    (holder, _), (waiter, _), (last, _) = start("timed-1"), start("timed-2"), start("timed-3")
    waiter.kill()
    waiter.wait()
    holder.kill()
    finish(last)
    assert Path("order").read_text().split() == ["timed-1", "timed-3"]


def test_a_job_that_waits_for_an_entry_of_the_cache_lets_others_have_the_machine(start, tmp_path):
    with cache.lock(tmp_path / "entry"):
        build, said = start("build", str(tmp_path / "entry"))
        assert said == "wants an entry"
        finish(start("timed")[0])
    finish(build)
    assert Path("order").read_text().split() == ["timed", "build"]


def test_whatever_fills_the_cache_waits_for_a_timed_job(start):
    timed, _ = start("timed")
    fill = "import pathlib; from samestep.prepare import cache; cache.ensure(pathlib.Path('entry'), lambda _: None)"
    with subprocess.Popen([sys.executable, "-c", fill], stderr=subprocess.PIPE, text=True) as filling:
        said, was_filled = filling.stderr.readline(), cache.is_complete(Path("entry"))
        finish(timed)
    assert "job: timed (process" in said and not was_filled and cache.is_complete(Path("entry"))


def test_what_others_wrote_into_the_file_does_no_harm(start):
    path = Path(os.environ["SAMESTEP_MACHINE_LOCK"])
    path.write_bytes(
        b'\xff\n[]\n{"number": -1, "alone": true, "job": ""}\n{"number": 7, "alone": true, "job": "gone"}\n'
    )
    path.chmod(0o444)
    with hold_machine("a \x1b[31m job", alone=True):
        assert "a \\x1b[31m job" in start("build")[1] and path.stat().st_mode & 0o666 == 0o666


def test_a_link_in_its_place_is_never_written_through(tmp_path):
    (own := tmp_path / "own").write_text("mine")
    Path(os.environ["SAMESTEP_MACHINE_LOCK"]).symlink_to(own)
    with pytest.raises(OSError, match=r"machine\.lock"), hold_machine("a job", alone=True):
        pass
    assert own.read_text() == "mine"
