"""Nothing measured is lost, and every table shows the same view of it. Rounds are made up here; the rest is real."""

import contextlib
import csv
import itertools
import shutil
import tempfile
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from samestep import paths
from samestep.errors import CellError, UserError
from samestep.files import write_atomically
from samestep.plan.selection import find_machine
from samestep.plan.settings import load_settings
from samestep.render import drawing
from samestep.render.text import number
from samestep.store import history
from samestep.store.records import read_entries, read_record, record_files, update_records
from samestep.workflow import work
from samestep.workflow.planning import Redo, make_orders, make_plan
from samestep.workflow.publishing import is_up_to_date, publish
from samestep.workflow.results import tabulate
from samestep.workflow.run import Run
from samestep.workflow.state import all_chosen, fingerprint, read_state
from support import FIXTURES, all_pages, around, made_up, plant, recorded_dates, write_record


class Folder:
    """Runs the jobs as Snakemake would, in the current folder, with rounds that take no time."""

    def __init__(self, monkeypatch):
        self.finished, self.failing, self.clock = set(), False, itertools.count()
        self.runners = plant(Path("planted").absolute(), "one", "two")
        monkeypatch.setattr(work, "measure_round", self.measure_round)
        monkeypatch.setattr(work, "_worked_out", lambda *_: None)
        monkeypatch.setattr(drawing, "svg", lambda *_: "<svg/>")

    def measure_round(self, cell, expected, number, *_):
        if self.failing:
            raise CellError("timeout", "it hung")
        tick = next(self.clock)
        date = datetime.now(UTC) - timedelta(days=3) + timedelta(microseconds=tick)
        self.finished.add(date)
        return made_up("x", [1000 + 37 * tick]).rounds[0].model_copy(update={"number": number, "date": date})

    def run(self, redo=False, failing=False, killed_after=None, **changes):
        usual = {"runner_dirs": [self.runners], "runners": "one,two", "models": "mlp", "rounds": 2}
        chosen, self.failing = load_settings(usual | changes), failing
        request = Redo(settings=chosen) if redo else None
        chosen, orders = make_orders(chosen, find_machine(chosen), redo=request)
        plan, orders = make_plan(chosen, orders, redo=request)
        (run := Run.start()).write_plan(plan, orders)
        run.write_settings(chosen)
        for job in plan.jobs[:killed_after]:
            work.measure(run, job, Path("log"))
        if killed_after is None:
            tabulate(run, plan)

    def edit(self, text):
        (self.runners / "extra.py").write_text(text)

    def import_copy(self, days):
        """Another machine of this label has measured the same cells under other keys."""
        shift = timedelta(days=days)
        copies = [
            x.model_copy(update={"key": "other", "recorded": None, "date": x.date + shift, "rounds": x.rounds[:1]})
            for x in read_entries(record_files())
        ]
        write_record(paths.PUBLISHED_RECORDS / f"{next(self.clock)}.json", *copies)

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
        "rounds": st.integers(1, 3),
        "seed": st.integers(0, 1),
        "epochs": st.integers(0, 1),
        "batch": st.just(64),
    },
)
OTHERS = st.sampled_from([("import", 365), ("import", -365), ("edit", "a = 1"), ("edit", ""), ("delete", paths.ROUNDS)])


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
            if history.headings():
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
def test_an_unfinished_redo_replaces_nothing_even_if_only_the_records_hold_the_old_rounds(folder, ending):
    folder.run(runners="one")
    (before,) = folder.shown()
    shutil.rmtree(paths.ROUNDS)
    folder.run(runners="one", redo=True, **ending)
    assert folder.shown()[0]["speed"] == before["speed"]
    folder.run(runners="two")
    assert [len(x.rounds) for x in read_entries(record_files()) if x.runner == "one" and x.status == "ok"] == [2]


def test_a_redo_keeps_the_rows_of_a_table_whose_state_is_gone(folder):
    folder.run()
    shutil.rmtree(paths.STATE)
    folder.run(runners="one", redo=True)
    assert len(folder.shown()) == 2


def test_a_run_takes_up_an_edit_of_the_manifest_that_measures_nothing(folder):
    def now():
        settings = read_state("").settings
        return fingerprint(settings, "", make_orders(settings, find_machine(settings))[1])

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


def test_a_link_to_no_record_is_named():
    paths.RECORDS.mkdir(parents=True)
    (paths.RECORDS / "x.json").symlink_to("gone")
    with pytest.raises(UserError, match=r"x\.json is a link to nothing"):
        publish()


def test_a_redo_marks_what_it_replaced(folder):
    folder.run(runners="one")
    old = set(folder.finished)
    folder.run(redo=True, runners="one")
    (entry,) = read_entries(record_files())
    assert {x.date for x in entry.superseded} == old and {x.date for x in entry.rounds} == folder.finished - old


