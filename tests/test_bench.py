"""The bench: live processes that take turns, within the memory that is free, and whose trouble is their own."""

import itertools
import os
import signal
import time
from pathlib import Path

import psutil
import pytest

from samestep.measure import bench, room
from samestep.measure.bench import Bench
from samestep.measure.disturbance import Watch
from samestep.measure.requests import Entrant, Order, Request, Rules
from samestep.measure.room import Megabytes, free_room, in_heats
from samestep.store.entries import make_entry
from samestep.store.log import Judged, Log, Visited
from samestep.store.rounds import Disturbance
from samestep.tasks import train
from support import cells_of, made_up, measure, plant
from test_timed import STOPS, slipping


class Running:
    """Two runners that have each had a first look."""

    def __init__(self, folder, data, *names):
        chosen = {"runner_dirs": [slipping(folder / "planted", *names)], "runners": names}
        cells = cells_of(models="mlp", data_dir=data, epochs=0, batch=32, **chosen)
        self.entrants = [Entrant(x, make_entry(x, "test", None, "test"), folder / "log") for x in cells]
        self.log = Log()
        self.take(visits=1)

    def take(self, visits, watch=lambda event: None, seconds=1e9, **rules):
        orders = [Order(x._replace(entry=self.log.so_far(x.entry)), visits) for x in self.entrants]
        for event in Bench(Rules("a test", 120, **rules)).take(Request(orders, seconds)):
            self.log.append(event)
            watch(event)
        return [self.log.trouble(x.entry) or self.log.so_far(x.entry) for x in self.entrants]


def test_a_wall_clock_that_is_stepped_changes_no_timing(tmp_path, small_data, monkeypatch):
    """WSL steps it by seconds. Here each reading is 3 s further on."""
    clock, steps = time.time, itertools.count()
    monkeypatch.setattr(time, "time", lambda: clock() + 3 * next(steps))
    (cell,) = cells_of(runners="numpy", models="mlp", data_dir=small_data, epochs=0)
    entry = measure(cell, tmp_path / "log", visits=3, timed=True)
    assert entry.status == "ok" and len(entry.rounds[0].visits) == 3


def live(script):
    children = psutil.Process().children()
    return [
        child for child in children if child.status() != psutil.STATUS_ZOMBIE and script in " ".join(child.cmdline())
    ]


def test_processes_stay_alive_and_suspended_between_their_visits_and_none_is_left(tmp_path, small_data):
    alive = []

    def watch(event):
        if isinstance(event, Visited):
            alive.append(len(live("timed.py")))

    one, two = Running(tmp_path, small_data, "one", "two").take(5, watch)
    assert alive == [2] * 10 and not live("timed.py") and not live("pacer/runner.py")
    assert one.rounds[1].heat == two.rounds[1].heat != one.rounds[0].heat and one.rounds[1].verified
    assert one.rounds[1].visits[0].date < two.rounds[1].visits[1].date < one.rounds[1].visits[2].date


def test_where_memory_is_short_they_take_turns(tmp_path, small_data, monkeypatch):
    monkeypatch.setattr(bench, "free_room", lambda _: Megabytes(1, 0))
    one, two = Running(tmp_path, small_data, "one", "two").take(2)
    assert one.rounds[1].visits[-1].date < two.rounds[1].date


@pytest.mark.parametrize(
    ("device", "platform", "sizes"),
    [
        ("cpu", "osx-arm64", [2, 2, 1]),
        ("metal", "osx-arm64", [1] * 5),
        ("cuda", "linux-64", [2, 2, 1]),
        ("rocm", "linux-64", [1] * 5),
    ],
)
def test_heats_take_half_of_what_is_free_on_a_mac_of_8_gb_or_a_small_card(monkeypatch, device, platform, sizes):
    monkeypatch.setattr(room.host, "free_memory", lambda: (4 if platform == "osx-arm64" else 64) * 2**30)
    monkeypatch.setattr(room.host, "host_platform", lambda: platform)
    monkeypatch.setattr(room.nvidia, "free_memory_mb", lambda: 6000)
    (cell,), entry = cells_of(runners="numpy", models="mlp"), made_up("a", [1])
    memory = {"peak_rss_mb": 900, "device_mb": None if device == "cpu" else 500}
    entry = entry.with_rounds([entry.rounds[0].model_copy(update=memory)])
    orders = [Order(Entrant(cell.model_copy(update={"device": device}), entry, Path()))] * 5
    assert list(map(len, in_heats(orders, free_room(device)))) == sizes


