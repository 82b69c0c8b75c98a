"""An entry: one measurement of one cell, or one failure to measure it, with all that is needed to read it."""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Annotated, Self

from pydantic import AwareDatetime, Field, PositiveInt, model_validator

from samestep.errors import Status
from samestep.files import digest
from samestep.hardware.devices import Hardware
from samestep.plan.cells import Cell, Outcome
from samestep.schema import Name
from samestep.sources.source import Revision
from samestep.store.privacy import scrub
from samestep.store.rounds import Round, Stored
from samestep.terms import Device, Precision, Task

TROUBLE: tuple[Status, ...] = ("failed", "timeout", "unavailable")  # says nothing of the runner, and may pass


class Conditions(Stored):
    """What rows must share in order to compete."""

    host: str
    processor: str
    dataset: str
    model: Name
    network: str  # digest of the layers and the learning rate
    hidden: PositiveInt | None
    batch: PositiveInt
    precision: Precision
    threads: PositiveInt
    shuffle: bool


class Entry(Stored):
    """What became of one cell under one key."""

    runner: Name
    framework: str
    summary: str
    reference_line: bool
    contrast: tuple[Name, str] | None  # the variant that differs in one respect, and that respect
    device: Device
    conditions: Conditions
    task: Task
    flop: Annotated[int, Field(ge=0)]  # per sample
    epochs: int
    seed: int
    study: str
    hardware: Hardware | None
    key: str
    revision: str
    pacer: str
    source: str
    locked: bool
    date: AwareDatetime
    status: Status
    reason: str
    rounds: tuple[Round, ...]
    # Format 1 has none of the following.
    at: str = ""  # the version that follows the @ in the row's name
    version_of: Revision | None = None
    context: int = 0  # tokens in a sample of text
    steps: int | None = None  # of the full training, where the network has its own number
    recorded: AwareDatetime | None = None  # when a run last made this its cell's result
    superseded: tuple[Round, ...] = ()  # rounds of this key that others replaced, or that replaced none

    @model_validator(mode="after")
    def _rounds_bear_out_the_status(self) -> Self:
        if len({x.number for x in self.rounds}) < len(self.rounds):
            raise ValueError(f"{self.runner} holds one round twice")
        if self.status != "ok":
            return self
        if verdict := next((x.status for x in self.rounds if x.status != "ok"), None):
            raise ValueError(f"{self.runner} is marked ok, but one of its rounds is {verdict}")
        timed = all(x.slices and x.parity and len(x.pacer_slices) in (0, len(x.slices) + 1) for x in self.rounds)
        if not (self.rounds and timed):
            raise ValueError(f"{self.runner} is marked ok, but lacks its parity check or its timings")
        return self

    def named(self, runner: str) -> str:
        """A runner's name at this entry's version."""
        return f"{runner}@{self.at}" if self.at else runner

    @property
    def machine(self) -> tuple[object, ...]:
        """What tells apart unlike machines that were given one `host` label."""
        x = self.hardware
        return (x.cpu, x.cpu_key, x.cpus, x.system) if x else ()

    @property
    def identity(self) -> tuple[object, ...]:
        """The cell that this is a measurement of. A network's name stands for its latest layers."""
        conditions = self.conditions.model_dump(exclude={"network"}).values()
        return (self.study, self.runner, self.at, self.device, *conditions, *self.machine)

    @property
    def content(self) -> str:
        """A digest that is the same for an entry that is recorded again, and for a failure that recurs on its day."""
        said = self.model_dump(mode="json", exclude={"date", "recorded", "superseded", "rounds"})
        day = self.date.date().isoformat() if self.status in TROUBLE else ""
        return digest(said, day, [(x.number, x.date.timestamp()) for x in self.rounds])


def make_entry(cell: Cell, host: str, study: str, hardware: Hardware | None, found: Sequence[Round] | Outcome) -> Entry:
    """The entry of a cell's rounds, or of the outcome that it had in their place."""
    problem, network, program, about = cell.problem, cell.problem.network, cell.program, cell.about
    rounds = () if isinstance(found, Outcome) else tuple(found)
    verdicts = (Outcome(status=x.status, reason=x.reason) for x in rounds if x.status != "ok")
    outcome = found if isinstance(found, Outcome) else next(verdicts, Outcome(status="ok"))
    return Entry(
        runner=cell.runner,
        at=scrub(cell.at),
        version_of=cell.version_of,
        framework=scrub(about.framework),
        summary=scrub(about.summary),
        reference_line=about.reference_line,
        contrast=(about.contrast.runner, about.contrast.by) if about.contrast else None,
        device=cell.device,
        conditions=Conditions(
            host=host,
            processor=hardware.processor if hardware else "",
            dataset=problem.dataset.name,
            model=network.name,
            network=network.key,
            hidden=network.hidden,
            batch=problem.batch,
            precision=problem.precision,
            threads=cell.threads,
            shuffle=problem.shuffle,
        ),
        task=network.task,
        flop=network.flop,
        context=network.context,
        steps=network.steps,
        epochs=problem.epochs,
        seed=problem.seed,
        study=study,
        hardware=hardware,
        key=f"{cell.recipe}-{hardware.key}" if hardware else "",
        revision=program.revision if program else "",
        pacer=cell.pacer.key if cell.pacer else "",
        source=scrub(program.source.label) if program and program.source else "",
        locked=not program or bool(program.environment and program.environment.locked),
        date=max((x.date for x in rounds), default=datetime.now(UTC)),
        status=outcome.status,
        reason=scrub(outcome.reason) if outcome == cell.outcome else outcome.reason,  # jobs scrub their own
        rounds=rounds,
    )
