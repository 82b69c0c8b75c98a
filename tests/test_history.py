"""Nothing measured is lost, and every table shows the same view of it. Rounds are made up here; the rest is real."""

import contextlib
import csv
import errno
import itertools
import os
import shutil
import tempfile
from datetime import UTC, datetime, timedelta
from pathlib import Path

import psutil
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from samestep import paths
from samestep.errors import UserError
from samestep.files import write_atomically
from samestep.hardware import devices
from samestep.measure.bench import Bench
from samestep.plan.cells import Outcome
from samestep.plan.selection import cluster_machine, find_machine
from samestep.plan.settings import load_settings
from samestep.render import drawing
from samestep.render.text import number
from samestep.store import moving
from samestep.store.history import History, shown_entries
from samestep.store.log import Started
from samestep.store.moving import drop_history, publish_records
from samestep.store.records import record_files
from samestep.store.rounds import Disturbance
from samestep.workflow import measuring
from samestep.workflow.planning import select_table
from samestep.workflow.publishing import is_up_to_date, publish
from samestep.workflow.redoing import Redo, afresh
from samestep.workflow.results import tabulate
from samestep.workflow.resuming import make_plan, resume
from samestep.workflow.run import Run
from samestep.workflow.state import all_chosen, fingerprint, read_state
from support import all_pages, around, made_up, plant, recorded_rounds, with_visits, write_record


def recorded_dates(folder):
    return {round_.date for round_ in recorded_rounds(folder).values()}


class Folder:
    """Runs the jobs as Snakemake would, in the current folder, with rounds that take no time."""

    def __init__(self, monkeypatch):
        self.finished, self.failing, self.clock, self.rounds_left = set(), False, itertools.count(), None
        self.runners, self.busy = plant(Path("planted").absolute(), "one", "two"), ()
        monkeypatch.setattr(Bench, "take", self.take)
        monkeypatch.setattr(drawing, "svg", lambda *_: "<svg/>")

    def take(self, request):
        for (_, entry, _), visits, _ in request.orders:
            if self.rounds_left == 0:
                raise KeyboardInterrupt
            self.rounds_left = self.rounds_left and self.rounds_left - 1
            yield entry.without_rounds()
            if self.failing:
                yield entry.with_outcome(Outcome(status="timeout", reason="it hung"))
                continue
            tick = next(self.clock)
            self.finished.add(date := datetime.now(UTC) - timedelta(days=3) + timedelta(microseconds=tick))
            busy = Disturbance(busy=0.5 * (entry.runner in self.busy))
            (round_,) = with_visits(made_up("x", [1000 + 37.013 * tick]), seconds=1, disturbance=busy).rounds
            changes = {"date": date, "heat": str(tick), "overhead_s": 2, "visits": round_.visits * visits}
            yield Started(measurement=entry.measurement, round=round_.model_copy(update=changes))

    def run(self, redo=False, failing=False, killed_after=None, machine=find_machine, only_busy=False, **changes):
        usual = {"runner_dirs": [self.runners], "runners": "one,two", "models": "mlp", "rounds": 2}
        chosen, run = load_settings(usual | changes), Run.start()
        self.failing, self.rounds_left = failing, killed_after
        cells, so_far = resume(select_table(chosen, machine(chosen), "")[1], run.name)
        if redo:
            cells, so_far = afresh(Redo(settings=chosen, only_busy=only_busy), chosen, cells, so_far, run.name), {}
        run.write_plan(plan := make_plan(chosen, "", cells, so_far, redo), cells)
        with contextlib.suppress(KeyboardInterrupt), contextlib.ExitStack() as ending:
            ending.callback(run.remove)
            for name in plan.looks:
                measuring.look(run, name)
            for name in plan.races:
                measuring.race(run, "matrix", name)
            if killed_after is None:
                tabulate(run, plan)
        return plan

    def edit(self, text):
        (self.runners / "extra.py").write_text(text)

    def import_copy(self, days):
        """Another machine of this label has measured the same cells under other keys."""
        shift = timedelta(days=days)
        copies = [
            x.model_copy(update={"key": "other", "recorded": x.date + shift, "rounds": x.rounds[:1], "least_rounds": 1})
            for x in shown_entries()
        ]
        write_record(paths.PUBLISHED_RECORDS / f"{next(self.clock)}.jsonl", *copies)

    def shown(self):
        """The rows of matrix.csv, once they have been seen to agree with all.csv and with the report."""
        publish()
        matrix, report = table("matrix") if Path("results/matrix.csv").exists() else [], all_pages()
        for row in matrix:
            assert row in table("all")
            said = f"| {row['runner']} | 1.0 | {number(float(row['speed']))}" if row["speed"] else row["reason"]
            assert said in report
        return matrix