@pytest.mark.parametrize("published", [False, True])
def test_a_failure_and_the_measurement_before_it_both_show_with_their_dates(folder, published):
    folder.run(runners="one")
    (measured,) = folder.shown()
    if published:
        shutil.move(paths.RECORDS, paths.PUBLISHED_RECORDS)
    shutil.rmtree(paths.ROUNDS)
    folder.run(runners="one", failing=True)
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
    assert history.drop_history(all_chosen()) == 2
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
    update_records([made_up("a", [1], day=1), made_up("b", [1], day=1)])
    update_records([made_up("a", [2, 2], day=2), made_up("b", [], day=9, status="unavailable")])
    write_record(paths.PUBLISHED_RECORDS / "old.json", made_up("a", [3] * 3), made_up("b", [3] * 3, day=5))
    assert [(entry.runner, len(entry.rounds)) for entry in read_entries(record_files())] == [("a", 2), ("b", 3)]


def test_unlike_machines_with_one_label_are_kept_apart(capsys):
    small, large = made_up("a", around(100)), made_up("b", around(900))
    large = large.model_copy(update={"hardware": large.hardware.model_copy(update={"cpus": 64})})
    write_record(paths.PUBLISHED_RECORDS / "both.json", small, large, large.model_copy(update={"runner": "a"}))
    publish()
    assert [row["rank"] for row in table("all")] == ["1"] * 3
    assert all("alpha names 2 unlike machines" in text for text in (capsys.readouterr().err, all_pages()))


def test_a_record_is_read_wherever_it_was_put_and_what_is_not_read_is_named(capsys):
    for at, name in enumerate(("records/x.json", "X.JSON", "y.json.bak", "z.json.gz")):
        write_record(paths.PUBLISHED_RECORDS / name, made_up(f"r{at}", [1]))
    publish()
    said = capsys.readouterr().err
    assert [row["runner"] for row in table("all")] == ["r0", "r1"] and "y.json.bak" in said and "z.json.gz" in said


@pytest.mark.parametrize("path", [paths.REPORT, paths.PAGE, paths.LINKED_PAGES["method"]], ids=str)
def test_a_page_written_by_hand_is_kept(path, capsys):
    write_atomically(path, "My own page\n")
    write_record(paths.RECORDS / "a.json", made_up("a", [1]))
    publish()
    beside = path.with_suffix(f".generated{path.suffix}")
    assert path.read_text() == "My own page\n" and beside.exists() and str(beside) in capsys.readouterr().err
    assert f"({beside.name})" in all_pages()


def test_rounds_that_the_first_release_never_recorded_are_kept():
    paths.RECORDS.mkdir(parents=True)
    record = Path(shutil.copy(FIXTURES / "records" / "format-1.json", paths.RECORDS))
    entry, unchanged = next(x for x in read_record(record).cells if x.runner == "floor"), record.read_bytes()
    later = entry.rounds[-1].model_copy(update={"number": len(entry.rounds), "date": entry.date + timedelta(hours=1)})
    for key, rounds in ((entry.key, (*entry.rounds, later)), ("0123456789abcdef-k", entry.rounds[:1])):
        write_atomically(
            (place := paths.ROUNDS.joinpath(*key.split("-"))) / "hardware.json", entry.hardware.model_dump_json()
        )
        for round_ in rounds:
            write_atomically(place / f"{round_.number}.json", round_.model_dump_json())
    write_atomically(paths.LOGS / "jax-cnn-cpu-01234567-0.log", "")
    publish()
    for mark in paths.ROUNDS.glob("*/*/recorded"):  # as if it had been killed before it left these
        mark.unlink()
    publish()
    assert next(row["rounds"] for row in table("all") if row["runner"] == "floor") == str(len(entry.rounds) + 1)
    assert {(x.cell, len(x.rounds)) for path in record_files() for x in read_record(path).strays} == {
        ("jax-cnn-cpu", 1)
    }
    assert record.read_bytes() == unchanged


def test_the_real_workflow_makes_again_what_was_deleted_and_names_what_was_emptied(project):
    project.settings["runners"] = "numpy"
    project.matrix(target="all")
    made = [*map(project.folder.joinpath, paths.REPORT_FILES[1:3]), next(project.folder.glob("reports/figures/*.svg"))]
    for path in made:
        content = path.read_bytes()
        path.unlink()
        project.matrix(target="all")
        assert path.read_bytes() == content
    (record,) = project.folder.glob("results/records/*.json")
    record.write_text("")
    assert f"{record.name} is damaged" in project.matrix(code=2, target="all").stderr
    record.unlink()
    project.matrix(target="all")
    assert len(project.recorded()) == len(project.rounds()) == 1


def test_a_real_redo_that_times_out_loses_nothing(project):
    project.matrix(runners="numpy")
    (before,) = project.rows()
    assert project.samestep("redo", "numpy", timeout=0.01).returncode
    (after,) = project.rows()
    assert (after["status"], after["speed"]) == ("ok", before["speed"]) and "it was timeout" in after["notes"]
    assert not project.samestep("redo", "numpy").returncode and "timeout" not in project.rows()[0]["notes"]
