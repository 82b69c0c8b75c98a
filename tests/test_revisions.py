"""Versions and git revisions as rows, `samestep history` and `samestep bisect`."""

import json
import math
import os
import random
import signal
import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest

from repositories import git, state_of
from samestep import paths
from samestep.analyse.rows import make_rows
from samestep.analyse.timeline import timelines, undecided
from samestep.cli.history import thinned
from samestep.errors import CellError, UserError
from samestep.measure.bench import Bench
from samestep.plan.settings import load_settings
from samestep.sources.revisions import Checkout
from samestep.sources.source import Revision
from samestep.workflow import bisection
from support import all_pages, around, cells_of, made_up, plant, wait_until


def repository(folder, *faults):
    """A repository that holds a runner, with one commit for each fault. With `unbuilt`, its build fails."""
    folder.mkdir()
    git(folder, "init", "-q")
    for fault in faults:
        build = {"build": {"command": ["false"]}} if fault == "unbuilt" else {}
        plant(folder / "bench", variants={"mine": {"options": {"fault": fault}}}, **build)
        git(folder, "add", ".")
        git(folder, "commit", "-q", "--allow-empty", "-m", f"Make it {fault}")
    return git(folder, "rev-list", "--reverse", "HEAD").split()


def test_a_version_is_a_row_beside_the_locked_one(project):
    project.matrix(target="all", runners="NumPy@2.3.5,numpy")
    rows = project.by_runner()
    assert rows["numpy@2.3.5"]["version"] == "2.3.5" != rows["numpy"]["version"]
    assert "runners=numpy,numpy@2.3.5 " in all_pages(project.folder)


def test_a_revision_runs_the_runner_as_it_was_then(tmp_path):
    repository(folder := tmp_path / "My Repo", "honest", "nesterov")
    cells = cells_of(runner_dirs=[folder / "bench"], runners=[f"mine@{folder}#HEAD~1", f"mine@{folder}"], models="mlp")
    assert [(x.at, x.program.setup.options["fault"]) for x in cells] == [("HEAD~1", "honest"), ("My Repo", "nesterov")]
    assert cells[0].program.folder.is_relative_to(paths.cache())


@pytest.mark.slow
def test_history_marks_the_first_wrong_revision_and_bisect_finds_it(project):
    commits = repository(folder := project.folder / "repo", "honest", "unbuilt", "honest", "nesterov", "nesterov")
    project.settings["runner_dirs"], before = "repo/bench", state_of(folder)
    done = project.samestep("history", "mine@repo", f"{commits[0]}..HEAD")
    lines = [line.split() for line in done.stdout.splitlines()[1:]]
    assert [line[0] for line in lines] == [commit[:12] for commit in commits], done.stderr
    assert ["img/s" if "img/s" in line else line[1] for line in lines] == ["img/s", "failed", "img/s", "wrong", "wrong"]
    assert lines[1][-4:] == [git(folder, "log", "-1", "--format=%cs", commits[1]), "Make", "it", "unbuilt"]
    assert "first wrong" in done.stdout.splitlines()[4] and done.stdout.count("first wrong") == 1
    rounds = project.rounds()
    assert not project.samestep("history", "mine@repo", "HEAD~2..HEAD").returncode and project.rounds() == rounds
    assert not project.samestep("report").returncode
    assert "speed-by-revision.svg" in all_pages(project.folder)
    found = json.loads(project.samestep("bisect", "mine@repo", commits[0], "HEAD", "--json").stdout)
    assert (found["kind"], found["commit"]) == ("wrong", commits[3]) and state_of(folder) == before


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (("history", "mine@repo", "nowhere..HEAD"), "has no revision 'nowhere'"),
        (("history", "mine@repo", "HEAD"), "OLD..NEW"),
        (("history", "mine", "HEAD~1..HEAD"), "name the checkout too"),
        (("history", "mine@nowhere", "HEAD~1..HEAD"), "there is no folder nowhere"),
        (("bisect", "mine@repo", "HEAD", "HEAD~1"), "does not come before"),
        (("bisect", "mine@.", "HEAD~1", "HEAD"), "is not in a git repository"),
        (("bisect", "mine", "HEAD~1", "HEAD"), "name the git checkout"),
        (("compare", "mine", "mine@repo#"), "must follow the @"),
    ],
)
def test_bad_input_gets_one_sentence(project, words, said):
    repository(project.folder / "repo", "honest", "honest")
    done = project.samestep(*words, runner_dirs="repo/bench")
    assert done.returncode == 2 and said in done.stderr and len(done.stderr.splitlines()) == 1


