"""Tries a runner on drawn networks, and gathers what it gets wrong."""

import contextlib
import sys
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

from samestep.driver.session import Session, open_session
from samestep.errors import CellError, Status, UserError
from samestep.explore.drawing import draw_network, draw_usual_network
from samestep.explore.shrinking import kinds_in, shrink, traits, without
from samestep.measure.checks import check_parity
from samestep.network.rewriting import Written, written_layers
from samestep.plan.cells import Cell, Outcome, Problem
from samestep.plan.overrides import split_overrides
from samestep.plan.selection import Machine, select_cells
from samestep.plan.settings import Settings
from samestep.plan.sides import parse_version
from samestep.reference.parity import under_sgd
from samestep.reference.scores import Attempt
from samestep.tasks import make_task
from samestep.tasks.task import Task

NAME = "found"
_BROKEN: tuple[Status, ...] = ("wrong", "failed", "timeout")
_FRAME = {"dense", "conv", "embedding", "repeat"}  # what a smallest network keeps in order to have any weights
_REUSES = 25


@dataclass
class Finding:
    network: Written
    outcome: Outcome
    drawn: list[str] = field(default_factory=list)  # the networks that showed it
    printed: str = ""  # the framework's or its compiler's own error

    @property
    def culprits(self) -> set[str]:
        return kinds_in(self.network["layers"]) - _FRAME

    @property
    def kind(self) -> tuple[object, ...]:
        """What two findings share if they are one fault."""
        return self.outcome.status, self.network["task"], self.network["optimizer"], traits(self.network["layers"])


class Case(NamedTuple):
    """One network in a fresh process, with as much as that got to say."""

    cell: Cell
    task: Task
    version: str = ""
    details: Mapping[str, str] = {}
    attempts: Sequence[Attempt] = ()


def written_network(problem: Problem) -> Written:
    """Gives a problem's network as a settings file has it."""
    network = problem.network
    optimizer = "sgd" if network.optimizer.name == "sgd" else network.optimizer.model_dump(mode="json")
    written: Written = {"context": network.context} if network.context else {}
    if network.prompt:
        written = {"prompt": network.prompt, "tokens": network.context - network.prompt}
    if not (dataset := problem.dataset).scored:
        written |= {"vocabulary": dataset.vocabulary} if dataset.is_text else {"input": list(dataset.shape)}
    written |= {"task": network.task, "optimizer": optimizer, "learning_rate": network.learning_rate}
    return written | {"batch": problem.batch, "layers": written_layers(network.layers)}


def selector(cell: Cell, settings: Settings) -> str:
    """Gives the name that selects this cell's runner alone, with its version and overrides."""
    for pattern, _, version in (split_overrides(text)[0].partition("@") for text in settings.runners or ()):
        if cell.at and version and fnmatchcase(cell.runner, pattern) and parse_version(version).at == cell.at:
            return f"{cell.runner}@{version}{cell.overrides}"
    return cell.runner + cell.overrides


