"""Writes a failing case as a folder that shows the fault without samestep, to attach to a bug report."""

import json
import shutil
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from samestep import paths
from samestep.credentials import without_secrets
from samestep.driver.session import setup_request
from samestep.errors import UserError
from samestep.explore.search import Case, Finding
from samestep.files import source_files
from samestep.hardware import host
from samestep.plan.cells import Program
from samestep.plan.manifests import MANIFEST
from samestep.prepare.data import write_split
from samestep.reference import inputs
from samestep.reference.parity import LIMIT
from samestep.reference.scores import Trial
from samestep.store.privacy import WITHHELD, recorded_variables, scrub

_MOST_SOURCE_BYTES = 20 * 2**20


def _copy_sources(folder: Path, copy: Path) -> None:
    """Copies a runner's code. Its manifest and environments stay behind, since they may hold what is private."""
    files = [path for path in source_files(folder, skip=("envs", "results", "reports")) if path.name != MANIFEST]
    if sum(path.stat().st_size for path in files) > _MOST_SOURCE_BYTES:
        raise UserError(f"{folder} is too large to attach to a report; keep the runner in a folder of its own")
    for path in files:
        (target := copy / path.relative_to(folder)).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, target)


def _copy_program(program: Program, out: Path) -> dict[str, Any]:
    """Copies the runner with its kit, and gives how to build and start it there."""
    setup, kit = program.setup, f"kits/{program.setup.kit}"
    _copy_sources(program.folder, out / "runner")
    _copy_sources(paths.KITS / setup.kit, out / kit)

    def moved(word: str) -> str:
        """A runner that builds on one of samestep's own names that one's folder."""
        if Path(word).parent == paths.RUNNERS:
            _copy_sources(Path(word), out / "borrowed" / Path(word).name)
            return f"{{here}}/borrowed/{Path(word).name}"
        return word.replace("{kit}", f"{{here}}/{kit}")

    def shown(variables: dict[str, str]) -> dict[str, str]:
        return {name: moved(value) for name, value in without_secrets(variables).items()}

    build: dict[str, Any] | None = None
    if setup.build:
        build = {"cargo": setup.build.cargo and setup.build.cargo.model_dump()}
        build |= {"command": list(map(moved, setup.build.command)), "variables": shown(setup.build.variables)}
    callers = {name: x for name, x in recorded_variables(program.variables, program).items() if WITHHELD not in x}
    variables = shown({"PYTHONPATH": "{kit}", "PYTHONDONTWRITEBYTECODE": "1"} | setup.variables) | callers
    return {"command": list(map(moved, setup.command)), "variables": variables, "build": build}


def _failing_trial(case: Case) -> tuple[Trial, list[int]]:
    """Gives the trial that is furthest off but one, with its cuts into requests. After a crash, any will do."""
    if not case.attempts:
        return case.task.trial(0), [1]
    failed = [attempt for attempt in case.attempts if attempt.score.value > LIMIT]
    if not failed:
        raise UserError("its error is no larger than rounding may be, so that no single case could show it")
    attempt = sorted(failed, key=lambda x: x.score.value)[-2:][0]
    return attempt.trial, attempt.cuts


def _write_case(case: Case, out: Path) -> None:
    assert case.cell.program
    trial, cuts = _failing_trial(case)
    trial = replace(trial, batches=trial.own_batches.astype("<i4"))
    lengths, unit = trial.yardsticks(case.task.calibration().least_unit)
    np.savez_compressed(
        out / "case.npz",
        images=trial.samples.images.astype("<f4"),
        labels=trial.samples.labels.astype("<i4"),
        batches=trial.batches,
        weights=inputs.pack(trial.weights),
        due=np.concatenate(trial.change, axis=None),
        counted=np.concatenate(trial.counted or [np.ones(x.shape, bool) for x in trial.change], axis=None),
    )
    with tempfile.TemporaryDirectory() as scratch:
        request = setup_request(case.cell, write_split(Path(scratch), *trial.samples))
    tensors = zip(trial.names, trial.change, lengths, strict=True)
    described = {
        "framework": scrub(case.cell.about.framework),
        **_copy_program(case.cell.program, out),
        "setup": request.model_dump(mode="json", exclude={"verb", "images", "labels"}),
        "cuts": cuts,
        "tensors": [{"name": name, "size": x.size, "allowed": LIMIT * unit * length} for name, x, length in tensors],
    }
    (out / "case.json").write_text(json.dumps(described, indent=1), "utf-8")


def _readme(case: Case, finding: Finding) -> str:
    cell, program = case.cell, case.cell.program
    assert program
    framework = scrub(f"{cell.about.framework} {case.version}".strip(), program)
    facts = [f"{framework}, on {cell.device}", *(f"{name}: {value}" for name, value in case.details.items())]
    facts.append(f"{host.host_platform()}, {cell.problem.precision}")
    if program.source:
        facts.append(f"built from {program.source.label}, which is not in this folder")
    is_crate = program.setup.build and program.setup.build.cargo
    needs = "Rust (Cargo fetches the framework)" if is_crate else framework
    what = "the change in each tensor over three steps of training" if cell.problem.network.trains else "the logits"
    network = yaml.safe_dump(json.loads(json.dumps(finding.network)), sort_keys=False, default_flow_style=None)
    listed = "\n".join(f"- {scrub(fact, program)}" for fact in facts)
    return f"""# A small network that {framework} gets wrong

{scrub(finding.outcome.reason, program)}

```yaml
{network}```

It was found with:

{listed}

With Python, NumPy and {needs} installed, run:

```sh
python reproduce.py
```

That compares {what} with a float64 reference's. It prints what was due and what came, and exits 1
for as long as they differ by more than rounding. `runner/` holds the code that uses the framework, and `case.npz`
the weights, the few samples and the reference's answer.
"""


def write_repro(case: Case, finding: Finding, out: Path) -> None:
    """Writes the whole folder or nothing. `out` must be empty if it exists."""
    if case.cell.problem.network.prompt:
        raise UserError("a fault in generating has no such case; `samestep check --from` prints its network")
    out.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=f".{out.name}.", dir=out.parent) as scratch:
        (staged := Path(scratch, "repro")).mkdir()
        _write_case(case, staged)
        shutil.copy(Path(__file__).with_name("reproduce.py"), staged)
        (staged / "README.md").write_text(_readme(case, finding), "utf-8")
        staged.replace(out)