def table(name):
    with (paths.RESULTS / f"{name}.csv").open(newline="") as file:
        return list(csv.DictReader(file))


@pytest.fixture
def folder(monkeypatch):
    return Folder(monkeypatch)


RUNS = st.fixed_dictionaries(
    {"redo": st.booleans(), "failing": st.sampled_from([False, False, True])},
    optional={
        "killed_after": st.integers(0, 3),
        "runners": st.sampled_from(["one", "two"]),
        "rounds": st.sampled_from([1, 2, 3, None]),
        "budget": st.sampled_from([0, 30]),
        "seed": st.integers(0, 1),
        "epochs": st.integers(0, 1),
        "batch": st.just(64),
    },
)
OTHERS = st.sampled_from(
    [("import", 365), ("import", -365), ("edit", "a = 1"), ("edit", ""), ("delete", paths.STATE / "runs")]
)


@settings(max_examples=30, derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck))
@given(st.lists(st.one_of(RUNS, RUNS, OTHERS), min_size=4, max_size=9))
def test_whatever_happens_no_round_leaves_the_records_and_the_tables_agree(monkeypatch, steps):
    with tempfile.TemporaryDirectory() as place, contextlib.chdir(place):
        folder = Folder(monkeypatch)
        for step in steps:
            match step:
                case dict():
                    folder.run(**step)
                case "import", days:
                    folder.import_copy(days)
                case "edit", text:
                    folder.edit(text)
                case "delete", path:
                    shutil.rmtree(path, ignore_errors=True)
            assert recorded_dates(Path()) == folder.finished
            if History.read().headings:
                written = table("matrix") if isinstance(step, dict) and "killed_after" not in step else None
                shown = folder.shown()
                assert written in (None, shown)


def test_a_redo_that_fails_leaves_the_rounds_standing_and_says_so(folder):
    folder.run()
    before = folder.shown()
    folder.run(redo=True, failing=True, runners="one")
    after = folder.shown()
    assert [(x["status"], x["speed"]) for x in after] == [(x["status"], x["speed"]) for x in before]
    assert [x["runner"] for x in after if "it was timeout: it hung" in x["notes"]] == ["one"]
    assert read_state("").complaint == "no cell is ok"


@pytest.mark.parametrize("ending", [{"killed_after": 1}, {"failing": True}], ids=str)
def test_an_unfinished_redo_replaces_nothing(folder, ending):
    folder.run(runners="one")
    (before,) = folder.shown()
    folder.run(runners="one", redo=True, **ending)
    assert folder.shown()[0]["speed"] == before["speed"]
    folder.run(runners="two")
    assert [len(x.rounds) for x in shown_entries() if x.runner == "one" and x.status == "ok"] == [2]
    assert not folder.run(runners="one").looks


def test_the_same_budget_measures_nothing_again_and_a_larger_one_adds_the_difference(folder):
    def spent():
        return sum(round_.spent_s for round_ in recorded_rounds(Path()).values())

    folder.run(rounds=None, budget=30)
    assert 20 < spent() <= 30
    again = folder.run(rounds=None, budget=30)
    assert not (again.looks or again.races) and spent() <= 30
    folder.run(rounds=None, budget=60)
    assert 50 < spent() <= 60 and len(record_files()) == 2
    assert sum(int(row["rounds"]) for row in folder.shown()) == len(folder.finished)


def test_a_budget_too_small_for_a_first_look_says_so_and_decides_nothing(folder, capsys):
    folder.run(rounds=None, budget=1)
    assert {(row["status"], row["verdict"], row["rank"]) for row in folder.shown()} == {("ok", "undecided", "")}
    assert "a larger `budget`" in capsys.readouterr().err


def test_redo_busy_measures_only_the_rows_of_a_busy_machine(folder):
    folder.busy = ["two"]
    folder.run()
    before, folder.busy = {row["runner"]: row for row in folder.shown()}, ()
    assert "busy machine" in before["two"]["notes"]
    assert [name.split("/")[0] for name in folder.run(redo=True, only_busy=True).looks] == ["two"]
    assert [(row["runner"], row["notes"]) for row in folder.shown()] == [("two", ""), ("one", "")]
    with pytest.raises(UserError, match="nothing to measure again"):
        folder.run(redo=True, only_busy=True)


