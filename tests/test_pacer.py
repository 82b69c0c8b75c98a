import json
import os
import subprocess
import sys

from samestep import paths


def test_the_pacer_answers_each_request_once_and_all_its_processes_end_with_its_input():
    steps = (0, 1, 50, 0)
    # A process that stayed would hold the output open.
    done = subprocess.run(
        [sys.executable, str(paths.RUNNERS / "pacer" / "runner.py")],
        input="".join(json.dumps({"verb": "train", "steps": count}) + "\n" for count in steps),
        env=os.environ | {"OMP_NUM_THREADS": "2", "PYTHONUNBUFFERED": ""},
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert (done.returncode, done.stderr, done.stdout) == (0, "", "{}\n" * len(steps))
