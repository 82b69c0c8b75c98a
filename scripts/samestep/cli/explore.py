"""`samestep check --explore`: prints what the drawn networks showed."""

import shlex

import yaml

from samestep import paths
from samestep.errors import CellError
from samestep.explore.search import NAME, Explorer, Finding, selector, written_network
from samestep.hardware.host import slug
from samestep.hardware.lock import hold_machine
from samestep.plan.cells import Cell
from samestep.plan.problems import problems
from samestep.plan.selection import Machine, select_cells
from samestep.plan.settings import Settings
from samestep.render.text import plural
from samestep.store.privacy import scrub

# The cell that stands for each runner and device. Any runner that has one of the two tasks can do one of these.
_PLAIN = {
    f"plain-{task}": {"layers": [{"dense": "classes"}], "learning_rate": 0.01, "task": task, "batch": 1}
    for task in ("train", "infer")
}
_PLACES = {"data_dir", "text", "runner_dirs", "sources", "existing"}
_ERROR_LINES = 12  # from each end of a framework's own error


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: object) -> bool:
        return True


def _as_comment(printed: str, cell: Cell) -> str:
    """Gives a framework's own error, unless it is so short that the reason has it all."""
    lines = [scrub(line, cell.program)[:200] for line in printed.splitlines() if line.strip()]
    if len(lines) > 2 * _ERROR_LINES:
        lines[_ERROR_LINES:-_ERROR_LINES] = ["..."]
    return "".join(f"#   {line}\n" for line in lines) if len(lines) > 1 else ""


def _as_config(finding: Finding, cell: Cell, settings: Settings, any_device: bool) -> str:
    """A settings file that reproduces a finding, with its outcome as a comment."""
    config = {"models": NAME, "device": cell.device, "epochs": 0, "threads": cell.threads}
    config |= cell.problem.model_dump(include={"seed", "shuffle", "precision"})
    config |= {"batch": cell.problem.batch} if settings.batch else {}
    config |= settings.model_dump(mode="json", include=_PLACES, exclude_defaults=True)
    config |= {"networks": {NAME: finding.network}}
    words = [
        "samestep",
        "check",
        selector(cell, settings),
        "--configfile",
        f"{NAME}.yaml",
        *["--any-device"] * any_device,
    ]
    return (
        f"# {finding.outcome.status}, in {plural(len(finding.drawn), 'network')}: {finding.outcome.reason}\n"
        f"{_as_comment(finding.printed, cell)}"
        f"# Save this as {NAME}.yaml, and run: {shlex.join(words)}\n"
        + yaml.dump(config, Dumper=_Dumper, sort_keys=False, default_flow_style=None, width=110)
    )


def explore(settings: Settings, machine: Machine, count: int, any_device: bool, start: str | None = None) -> bool:
    """Explores each selected runner and device, first with the models that `start` names.

    Returns whether one passed some network, and none failed any.
    """
    first = [problem for _, problem in problems(settings.replace(models=start), ["cpu"])] if start else []
    cells: dict[object, Cell] = {}
    for cell in select_cells(settings.replace(models=list(_PLAIN), networks=_PLAIN), machine):
        key = (cell.name, cell.device, cell.detail)
        cells[key] = cells[key] if key in cells and cells[key].program else cell
    good, passed = True, False
    for cell in cells.values():
        label = cell.label.replace(f" {cell.problem.network.label} ", " ")
        (log := paths.LOGS / f"explore-{slug(label)}.log").unlink(missing_ok=True)
        own = settings.replace(threads=cell.threads, precision=cell.problem.precision)
        own = own.replace(batch=cell.problem.batch) if settings.batch else own
        explorer = Explorer(cell, own, machine, log, any_device)
        try:
            if cell.outcome:
                raise CellError(cell.outcome.status, cell.outcome.reason)
            with hold_machine(f"exploring {label}", alone=False), explorer:
                for problem in first:
                    explorer.examine(written_network(problem), problem.network.label)
                explorer.explore(count)
        except CellError as error:
            print(f"{label}: {error.status}: {error.reason}", flush=True)
        finally:  # also after Ctrl-C
            if counts := ", ".join(f"{number} {status}" for status, number in explorer.counts.most_common()):
                print(f"{label}: of {plural(explorer.counts.total(), 'network')}, {counts}", flush=True)
            for finding in explorer.findings:
                print(f"\n{_as_config(finding, cell, settings, any_device)}", flush=True)
            if explorer.unfinished:
                config = _as_config(explorer.unfinished, cell, settings, any_device)
                print(f"\n# Shrinking was cut short, so a smaller network may fail too.\n{config}", flush=True)
        good, passed = good and not explorer.findings, passed or bool(explorer.counts["ok"])
    return good and passed