class Explorer(contextlib.ExitStack):
    """Explores the runner of one cell, on that cell's device."""

    def __init__(self, cell: Cell, settings: Settings, machine: Machine, log: Path, any_device: bool = False) -> None:
        super().__init__()
        self._settings = settings.replace(runners=[selector(cell, settings)], epochs=0)
        self._cell, self._log, self._any_device = cell, log, any_device
        self._machine = machine.model_copy(update={"devices": (cell.device,)})
        self._session: Session | None = None
        self._reuses, self._outcomes = 0, dict[str, Outcome]()
        self.counts, self.findings = Counter[str](), list[Finding]()
        self.unfinished: Finding | None = None  # the smallest failure so far, while a network is being shrunk
        self.case: Case | None = None  # the last that was given a fresh process
        self._printed = ""  # by the last that broke down

    def _problems(self, network: Written) -> Iterator[tuple[Cell, Task]]:
        (cell,) = select_cells(self._settings.replace(models=NAME, networks={NAME: network}), self._machine)
        if cell.outcome:
            raise CellError(cell.outcome.status, cell.outcome.reason)
        for problem in filter(None, (cell.problem, under_sgd(cell.problem))):
            task = make_task(problem, self._log)
            try:
                task.calibration()
            except CellError as error:  # it diverges in the reference, which says nothing of the runner
                raise CellError("unsupported", error.reason) from None
            yield cell.model_copy(update={"problem": problem}), task

    def _passes_in_the_last_process(self, cell: Cell, task: Task) -> bool:
        """Saves starting a process. Anything but a pass proves nothing, since the earlier networks may be to blame."""
        assert cell.program
        self._reuses += 1
        with contextlib.suppress(CellError):
            if self._session and cell.program.setup.protocol > 1 and self._reuses <= _REUSES:
                return not check_parity(self._session.again(cell, task), task, explain=False).fault
        return False

    def _fault(self, cell: Cell, task: Task, explain: bool) -> str:
        if not explain and self._passes_in_the_last_process(cell, task):
            return ""
        self.close()
        self._session, self._reuses, self.case = None, 0, Case(cell, task)
        opening = open_session(cell, task, self._log, self._settings.timeout, any_device=self._any_device)
        session = self.enter_context(opening)
        self.case = Case(cell, task, session.version, session.details)
        checked = check_parity(session, task, explain)
        self._session, self.case = session, self.case._replace(attempts=checked.attempts)
        return checked.fault

    def outcome(self, network: Written, explain: bool = False) -> Outcome:
        if explain or repr(network) not in self._outcomes:
            try:
                faults = (self._fault(cell, task, explain) for cell, task in self._problems(network))
                fault = next((lead + x for lead, x in zip(("", "under SGD, "), faults, strict=False) if x), "")
                found = Outcome(status="wrong" if fault else "ok", reason=fault)
            except CellError as error:
                found, self._printed = Outcome(status=error.status, reason=error.reason), error.printed
            except UserError as error:  # a shrunken network's shapes may no longer fit
                found = Outcome(status="unsupported", reason=str(error))
            self._outcomes[repr(network)] = found
        return self._outcomes[repr(network)]

    def _still_fails(self, network: Written) -> bool:
        assert self.unfinished
        if fails := (outcome := self.outcome(network)).status == self.unfinished.outcome.status:
            self.unfinished = replace(self.unfinished, network=network, outcome=outcome)
        return fails

    def _finding_for(self, network: Written, status: Status) -> Finding:
        """An earlier finding, if the network passes without that one's layers; or else a new one."""
        for earlier in self.findings:
            rest = network | {"layers": without(network["layers"], earlier.culprits)}
            if earlier.outcome.status == status and self.outcome(rest).status == "ok":
                return earlier
        smallest = shrink(network, self._still_fails)
        self._printed = ""
        found = Finding(smallest, self.outcome(smallest, explain=True), printed=self._printed)
        if twin := next((x for x in self.findings if x.kind == found.kind), None):
            return twin
        self.findings.append(found)
        return found

    def examine(self, network: Written, name: str) -> Outcome:
        """Tries a network, and shrinks it if it fails."""
        outcome = self.outcome(network)
        if outcome.status == "unavailable":
            raise CellError(outcome.status, outcome.reason)
        self.counts[outcome.status] += 1
        if outcome.status in _BROKEN:
            print(f"{name}: {outcome.status}; shrinking it", file=sys.stderr, flush=True)
            self.unfinished = Finding(network, outcome, [name])
            self._finding_for(network, outcome.status).drawn.append(name)
            self.unfinished = None
        return outcome

    def explore(self, count: int) -> None:
        """Examines so many drawn networks."""
        cell, with_text = self._cell, self._settings.text_file is not None
        assert cell.program
        for number in range(count):
            drawing = (self._settings.seed, number, cell.problem.dataset.shape, cell.program.setup)
            if self.outcome(network := draw_network(*drawing, with_text)).status == "unsupported":
                network = draw_usual_network(*drawing)
            self.examine(network, f"Network {number + 1} of {count}")
