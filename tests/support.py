"""What tests share: a folder to run in, planted runners, and made-up records."""

import contextlib
import csv
import functools
import gzip
import http.server
import json
import re
import shutil
import struct
import subprocess
import sys
import threading
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

import psutil
import pytest

from samestep import paths
from samestep.analyse.comparison import Comparison, SideResult
from samestep.analyse.profiles import Change, Time
from samestep.data.files import IDX_NAMES
from samestep.errors import CellError
from samestep.hardware.devices import Hardware
from samestep.measure.bench import Bench
from samestep.measure.process import Process
from samestep.measure.requests import Entrant, Order, Rules
from samestep.plan.cells import METHOD
from samestep.plan.selection import find_machine, select_cells
from samestep.plan.settings import load_settings
from samestep.questions.fixed import FixedRounds
from samestep.questions.loop import answer
from samestep.store.entries import Conditions, Entry, make_entry
from samestep.store.log import Log, as_text, events_of, records_lock
from samestep.store.records import read_record
from samestep.store.rounds import Parity, Round, Training, Visit
from samestep.workflow.comparison import keep

FIXTURES = Path(__file__).parent / "fixtures"


def idx_bytes(array):
    return struct.pack(f">4B{array.ndim}I", 0, 0, 8, array.ndim, *array.shape) + array.tobytes()


def write_idx(folder, arrays, name=lambda usual: usual):
    folder.mkdir(parents=True, exist_ok=True)
    for usual, array in zip(IDX_NAMES, arrays, strict=True):
        path = folder / name(usual)
        path.write_bytes(gzip.compress(idx_bytes(array), 1) if path.suffix == ".gz" else idx_bytes(array))
    return folder


def plant(folder, *faults, **more):
    """A runner folder with one variant for each fault, named after it. Any other name is an honest runner."""
    shutil.copytree(FIXTURES / "planted", folder, dirs_exist_ok=True)
    manifest = {
        "environment": "numpy",
        "command": ["{python}", "{dir}/runner.py", str(paths.RUNNERS / "numpy")],
        "variants": {x: {"options": {"fault": x, "note": str(folder.parent / f"{x}.note")}} for x in faults},
    }
    (folder / "runner.yaml").write_text(json.dumps(manifest | more, ensure_ascii=False))
    return folder


def cells_of(**overrides):
    settings = load_settings({"threads": 1, "warm_up": 0} | overrides)
    return select_cells(settings, find_machine(settings))


def measure(cell, log, rounds=1, visits=1, **rules):
    """Puts a cell through the bench, and gives its entry: its trouble if it had any, and else its measurement."""
    entrant, events = Entrant(cell, make_entry(cell, "test", None, "test"), log), Log()
    rules = Rules(**{"job": "a test", "timeout": 900, "timed": False} | rules)
    answer(FixedRounds([entrant], rounds, visits=visits), Bench(rules), events)
    return events.trouble(entrant.entry) or events.so_far(entrant.entry)


def check(cell, log, full=False, timed=False):
    """What a process's checks showed, and the fault if they show one. Trouble, and verifying a timed slice, raise."""
    order = Order(Entrant(cell, make_entry(cell, "test", None, "test"), log), visits=1)
    with Process(order, Rules("a test", 900, timed=False, in_full=full), "test") as process:
        try:
            process.check()
        except CellError as error:
            if error.status != "wrong":
                raise
            found = process.round
            return found.model_copy(update={"parity": found.under_sgd or found.parity}), error.reason
        if timed:
            process.visit(None)
            process.finish()
    return process.round, ""


def wait_until(condition):
    for _ in range(2400):
        if condition():
            return
        time.sleep(0.05)
    pytest.fail("it never happened")


def all_gone(note):
    def alive(pid):
        with contextlib.suppress(psutil.NoSuchProcess):
            return psutil.Process(int(pid)).status() != psutil.STATUS_ZOMBIE

    return not any(map(alive, note.read_text().split()))