@pytest.mark.parametrize("words", [("history", "mine@repo", "HEAD~1.."), ("bisect", "mine@repo", "HEAD~1", "HEAD")])
def test_uncommitted_edits_are_named_and_kept(project, words):
    repository(folder := project.folder / "repo", "honest", "honest")
    with (folder / "bench" / "runner.py").open("a") as file:
        file.write("# an edit")
    before, done = state_of(folder), project.samestep(*words, runner_dirs="repo/bench")
    assert done.returncode == 2 and "uncommitted edits" in done.stderr and state_of(folder) == before


def test_an_interrupted_history_keeps_its_rounds(project):
    repository(folder := project.folder / "repo", "honest", "honest")
    project.settings["runner_dirs"], before, words = "repo/bench", state_of(folder), ("mine@repo", "HEAD~1..")
    command = project.command("history", *words)
    with subprocess.Popen(command, cwd=project.folder, stderr=subprocess.PIPE, start_new_session=True) as running:
        wait_until(project.rounds)
        os.killpg(running.pid, signal.SIGINT)
        assert b"Traceback" not in running.communicate()[1] and running.returncode == 130
    kept = project.rounds()
    assert project.samestep("history", *words).stdout.count("img/s") == 2
    assert kept.items() <= project.rounds().items() and len(project.rounds()) == 2 and state_of(folder) == before


class Played:
    """Each letter is a commit: fast, nearly so (~), halfway (?), slow, unbuilt (x), or crashing when timed (!)."""

    def __init__(self, monkeypatch, speeds):
        self.speeds, self.compared = speeds, []
        monkeypatch.setattr(bisection, "check_side", self.check_side)
        monkeypatch.setattr(bisection, "run_comparison", self.run_comparison)
        monkeypatch.setattr(bisection, "select_cells", lambda *_: [])

    def letter(self, side):
        return self.speeds[int(side.rpartition("#")[2])]

    def check_side(self, side, *_):
        if self.letter(side) == "x":
            raise CellError("failed", "it does not build")

    def run_comparison(self, names, *_):
        self.compared.append(b := names[1])
        if self.letter(b) in "!x":
            raise CellError("failed", "it broke")
        ratio = {"f": 1, "s": 0.9, "?": math.sqrt(0.9), "~": 0.999}[self.letter(b)]
        verdict = {"f": "same", "~": "undecided"}.get(self.letter(b), "slower")
        return SimpleNamespace(verdict=verdict, ratio=ratio, ratio_low=0.99 * ratio, ratio_high=1.01 * ratio)

    def bisect(self):
        checkout = SimpleNamespace(path="repo", between=lambda *_: list(map(str, range(len(self.speeds)))))
        found = bisection.bisect("mine", checkout, "a", "b", load_settings({}), 1)
        assert (found.commit is None) == (len(found.candidates) > 1)
        return list(map(int, found.candidates))


@pytest.mark.parametrize(
    ("speeds", "culprits"),
    [("ffffxfffsssxs", [8]), ("fffxxsss", [3, 4, 5]), ("fff?sss", [3, 4]), ("fff!fss", [5])],
)
def test_bisecting_speed_skips_what_it_cannot_judge_and_never_guesses(monkeypatch, speeds, culprits):
    assert Played(monkeypatch, speeds).bisect() == culprits


@pytest.mark.parametrize(
    ("speeds", "said"),
    [
        ("ffff", "1.00 times the speed of a, so there is nothing"),
        ("ff~", "which is undecided"),
        ("xfs", "GOOD must"),
        ("ffx", "BAD must"),
    ],
)
def test_bisecting_refuses_ends_that_leave_nothing_to_look_for(monkeypatch, speeds, said):
    with pytest.raises(UserError, match=said):
        Played(monkeypatch, speeds).bisect()


def test_bisecting_does_not_walk_through_a_stretch_that_it_cannot_judge(monkeypatch):
    played = Played(monkeypatch, "f" * 40 + "!" * 20 + "f" * 20 + "s" * 20)
    assert played.bisect() == [80] and len(played.compared) <= 10
    played = Played(monkeypatch, "f" + "?" * 40 + "s")
    assert played.bisect() == list(range(1, 42)) and len(played.compared) == 5