def test_an_imported_measurement_is_never_added_to(folder):
    folder.run()
    shutil.move(paths.RECORDS, paths.PUBLISHED_RECORDS)
    shutil.rmtree(paths.STATE)
    assert len(folder.run().looks) == 2 and {row["rounds"] for row in folder.shown()} == {"2"}


def test_a_record_that_was_copied_as_it_grew_adds_nothing(folder):
    folder.run(rounds=3)
    before, (path,) = folder.shown(), record_files()
    write_atomically(paths.PUBLISHED_RECORDS / "copy.jsonl", "".join(path.read_text().splitlines(True)[:-2]))
    assert folder.shown() == before


def test_rounds_from_unlike_nodes_are_never_pooled(folder, monkeypatch, capsys):
    nodes = (made_up("x", [1], processor=name).hardware for name in ("Old", "New"))
    monkeypatch.setattr(devices, "probe", lambda _: next(nodes))
    folder.run(runners="one", rounds=3, host="nodes", threads=1, machine=cluster_machine)
    assert [(row["processor"], row["rounds"]) for row in table("matrix")] == [("New", "3")]
    assert "2 kinds of hardware" in capsys.readouterr().err


def test_a_redo_keeps_the_rows_of_a_table_whose_state_is_gone(folder):
    folder.run()
    shutil.rmtree(paths.STATE)
    folder.run(runners="one", redo=True)
    assert len(folder.shown()) == 2


def test_a_run_takes_up_an_edit_of_the_manifest_that_measures_nothing(folder):
    def now():
        settings = read_state("").settings
        return fingerprint(settings, "", select_table(settings, find_machine(settings), "")[1])

    folder.run()
    assert read_state("").fingerprint == now()
    plant(folder.runners, "one", "two", abilities=["profile"])
    assert read_state("").fingerprint != now()
    folder.run()
    folder.shown()
    assert len(folder.finished) == 4 and "has changed since" not in all_pages()


def test_tables_of_one_command_that_share_a_cell_each_get_it(project):
    done = project.samestep("run", "-c4", "all", "results/studies/staging.csv", runners="numpy")
    assert not done.returncode and project.rows() == project.rows("results/all.csv") and len(project.rounds()) == 2
    assert len(project.rows()) == len(project.rows("results/studies/staging.csv")) == 1


def test_a_run_moves_and_removes_no_folder_while_a_file_in_it_is_open(folder, monkeypatch):
    """A Windows drive under WSL refuses that."""
    refused = []

    def as_on_windows(operation):
        def guarded(path, *more, **options):
            place = Path(path).absolute()
            refused.extend(x for x in psutil.Process().open_files() if place in Path(x.path).parents)
            return operation(path, *more, **options)

        return guarded

    for module, name in ((os, "rename"), (os, "replace"), (shutil, "rmtree")):
        monkeypatch.setattr(module, name, as_on_windows(getattr(module, name)))
    folder.run()
    assert len(folder.shown()) == 2 and not refused and not any((paths.STATE / "runs").iterdir())


def test_a_link_to_no_record_is_named():
    paths.RECORDS.mkdir(parents=True)
    (paths.RECORDS / "x.jsonl").symlink_to("gone")
    with pytest.raises(UserError, match=r"x\.jsonl is a link to nothing"):
        publish()


def test_what_a_redo_replaced_stays_in_the_history(folder):
    folder.run(runners="one")
    old = set(folder.finished)
    folder.run(redo=True, runners="one")
    folder.shown()
    (entry,) = shown_entries()
    assert {x.date for x in entry.rounds} == folder.finished - old and len(table("history")) == 2


@pytest.mark.parametrize("published", [False, True])
def test_a_failure_and_the_measurement_before_it_both_show_with_their_dates(folder, published):
    folder.run(runners="one")
    (measured,) = folder.shown()
    if published:
        shutil.move(paths.RECORDS, paths.PUBLISHED_RECORDS)
    folder.run(runners="one", failing=True, rounds=3)
    (row,), today = folder.shown(), datetime.now(UTC).date().isoformat()
    assert (row["status"], row["date"]) == ("timeout", today) and f"on {measured['date']} it was ok" in row["notes"]
    assert [(x["status"], x["date"]) for x in table("all")] == [("ok", measured["date"]), ("timeout", today)]
    assert all(day in text for day in (today, measured["date"]) for text in (all_pages(), paths.PAGE.read_text()))