@contextlib.contextmanager
def serving(folder, handler=http.server.SimpleHTTPRequestHandler):
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(handler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def has_user_namespaces():
    return bool(shutil.which("unshare")) and not subprocess.run(["unshare", "-Urm", "true"]).returncode


class Project:
    """A folder in which the real commands run."""

    def __init__(self, folder, data):
        self.folder = folder
        self.program = [sys.executable, "-m", "samestep"]
        self.settings = {"data_dir": data, "models": "mlp", "rounds": 1, "threads": 1, "epochs": 0}
        self.settings |= {"busy_repeats": 0, "warm_up": 0}

    def command(self, *words, **settings):
        config = [f"{key}={value}" for key, value in (self.settings | settings).items()]
        if words[0] == "redo":  # it remembers the last run's
            config = [f"{key}={value}" for key, value in settings.items()]
        return [
            *self.program,
            *words,
            *(["--config", *config] if config and words[0] not in ("report", "clean") else []),
        ]

    def samestep(self, *words, **settings):
        return subprocess.run(self.command(*words, **settings), cwd=self.folder, capture_output=True, text=True)

    def matrix(self, code=0, target="results/matrix.csv", **settings):
        done = self.samestep("run", "--cores", "4", target, **settings)
        assert bool(done.returncode) == bool(code), done.stderr
        return done

    def rows(self, name="results/matrix.csv"):
        with (self.folder / name).open(newline="") as file:
            return list(csv.DictReader(file))

    def by_runner(self):
        return {row["runner"]: row for row in self.rows()}

    def rounds(self):
        return recorded_rounds(self.folder)

    def record_text(self):
        return "".join(path.read_text() for path in sorted(self.folder.glob("results/records/*.jsonl")))


def recorded_rounds(folder):
    """Every round that counts in the folder's own records, by its runner, its measurement and its heat."""
    if not (folder / paths.RECORDS).exists():
        return {}
    with contextlib.chdir(folder), records_lock():
        entries = [entry for path in paths.RECORDS.rglob("*.jsonl") for entry in read_record(path).cells]
    return {(entry.runner, entry.measurement, x.heat): x for entry in entries for x in entry.rounds}


def with_visits(entry, **changes):
    """The entry, with these changes to every visit."""
    rounds = [
        round_.model_copy(update={"visits": tuple(visit.model_copy(update=changes) for visit in round_.visits)})
        for round_ in entry.rounds
    ]
    return entry.model_copy(update={"rounds": tuple(rounds)})


def with_rounds(entry, **changes):
    """The entry, with these changes to every round."""
    return entry.model_copy(update={"rounds": tuple(round_.model_copy(update=changes) for round_ in entry.rounds)})


def keep_comparison(a, b, ratio, moved_us=None, model="cnn"):
    """Leaves an answer as `samestep compare` does."""
    sides = [SideResult(name=name, version="1", source="", parity=1, imgs_per_s=100) for name in (a, b)]
    answer = Comparison(
        **{"verdict": "faster" if ratio > 1 else "slower", "ratio": ratio, "ratio_low": ratio - 0.05},
        **{"ratio_high": ratio + 0.05, "margin": 0.03, "heats": 4, "busy_heats": 0, "seconds": 9, "model": model},
        **{"device": "cpu", "processor": "Some cpu", "unit": "img/s", "a": sides[0], "b": sides[1], "inherited": {}},
        operations=[Change.of(name, 1e-3, Time(us / 1e6, 1e-12, 3)) for name, us in (moved_us or {}).items()],
    )
    keep([answer], paths.COMPARISONS / f"{len(list(paths.COMPARISONS.glob('*'))):03}.json")


def made_up(runner, speeds, *, day=0, device="cpu", status="ok", entry=None, **conditions):
    """An entry whose rounds ran at these images per second."""
    date = datetime(2030, 1, 1, tzinfo=UTC) + timedelta(days=day)
    usual = {"host": "alpha", "processor": f"Some {device}", "dataset": "mnist", "model": "mlp", "network": "n"}
    usual |= {"hidden": 128, "batch": 128, "precision": "fp32", "threads": 2, "shuffle": True}
    conditions = Conditions(**usual | conditions)
    pacer_slices = ((10, 0.05),) * 3 if device == "cpu" else ()
    rounds = [
        Round(
            number=number,
            date=date,
            status=status,
            version="1.0",
            parity=Parity(score=1, trials=(1, 1, 1), tensor="dense1.weight", limit=16),
            startup_s=1,
            check_s=0.5,
            training=Training(accuracy=0.95, seconds=2, curve=((9, 1, 0.9), (90, 2, 0.95)), target=0.94),
            verified=True,
            visits=(Visit(date=date, slices=((100, 100 * conditions.batch / speed),) * 2, pacer_slices=pacer_slices),),
        )
        for number, speed in enumerate(speeds)
    ]
    hardware = Hardware(
        processor=conditions.processor, cpu="Some cpu", cpu_key="k", cpus=2, memory_gb=8, system="linux-64"
    )
    fields = {"runner": runner, "framework": runner.title(), "summary": "", "reference_line": False, "contrast": None}
    fields |= {"device": device, "conditions": conditions, "task": "train", "epochs": 2, "seed": 0, "study": ""}
    fields |= {"flop": 3196 * (conditions.hidden or 1), "hardware": hardware, "key": "k", "revision": "r", "source": ""}
    fields |= {"pacer": "p" if device == "cpu" else "", "locked": True, "date": date, "status": status, "reason": ""}
    fields |= {"method": METHOD, "own_network": conditions.model not in ("mlp", "cnn", "infer", "resnet", "gpt")}
    return Entry(**fields | {"rounds": tuple(rounds)} | (entry or {}))


def around(speed, spread=0.01):
    return [speed * (1 + spread * step) for step in (-1, 0, 1, 0)]


def all_pages(folder=Path()):
    """The text of the report and of the pages that it links."""
    return "".join((folder / path).read_text() for path in (paths.REPORT, *paths.LINKED_PAGES.values()))


def tables_in(text):
    """Each table of a Markdown text, as lines that map its headings to their cells."""
    blocks = (block.splitlines() for block in re.findall(r"(?:^\|.*\n)+", text, re.MULTILINE))
    tables = ([[cell.strip() for cell in re.split(r"(?<!\\)\|", line)[1:-1]] for line in block] for block in blocks)
    return [[dict(zip(names, line, strict=True)) for line in lines] for names, _, *lines in tables]


def write_record(path, *entries):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(as_text((event for entry in entries for event in events_of(entry)), opening=True))
