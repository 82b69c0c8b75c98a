"""Each script in docs/findings still shows its bug in the locked release, and prints what its page says.

If one fails after a lock was renewed, the framework has mended the bug. Remove the finding and its workaround.
"""

import os
import re
import shutil
import subprocess

import pytest

from samestep import paths
from samestep.driver.launch import conditions
from samestep.plan.manifests import find_runners
from samestep.prepare.builds import install
from support import cells_of

SCRIPTS = sorted(path for path in paths.FINDINGS.iterdir() if path.suffix in (".py", ".rs"))
# Whose environment a script needs, by the first word of its name.
RUNNERS = {"keras": "keras-tensorflow", "litert": "tensorflow", "ortmodule": "ort-module"}


def framework_of(script):
    return script.stem.partition("-")[0]


def as_one_program(scripts):
    """One build serves all scripts of a framework. Its argument chooses among them."""
    modules = [f"mod m{at} {{ {x.read_text()} pub fn run() {{ let _ = main(); }} }}" for at, x in enumerate(scripts)]
    arms = [f'"{script.stem}" => m{at}::run(),' for at, script in enumerate(scripts)]
    choice = f"match std::env::args().nth(1).unwrap().as_str() {{ {''.join(arms)} _ => () }}"
    return "\n".join([*modules, f"fn main() {{ {choice} }}"])


def program_for(script, folder):
    name = RUNNERS.get(framework_of(script), framework_of(script))
    if script.suffix == ".py":
        (cell,) = cells_of(runners=name, models="mlp")
        return cell.program or pytest.skip(cell.outcome.reason)
    crate = shutil.copytree(paths.RUNNERS / name, folder / name, ignore=shutil.ignore_patterns("*.rs"))
    (crate / "src" / "main.rs").write_text(as_one_program([x for x in SCRIPTS if framework_of(x) == name]))
    manifest = crate / "runner.yaml"
    manifest.write_text(manifest.read_text().partition("\nvariants:")[0] + "\nvariants: [findings]\n")
    return cells_of(runner_dirs=[crate], runners="findings", models="mlp")[0].program


@pytest.mark.slow
@pytest.mark.parametrize("script", SCRIPTS, ids=lambda script: script.stem)
def test_a_finding_still_shows(script, tmp_path, log):
    program = program_for(script, tmp_path)
    installed = install(program, log)
    command = ["{python}", str(script)] if script.suffix == ".py" else [program.setup.command[0], script.stem]
    variables = {name: installed.expand(value) for name, value in conditions(program, "cpu", 1).items()}
    env = os.environ | variables | {"PATH": installed.search_path}
    done = subprocess.run(list(map(installed.expand, command)), env=env, capture_output=True, text=True)
    (printed,) = re.findall(r"```text\n(.*?)```", script.with_suffix(".md").read_text(), re.DOTALL)
    assert done.returncode and printed in done.stdout, done.stdout + done.stderr[-2000:]


def test_every_finding_is_short_and_is_listed():
    index = (paths.FINDINGS / "README.md").read_text()
    for script in SCRIPTS:
        assert len(script.read_text().splitlines()) <= 25 and "samestep" not in script.read_text()
        assert f"({script.name})" in index and f"({script.stem}.md)" in index
    named = {name for runner in find_runners().values() for name in runner.about.findings.values()}
    assert named and named <= {script.stem for script in SCRIPTS}