def test_an_interrupted_bisection_carries_on_and_a_finished_one_starts_afresh(monkeypatch, small_data):
    commits = repository(folder := Path("repo").absolute(), "honest", "honest", "nesterov", "nesterov")
    settings = load_settings({"runner_dirs": "repo/bench", "models": "mlp", "data_dir": small_data, "epochs": 0})
    take, checked = Bench.take, []

    def counting(bench, request):
        checked.append(request.orders[0].entrant.entry.at)
        if len(checked) == 3:
            raise KeyboardInterrupt
        return take(bench, request)

    def search():
        return bisection.bisect("mine", Checkout(folder), commits[0], "HEAD", settings, 1).commit

    monkeypatch.setattr(Bench, "take", counting)
    with pytest.raises(KeyboardInterrupt):
        search()
    assert search() == commits[2] and len(checked) == len(set(checked)) + 1 == 5
    assert search() == commits[2] and len(checked) == 9


def revisions_at(speeds):
    """The rows of revisions whose rounds ran at these speeds."""
    entries = [
        made_up("a", own, entry={"at": str(at), "version_of": Revision(lineage="x", place=(at,))})
        for at, own in enumerate(speeds)
    ]
    return make_rows(entries)


def marks_of(speeds):
    (points,) = timelines(revisions_at(speeds))
    return [(int(x.row.entry.at), x.mark[-6:]) for x in points if x.mark]


def test_a_step_of_a_tenth_is_marked_and_noise_is_not():
    draw, levels = random.Random(0), [100] * 12 + [90] * 18
    trials = ([[x * math.exp(draw.gauss(0, 0.04)) for _ in range(4)] for x in levels] for _ in range(40))
    assert list(map(marks_of, trials)).count([(12, "slower")]) >= 36


def test_one_disturbed_round_is_no_step_but_one_slow_revision_is():
    steady = [around(100)] * 14
    assert not marks_of([*steady, [100, 100, 60, 100], *steady]) and not marks_of([*steady, [100, 60, 100, 100]])
    assert marks_of([*steady, around(90), *steady]) == [(14, "slower"), (15, "faster")]


def settled(levels, draw, spread):
    """The rounds of revisions at these levels, with more for as long as some are undecided."""
    speeds, wanting = [[] for _ in levels], range(len(levels))
    while wanting:
        for at in wanting:
            speeds[at] += [levels[at] * math.exp(draw.gauss(0, spread)) for _ in range(3)]
        wanting = [int(row.entry.at) for row in undecided(revisions_at(speeds))]
    return speeds


@pytest.mark.parametrize("first_slow", [1, 15])
def test_further_rounds_find_a_step_that_the_first_ones_miss(first_slow):
    draw, levels = random.Random(0), [100] * first_slow + [90] * (16 - first_slow)
    trials = [settled(levels, draw, 0.05) for _ in range(30)]
    at_first = [marks_of([own[:3] for own in speeds]) for speeds in trials].count(due := [(first_slow, "slower")])
    assert list(map(marks_of, trials)).count(due) >= max(25, at_first + 1)


def test_noise_alone_gets_few_further_rounds_and_no_mark():
    draw = random.Random(0)
    trials = [settled([100] * 16, draw, 0.05) for _ in range(30)]
    assert sum(map(bool, map(marks_of, trials))) <= 1
    assert sum(len(own) for speeds in trials for own in speeds) < 30 * 16 * 5


@pytest.mark.slow
def test_a_history_gets_further_rounds_unless_rounds_is_set(project):
    repository(project.folder / "repo", "honest", "honest")
    project.settings["runner_dirs"], words = "repo/bench", ("history", "mine@repo", "HEAD~1..")
    assert not project.samestep(*words, rounds=2).returncode and len(project.rounds()) == 4
    assert not project.samestep(*words, rounds="null", budget=25).returncode and len(project.rounds()) > 4


def test_a_longer_range_keeps_the_revisions_that_were_measured():
    commits = list(map(str, range(100)))
    assert thinned(commits[:30], 40) == commits[:30] and len(chosen := thinned(commits, 40)) <= 40
    assert chosen[-1] == "99" and set(thinned(commits[:90], 40)[:-1]) < set(chosen)