@pytest.mark.parametrize("other", [{"seed": 1}, {"epochs": 1}, {"sources": "planted:toy.whl"}], ids=str)
def test_another_seed_length_or_source_is_kept_beside_the_first(folder, other):
    plant(folder.runners, "one", packages="toy")
    Path("toy.whl").touch()
    folder.run(runners="one", **other)
    folder.run(runners="one")
    assert len(folder.shown()) == 1 and len({line["key"] for line in table("history")}) == 2


def test_a_reverted_runner_shows_its_own_rounds_again_also_once_it_is_no_longer_selected(folder):
    folder.run(runners="one")
    first = folder.shown()
    folder.edit("a = 1")
    folder.run(runners="one")
    (folder.runners / "extra.py").unlink()
    folder.run(runners="one")
    folder.import_copy(days=-1)
    assert folder.shown() == first and len(folder.finished) == 4
    folder.run(runners="two")
    folder.shown()
    assert first[0]["pace"] in [row["pace"] for row in table("all")]


def test_a_run_that_finds_nothing_new_adds_no_file(folder):
    folder.run(models="mlp", precision="bf16", runners="one,jax")
    files = record_files()
    folder.run(models="mlp", precision="bf16", runners="one,jax")
    assert record_files() == files and {row["status"] for row in table("matrix")} == {"ok", "unsupported"}


def test_only_clean_drops_history(folder):
    folder.run()
    folder.run(redo=True)
    before = folder.shown()
    assert drop_history(all_chosen()) == (2, 0)
    assert folder.shown() == before and len(recorded_dates(Path())) == 4


def test_an_edited_runner_of_the_users_is_marked_and_the_command_names_its_folder(folder):
    folder.run()
    folder.shown()
    assert "has changed since" not in (text := all_pages()) and "runner_dirs=planted" in text
    assert is_up_to_date(())
    folder.edit("a = 1")
    assert not is_up_to_date(())
    folder.shown()
    assert "the runner has changed since" in all_pages()


def test_without_a_run_the_newer_measurement_wins_and_a_hosts_lack_hides_none():
    write_record(paths.RECORDS / "1.jsonl", made_up("a", [1], day=1), made_up("b", [1], day=1))
    write_record(paths.RECORDS / "2.jsonl", made_up("a", [2, 2], day=2), made_up("b", [], day=9, status="unavailable"))
    write_record(paths.PUBLISHED_RECORDS / "old.jsonl", made_up("a", [3] * 3), made_up("b", [3] * 3, day=5))
    assert sorted((entry.runner, len(entry.rounds)) for entry in shown_entries()) == [("a", 2), ("b", 3)]


def test_unlike_machines_with_one_label_are_kept_apart(capsys):
    small, large = made_up("a", around(100)), made_up("b", around(900))
    large = large.model_copy(update={"hardware": large.hardware.model_copy(update={"cpus": 64})})
    write_record(paths.PUBLISHED_RECORDS / "both.jsonl", small, large, large.model_copy(update={"runner": "a"}))
    publish()
    assert [row["rank"] for row in table("all")] == ["1"] * 3
    assert all("alpha names 2 unlike machines" in text for text in (capsys.readouterr().err, all_pages()))


def test_a_record_is_read_wherever_it_was_put_and_what_is_not_read_is_named(capsys):
    for at, name in enumerate(("records/x.jsonl", "X.JSONL", "y.json.bak", "z.json.gz")):
        write_record(paths.PUBLISHED_RECORDS / name, made_up(f"r{at}", [1]))
    publish()
    said = capsys.readouterr().err
    assert [row["runner"] for row in table("all")] == ["r0", "r1"] and "y.json.bak" in said and "z.json.gz" in said


@pytest.mark.parametrize("path", [paths.REPORT, paths.PAGE, paths.LINKED_PAGES["method"]], ids=str)
def test_a_page_written_by_hand_is_kept(path, capsys):
    write_atomically(path, "My own page\n")
    write_record(paths.RECORDS / "a.jsonl", made_up("a", [1]))
    publish()
    beside = path.with_suffix(f".generated{path.suffix}")
    assert path.read_text() == "My own page\n" and beside.exists() and str(beside) in capsys.readouterr().err
    assert f"({beside.name})" in all_pages()


def test_an_index_that_is_unusable_is_made_again(folder):
    folder.run()
    before, (index,) = folder.shown(), paths.STATE.glob("records-index*")
    for text in ("[]", '{"x": [[1]]}', "{"):
        index.write_text(text)
        assert folder.shown() == before


