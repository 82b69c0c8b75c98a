"""An entry: one measurement of one cell, or one failure to measure it, with all that is needed to read it."""

from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Annotated, Self

from pydantic import AwareDatetime, Field, PositiveInt, model_validator

from samestep.errors import Status
from samestep.files import digest
from samestep.hardware.devices import Hardware
from samestep.network.cuts import Cut
from samestep.plan.cells import METHOD, Cell, Outcome
from samestep.schema import Name
from samestep.sources.source import Revision
from samestep.store.privacy import public_overrides, scrub
from samestep.store.rounds import Round, Stored
from samestep.terms import Device, Precision, TaskName

TROUBLE: tuple[Status, ...] = ("failed", "timeout", "unavailable")  # says nothing of the runner, and may pass
ModelName = Annotated[str, Field(pattern=r"^[A-Za-z0-9_.-]{1,100}(/[A-Za-z0-9_.-]{1,100})?$")]
_ENOUGH_CALM_VISITS = 8
_BYTES = {"fp32": 4, "tf32": 4, "bf16": 2, "fp16": 2}


class Conditions(Stored):
    """What rows must share in order to compete."""

    host: str
    processor: str
    dataset: str
    model: ModelName
    network: str  # digest of the layers and the learning rate
    hidden: PositiveInt | None
    batch: PositiveInt
    precision: Precision
    threads: PositiveInt
    shuffle: bool


class Entry(Stored):
    """What became of one cell under one key.

    In a log, an `ok` entry has no rounds. They follow as events, and `with_rounds` puts the two together.
    """

    runner: Name
    framework: str
    summary: str
    reference_line: bool
    contrast: tuple[Name, str] | None  # the variant that differs in one respect, and that respect
    device: Device
    conditions: Conditions
    task: TaskName
    flop: Annotated[int, Field(ge=0)]  # per sample
    epochs: int
    seed: int
    study: str
    hardware: Hardware | None
    key: str
    method: int  # the generation of the method that measured it; rows of two generations never compete
    revision: str
    pacer: str
    source: str
    locked: bool
    date: AwareDatetime
    status: Status
    reason: str
    rounds: tuple[Round, ...] = ()
    at: str = ""  # the version that follows the @ in the row's name
    version_of: Revision | None = None
    overrides: str = ""  # what follows in the row's name: +NAME=VALUE, once or more
    cut: Cut | None = None
    built_on: str = ""  # the framework whose kernels do its work, if that is another
    changes: tuple[str, ...] = ()  # workarounds and rewrites; a stock row has none, and so has any of formats 1 and 2
    own_network: bool = False  # the user's, whatever its name
    context: int = 0  # tokens in a sample of text
    prompt: int = 0  # of those, the tokens that are given, if the others are generated; its speed then counts tokens
    weight_bytes: int = 0  # that a step of generating must read
    checkpoint: str = ""  # its commit, or the digest of its files
    steps: int | None = None  # of the full training, where the network has its own number
    recorded: AwareDatetime | None = None  # when a run last made this its cell's result
    superseded: tuple[Round, ...] = ()  # rounds that do not count: others replaced them, or they were never verified
    series: str = ""  # the run that began the measurement; `samestep redo` begins another under the same key
    least_rounds: int = 1  # until it has so many, an earlier series stands

    @model_validator(mode="after")
    def _rounds_bear_out_the_status(self) -> Self:
        if len({x.number for x in self.rounds}) < len(self.rounds):
            raise ValueError(f"{self.runner} holds one round twice")
        if self.status != "ok" or self.series:
            return self
        if verdict := next((x.status for x in self.rounds if x.status != "ok"), None):
            raise ValueError(f"{self.runner} is marked ok, but one of its rounds is {verdict}")
        if not (self.rounds and all(x.visits and x.parity for x in self.rounds)):
            raise ValueError(f"{self.runner} is marked ok, but lacks its parity check or its timings")
        return self

    @property
    def measurement(self) -> str:
        """Names the rounds of its series, which later runs add to, and which the matrix and studies may share."""
        return digest(self.conditions.host, self.key, self.series) if self.series else ""

    def with_rounds(self, rounds: Iterable[Round]) -> "Entry":
        """Gives the entry with these rounds in order, and with the status that they show."""
        ordered = sorted(rounds, key=lambda x: (x.number, x.date))
        counted = [x for x in ordered if x.counts]
        verdict = next((x for x in counted if x.status != "ok"), self)
        changes = {
            "rounds": tuple(x.model_copy(update={"number": number}) for number, x in enumerate(counted)),
            "superseded": tuple(x for x in ordered if not x.counts),
            "date": counted[-1].date if counted else self.date,
            "status": verdict.status,
            "reason": verdict.reason,
        }
        return self.model_copy(update=changes)

    def without_rounds(self) -> "Entry":
        """Gives the entry as a log holds it."""
        if not self.series:
            return self
        return self.model_copy(update={"rounds": (), "superseded": (), "status": "ok", "reason": ""})

    @property
    def rests_on_busy_visits(self) -> bool:
        """Whether the machine was so often busy that too few calm visits are left to go by."""
        busy = [visit.disturbance.too_busy for round_ in self.rounds for visit in round_.visits]
        return busy.count(False) < min(_ENOUGH_CALM_VISITS, len(busy) / 2)

    def with_outcome(self, outcome: Outcome) -> "Entry":
        """Gives the entry of a failure to measure this cell, or of a reason not to."""
        now = datetime.now(UTC)
        changes = {"rounds": (), "superseded": (), "date": now, "recorded": now, "series": "", "least_rounds": 1}
        return self.model_copy(update=changes | outcome.model_dump())

    @property
    def unit(self) -> str:
        """That of its speed."""
        if self.prompt:
            return "tokens/s"
        return "sequences/s" if self.context else "img/s"

    def named(self, runner: str) -> str:
        """Gives a runner's name with this entry's version and overrides."""
        return (f"{runner}@{self.at}" if self.at else runner) + self.overrides

    @property
    def machine(self) -> tuple[object, ...]:
        """What tells apart unlike machines that were given one `host` label."""
        x = self.hardware
        return (x.cpu, x.cpu_key, x.cpus, x.system) if x else ()

    @property
    def identity(self) -> tuple[object, ...]:
        """The cell that this is a measurement of. A network's name stands for its latest layers."""
        conditions = self.conditions.model_dump(exclude={"network"}).values()
        return (self.study, self.runner, self.at + self.overrides, self.device, *conditions, *self.machine)

    @property
    def content(self) -> str:
        """A digest that stays as an entry gains rounds or is recorded again, and as a failure recurs on its day."""
        said = self.model_dump(mode="json", exclude={"date", "recorded", "superseded", "rounds", "status", "reason"})
        if self.series:
            return digest(said)
        day = self.date.date().isoformat() if self.status in TROUBLE else ""
        return digest(said, self.status, self.reason, day, [(x.number, x.date.timestamp()) for x in self.rounds])


