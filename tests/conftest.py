import os
import signal
from pathlib import Path

import numpy as np
import pytest

from samestep.data.datasets import identify
from samestep.driver import launch
from samestep.prepare.data import ensure_data
from support import Project, write_idx

# Tests change folder, and these may be relative.
for name in ("SAMESTEP_DATA", "SAMESTEP_TEXT", "SAMESTEP_CACHE"):
    if os.environ.get(name):
        os.environ[name] = str(Path(os.environ[name]).resolve())

# Tests press Ctrl-C. In a background job it is ignored, and their commands would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    """No test asserts a time, so tests need not wait for one another's timed jobs."""
    monkeypatch.setenv("SAMESTEP_MACHINE_LOCK", str(tmp_path / "machine.lock"))
    monkeypatch.chdir(tmp_path)


@pytest.fixture(autouse=True)
def own_cpu(monkeypatch):
    """A one-thread runner is pinned to the first CPU, so give each of pytest's workers another first one."""
    cpus = launch.allowed_cpus()
    at = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0")[2:]) % len(cpus)
    monkeypatch.setattr(launch, "allowed_cpus", lambda: cpus[at:] + cpus[:at])


@pytest.fixture(scope="session")
def mnist(tmp_path_factory):
    folder = os.environ.get("SAMESTEP_DATA")
    return ensure_data(identify(Path(folder) if folder else None), tmp_path_factory.mktemp("data") / "log")


@pytest.fixture(scope="session")
def small_arrays(mnist):
    parts = ((split.images[:count, 0], split.labels[:count]) for split, count in zip(mnist, (4096, 1000), strict=True))
    return [
        array
        for images, labels in parts
        for array in ((images * 255).round().astype(np.uint8), labels.astype(np.uint8))
    ]


@pytest.fixture(scope="session")
def small_data(small_arrays, tmp_path_factory):
    return write_idx(tmp_path_factory.mktemp("small"), small_arrays)


@pytest.fixture
def project(tmp_path, small_data):
    (folder := tmp_path / "a földer with spaces").mkdir()
    return Project(folder, small_data)


@pytest.fixture
def log(tmp_path):
    return tmp_path / "runner.log"


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """These fixtures build the environments of Julia and Core ML."""
    for item in items:
        if {"julia", "made"} & set(item.fixturenames):
            item.add_marker("slow")