def test_a_live_process_that_dies_costs_only_its_own_row(tmp_path, small_data):
    running = Running(tmp_path, small_data, "dies-later", "two")
    (tmp_path / "dies-later.note").touch()
    dead, other = running.take(6)
    assert dead.status == "failed" and "exited with code 3" in dead.reason
    assert other.status == "ok" and len(other.rounds[1].visits) == 6
    assert running.log.so_far(running.entrants[0].entry).rounds[0].verified


def test_a_pacer_that_dies_is_started_again(tmp_path, small_data):
    killed = []

    def kill_the_pacer_once(event):
        if isinstance(event, Visited) and not killed:
            killed.extend(live("pacer/runner.py"))
            os.killpg(killed[0].pid, signal.SIGKILL)
            os.waitid(os.P_PID, killed[0].pid, os.WEXITED | os.WNOWAIT)

    entries = Running(tmp_path, small_data, "one", "two").take(3, kill_the_pacer_once)
    assert [(entry.status, len(entry.rounds[1].visits)) for entry in entries] == [("ok", 3)] * 2


def test_a_process_is_verified_again_after_its_last_visit(tmp_path, small_data):
    def tire_once_verified(event):
        if isinstance(event, Judged):
            (tmp_path / "tires.note").touch()

    (entry,) = Running(tmp_path, small_data, "tires").take(6, tire_once_verified)
    assert entry.status == "wrong" and STOPS in entry.reason and len(entry.rounds[1].visits) == 6


def test_a_request_whose_time_is_up_starts_no_further_process_and_still_verifies(tmp_path, small_data):
    one, two = Running(tmp_path, small_data, "one", "two").take(30, seconds=0.001)
    assert (len(one.rounds), len(two.rounds), len(one.rounds[1].visits), one.rounds[1].verified) == (2, 1, 1, True)


def test_no_process_starts_that_would_leave_no_time_for_visits(tmp_path, small_data, monkeypatch):
    running = Running(tmp_path, small_data, "one", "two")
    monkeypatch.setattr("samestep.measure.bench.visit_s", lambda _: 1000)
    one, two = running.take(4, seconds=3000)
    assert (len(one.rounds), len(two.rounds)) == (2, 1) and len(one.rounds[1].visits) >= 4


def test_a_busy_visit_is_repeated(tmp_path, small_data, monkeypatch):
    monkeypatch.setattr(Watch, "disturbance", lambda _: Disturbance(busy=0.5))
    (entry,) = Running(tmp_path, small_data, "one").take(2, busy_repeats=1)
    assert len(entry.rounds[1].visits) == 4


@pytest.mark.parametrize(
    ("runner", "epochs", "status", "cut"),
    [("honest", None, "ok", True), ("honest", 2, "ok", False), ("skips-steps", None, "wrong", True)],
)
def test_a_long_training_is_cut_and_still_checked_unless_epochs_is_given(
    tmp_path, small_data, log, monkeypatch, runner, epochs, status, cut
):
    monkeypatch.setattr(train, "LONG_TRAINING_S", 0.5)
    monkeypatch.setattr(train.Session, "train", taking(train.Session.train, step_s=0.001))
    chosen = {"runner_dirs": [plant(tmp_path / "planted", runner)], "runners": runner, "epochs": epochs}
    (cell,) = cells_of(models="mlp", data_dir=small_data, batch=8, **chosen)
    entry = measure(cell, log, in_full=True)
    assert (entry.status, entry.rounds[0].training.cut) == (status, (128, 1024) if cut else None)


def taking(train, step_s):
    """Has every step seem to take this long."""

    def timed(session, batches):
        train(session, batches)
        return step_s * len(batches)

    return timed