def make_entry(
    cell: Cell, host: str, hardware: Hardware | None, series: str, study: str = "", least_rounds: int = 1
) -> Entry:
    """Describes a measurement of a cell, before it has any round."""
    problem, network, program, about = cell.problem, cell.problem.network, cell.program, cell.about
    return Entry(
        runner=cell.runner,
        at=scrub(cell.at),
        version_of=cell.version_of,
        overrides=public_overrides(cell.overrides),
        cut=cell.cut,
        framework=scrub(about.framework),
        built_on=scrub(about.built_on),
        summary=scrub(about.summary),
        changes=tuple(map(scrub, cell.changes)),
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
        prompt=network.prompt,
        weight_bytes=network.weights_a_token * _BYTES[problem.precision] if network.prompt else 0,
        checkpoint=network.checkpoint.digest if network.checkpoint else "",
        steps=network.steps,
        epochs=problem.epochs,
        seed=problem.seed,
        study=study,
        hardware=hardware,
        key=f"{cell.recipe}-{hardware.key}" if hardware else cell.recipe,
        method=METHOD,
        revision=program.revision if program else "",
        pacer=cell.pacer.key if cell.pacer else "",
        source=scrub(program.source.label) if program and program.source else "",
        locked=not program or bool(program.environment and program.environment.locked),
        date=datetime.now(UTC),
        status="ok",
        reason="",
        own_network=cell.own_network,
        series=series,
        least_rounds=least_rounds,
    )