def test_a_folder_of_records_that_cannot_be_read_is_named(folder, monkeypatch):
    folder.run()
    (paths.RECORDS / "locked").mkdir()
    scandir = os.scandir

    def refusing(path):
        if str(path).endswith("locked"):
            raise PermissionError(13, "Permission denied", path)
        return scandir(path)

    monkeypatch.setattr(os, "scandir", refusing)
    with pytest.raises(UserError, match="cannot read the records in results/records/locked: Permission denied"):
        publish()


@pytest.mark.parametrize("link", ["records/other", "records/other.jsonl"])
@pytest.mark.parametrize("operation", [lambda: drop_history(all_chosen()), publish_records])
def test_what_a_link_leads_to_is_never_touched(folder, link, operation):
    other = Path("elsewhere/other.jsonl").absolute()
    write_record(other, made_up("x", [1]), made_up("x", [2], day=1))
    folder.run()
    content = other.read_bytes()
    (paths.RESULTS / link).symlink_to(other if link.endswith("l") else other.parent)
    operation()
    assert [path.read_bytes() for path in other.parent.iterdir()] == [content] and len(shown_entries()) == 3


def test_clean_keeps_what_is_shown_beside_an_entry_from_next_year(folder):
    folder.run(runners="one")
    folder.import_copy(days=365)
    shutil.move(paths.PUBLISHED_RECORDS, paths.RECORDS / "imported")
    before = folder.shown()
    assert drop_history(all_chosen()) == (1, 0) and folder.shown() == before and len(table("history")) == 1


def test_clean_counts_the_rounds_that_it_drops_from_entries_that_stay():
    old = made_up("a", [1, 2, 3]).rounds
    write_record(paths.RECORDS / "a.jsonl", made_up("a", [5, 6], entry={"superseded": old}))
    assert drop_history([]) == (0, 3) and [(len(x.rounds), x.superseded) for x in shown_entries()] == [(2, ())]


def test_publishing_moves_every_record_even_from_a_subfolder_or_under_a_name_that_is_taken():
    for at, name in enumerate(("a.jsonl", "rig/b.jsonl", "same.jsonl")):
        write_record(paths.RECORDS / name, made_up(f"r{at}", [1]))
    write_record(paths.PUBLISHED_RECORDS / "a.jsonl", made_up("other", [1]))
    shutil.copy(paths.RECORDS / "same.jsonl", paths.PUBLISHED_RECORDS)
    publish_records()
    assert all(path.is_relative_to(paths.PUBLISHED_RECORDS) for path in record_files())
    assert len(record_files()) == len(shown_entries()) == 4


def test_publishing_onto_a_full_disk_changes_nothing(monkeypatch):
    for name in "ab":
        write_record(paths.RECORDS / f"{name}.jsonl", made_up(name, [1]))
    before, copy = record_files(), shutil.copyfile

    def filling(source, target):
        copy(source, target)
        if source.stem == "b":
            os.truncate(target, 9)
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(moving.shutil, "copyfile", filling)
    with pytest.raises(OSError, match="No space"):
        publish_records()
    assert record_files() == before and not list(paths.PUBLISHED_RECORDS.iterdir())


@pytest.mark.slow
def test_the_real_workflow_makes_again_what_was_deleted_and_names_what_was_emptied(project):
    project.settings["runners"] = "numpy"
    project.matrix(target="all")
    made = [*map(project.folder.joinpath, paths.REPORT_FILES[1:3]), next(project.folder.glob("reports/figures/*.svg"))]
    for path in made:
        content = path.read_bytes()
        path.unlink()
        project.matrix(target="all")
        assert path.read_bytes() == content
    (record,) = project.folder.glob("results/records/*.jsonl")
    record.write_text("")
    assert f"{record.name} is damaged" in project.matrix(code=2, target="all").stderr
    record.unlink()
    project.matrix(target="all")
    assert len(project.rounds()) == 1


def test_a_real_redo_that_times_out_loses_nothing(project):
    project.matrix(runners="numpy")
    (before,) = project.rows()
    assert project.samestep("redo", "numpy", timeout=0.01).returncode
    (after,) = project.rows()
    assert (after["status"], after["speed"]) == ("ok", before["speed"]) and "it was timeout" in after["notes"]
    assert not project.samestep("redo", "numpy").returncode and "timeout" not in project.rows()[0]["notes"]
