"""The Slurm profile. The real cluster needs root, Debian's slurmctld, slurmd and munge, and `samestep[slurm]`."""

import importlib.util
import itertools
import os
import shutil
import subprocess

import pytest

from samestep import paths
from samestep.driver.homes import own_home
from samestep.errors import UserError
from samestep.plan.selection import cluster_machine
from samestep.plan.settings import load_settings
from support import FIXTURES

POSSIBLE = (
    shutil.which("slurmctld") and os.geteuid() == 0 and importlib.util.find_spec("snakemake_executor_plugin_slurm")
)


def test_a_cluster_needs_its_host_named():
    with pytest.raises(UserError, match="name the host"):
        cluster_machine(load_settings({"threads": 2}))


def test_two_jobs_of_one_cell_never_share_a_home(tmp_path, monkeypatch):
    monkeypatch.setenv("SAMESTEP_CACHE", str(tmp_path))
    with own_home("cell", empty=False) as later:
        later.mkdir()
        with own_home("cell", empty=True) as first:
            assert first != later and later.exists()
    with own_home("cell", empty=True) as again:
        assert again == later and not again.exists()


@pytest.mark.slow
@pytest.mark.skipif(not POSSIBLE, reason="needs root, slurmctld and the Slurm executor plug-in")
def test_a_quick_matrix_through_real_slurm(project):
    project.settings |= {"preset": "quick", "host": "test-cluster", "epochs": 1, "rounds": 2}
    project.matrix(target="prepare")  # the cluster has no network
    namespaces = ["unshare", "--mount", "--net", "--uts", "--pid", "--fork", "--kill-child", "--mount-proc"]
    command = project.command("run", "--profile", str(paths.WORKFLOW / "profiles" / "slurm"))
    subprocess.run(
        [*namespaces, "sh", FIXTURES / "with-slurm.sh", *command], cwd=project.folder, check=True, timeout=900
    )
    rows = project.rows()
    assert len(rows) >= 3 and {(x["status"], x["host"], x["rounds"]) for x in rows} == {("ok", "test-cluster", "2")}
    lines = (project.folder / "slurm-jobs.txt").read_text().splitlines()
    jobs = [dict(word.split("=", 1) for word in line.split() if "=" in word) for line in lines]
    assert [(job["JobState"], job["ProcCnt"]) for job in jobs] == [("COMPLETED", "2")] * (len(rows) + 1)
    assert all(one["EndTime"] <= other["StartTime"] for one, other in itertools.pairwise(jobs))
