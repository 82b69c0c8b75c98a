"""Turns the citations in an author's prose into the figures and tables that they name."""

import inspect
import shlex
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from markupsafe import Markup

from samestep.analyse.comparison import Kept, read_kept
from samestep.analyse.intervals import SAME_WITHIN
from samestep.analyse.profiles import LayerLine, layer_costs, layers_moved, operations_apart, operations_of
from samestep.analyse.rows import Row
from samestep.analyse.samples import counted_visits, rate
from samestep.errors import UserError, unknown
from samestep.plan.studies import Study
from samestep.render import markdown, profiles
from samestep.render.answers import answer
from samestep.render.claims import ratio_in_words, ratio_of
from samestep.render.lookup import SETTINGS, Lookup, NoRecordError, is_model
from samestep.render.overview import machine_of
from samestep.render.prose import KINDS
from samestep.render.sections import study_table
from samestep.render.text import duration, number, runner_name, with_spread
from samestep.store.privacy import public_name

Wanted = Mapping[str, str]
_VERDICTS = ("faster", "slower", "same")
_PROFILE_STUDIES = ("layers", "profile")
_STRAIGHT_QUOTES = str.maketrans("\u201c\u201d\u2018\u2019", "\"\"''")


class Measure(NamedTuple):
    """A figure of a row that has no interval."""

    words: str
    of: Callable[[Row], float | None]
    shown: Callable[[float], str]


MEASURES = {
    "accuracy": Measure("accuracy", lambda row: row.training.accuracy if row.training else None, "{:.4f}".format),
    "loss": Measure("test loss", lambda row: row.training.loss if row.training else None, "{:.3f}".format),
    "memory": Measure("peak memory", lambda row: row.memory_mb, lambda mb: f"{number(mb, 2)} MB"),
    "first-step": Measure("time to the first step's end", lambda row: row.to_first_step_s, duration),
    "time-to-accuracy": Measure("time to the target accuracy", lambda row: row.to_target_s, duration),
}


def _table(lines: Sequence[Mapping[str, object]], named: bool = True) -> Markup:
    return Markup(f"\n\n{markdown.table(lines, named)}\n\n")


def _held(held: bool | None, evidence: str) -> Markup:
    outcome = {True: "Held", False: "Did not hold", None: "Not decided yet"}[held]
    return Markup(f"**{outcome}:** {markdown.escape(evidence)}")


def _name(row: Row, cited: str) -> str:
    """Names a row, with the settings by which it was cited."""
    return cited if cited.startswith(f"{row.runner}+") else runner_name(row)


@dataclass
class Citations:
    """Each method in `KINDS` takes a citation's words, and gives its Markdown."""

    lookup: Lookup
    studies: Mapping[str, Study]
    here: Row  # a row of the processor that the report is about

    def _with_origin(self, text: str, row: Row) -> Markup:
        """Marks a figure that is from another processor than the report's."""
        origin = "" if machine_of(row) == machine_of(self.here) else f"(measured on {machine_of(row)})"
        return Markup(f"{markdown.escape(text)} {markdown.escape(origin)}".strip())

    def speed(self, wanted: Wanted, runner: str, model: str) -> Markup:
        (row,) = self.lookup.rows([runner], model, wanted)
        return self._with_origin(f"{with_spread(row.speed)} {row.entry.unit}", row)

    def ratio(self, wanted: Wanted, runner: str, other: str, model: str) -> Markup:
        row, base = self.lookup.rows([runner, other], model, wanted)
        return self._with_origin(ratio_of(row, base), row)

    def verdict(self, wanted: Wanted, runner: str, other: str, model: str) -> Markup:
        row, base = self.lookup.rows([runner, other], model, wanted)
        words = ratio_in_words(_name(row, runner), _name(base, other), row.ratio(base), row.against(base))
        return self._with_origin(words, row)

    def _measured(self, measure: str, row: Row) -> float:
        if measure not in MEASURES:
            raise UserError(unknown("measure", measure, MEASURES))
        if (value := MEASURES[measure].of(row)) is None:
            raise NoRecordError(f"the record of {row.runner} holds no {MEASURES[measure].words}")
        return value

    def figure(self, wanted: Wanted, measure: str, runner: str, model: str) -> Markup:
        (row,) = self.lookup.rows([runner], model, wanted)
        value = self._measured(measure, row)
        return self._with_origin(MEASURES[measure].shown(value), row)

    def _claim_that_it_varies(self, wanted: Wanted, runner: str, model: str) -> Markup:
        (row,) = self.lookup.rows([runner], model, wanted)
        slices = ([one for visit in visits for one in visit.slices] for visits in counted_visits(row.entry) if visits)
        speeds = sorted(row.entry.conditions.batch * rate(own) for own in slices)
        if len(speeds) < 2:
            raise NoRecordError(f"{runner} ran only once on {model}")
        span = f"from {number(speeds[0])} to {number(speeds[-1])} {row.entry.unit}"
        evidence = f"{len(speeds)} runs of {runner_name(row)} gave {span} by the clock alone"
        return self._with_origin(_held(speeds[-1] > (1 + SAME_WITHIN) * speeds[0], evidence), row)

    def claim(
        self, wanted: Wanted, runner: str, relation: str, other: str, model: str = "", measure: str = ""
    ) -> Markup:
        """Says whether a statement held, and gives the figures."""
        if relation == "varies" and not model:
            return self._claim_that_it_varies(wanted, runner, model=other)
        is_of_speed = set(relation.split("/")) <= set(_VERDICTS) and not measure
        if not (model and (is_of_speed or (relation in ("higher", "lower") and measure))):
            raise UserError(
                "write it as `claim A faster B MODEL`, `claim A higher B MODEL MEASURE` or `claim A varies MODEL`"
            )
        row, base = self.lookup.rows([runner, other], model, wanted)
        names = _name(row, runner), _name(base, other)
        if is_of_speed:
            verdict = row.against(base)
            held = None if verdict == "undecided" else verdict in relation.split("/")
            return self._with_origin(_held(held, ratio_in_words(*names, row.ratio(base), verdict)), row)
        own, others = self._measured(measure, row), self._measured(measure, base)
        words, _, shown = MEASURES[measure]
        evidence = f"the {words} is {shown(own)} for {names[0]} and {shown(others)} for {names[1]}, in one run each"
        return self._with_origin(_held(own > others if relation == "higher" else own < others, evidence), row)

    def _study_rows(self, wanted: Wanted, name: str) -> list[Row]:
        if name not in self.studies:
            raise UserError(unknown("study", name, self.studies))
        if not (tables := self.lookup.tables_of(name, wanted)):
            raise NoRecordError(f"no record of the study {name} has those settings")
        return tables[0]

    def study(self, wanted: Wanted, name: str) -> Markup:
        rows = self._study_rows(wanted, name)
        if not (lines := study_table(self.studies[name].analysis, rows)):
            raise NoRecordError(f"no row of the study {name} has a result")
        return Markup(f"{_table(lines, named=False)}{self._with_origin('', rows[0])}")

    def answer(self, wanted: Wanted, name: str) -> Markup:
        rows = self._study_rows(wanted, name)
        return self._with_origin(answer(self.studies[name].analysis, rows, self.lookup.frameworks).sentence, rows[0])

    def _kept(self, wanted: Wanted, a: str, b: str, model: str) -> list[Kept]:
        """Gives the kept answers on two sides, named as they were typed or as they are shown."""
        of_the_model = (x for x in read_kept() if is_model(x.model.partition("(")[0], model) or x.model == model)
        on_the_device = (x for x in of_the_model if wanted.get("device", x.device) == x.device)
        return [x for x in on_the_device if x.a.name in (a, public_name(a)) and x.b.name in (b, public_name(b))]

    def _kept_origin(self, kept: Kept) -> str:
        is_here = kept.processor in ("", self.here.entry.conditions.processor)
        return "" if is_here else markdown.escape(f"(measured on {kept.processor})")

    def comparison(self, wanted: Wanted, a: str, b: str, model: str) -> Markup:
        if not (found := self._kept(wanted, a, b, model)):
            command = shlex.join(["samestep", "compare", a, b, "--model", model])
            raise NoRecordError(f"no such comparison has been kept; run `{command}`")
        kept = found[0]
        words = ratio_in_words(kept.b.name, kept.a.name, kept.estimate, kept.verdict)
        return Markup(f"{markdown.escape(words)} {self._kept_origin(kept)}".strip())

    def _profiled(self, wanted: Wanted, names: Sequence[str], model: str) -> list[Row]:
        """Finds the rows of whole models, in either of the studies that hold profiles."""
        for study in _PROFILE_STUDIES:
            try:
                return self.lookup.rows(list(map(public_name, names)), model, {**wanted, "study": study})
            except NoRecordError:
                continue
        raise NoRecordError(
            f"no record holds that profile; run `{shlex.join(['samestep', 'profile', *names, '--model', model])}`"
        )

    def profile(self, wanted: Wanted, runner: str, other: str, model: str = "") -> Markup:
        """Gives one runner's table, or what moved between two. It is by layer where there is no profiler."""
        names, model = ([runner, other], model) if model else ([runner], other)
        if names[1:] and (kept := next((x for x in self._kept(wanted, runner, other, model) if x.operations), None)):
            return Markup(f"{_table(profiles.before_and_after(kept.operations))}{self._kept_origin(kept)}")
        rows = self._profiled(wanted, names, model)
        entry = rows[0].entry
        table = next(own for own in self.lookup.tables[entry.study] if any(row is rows[0] for row in own))
        costs = [cost for cost in layer_costs(table) if cost.model == entry.conditions.model]
        layers = [[cost for cost in costs if cost.row.runner == row.runner] for row in rows]
        if not names[1:]:
            lines = profiles.operation_lines(operations_of(entry)[: profiles.MOST_ON_A_PAGE])
            lines = lines or [profiles.layer_line(LayerLine.of(cost, rows[0].peak_gflops)) for cost in layers[0]]
        elif entry.framework == rows[1].entry.framework and (changes := operations_apart(entry, rows[1].entry)):
            lines = profiles.before_and_after(changes)
        else:
            lines = profiles.before_and_after(layers_moved(*layers), "layer")
        if not lines:
            raise NoRecordError("its record holds no times by operation or by layer")
        return Markup(f"{_table(lines)}{self._with_origin('', rows[0])}")

    def cite(self, text: str) -> Markup:
        """Gives the Markdown for what stands between a citation's braces."""
        try:
            kind, *words = shlex.split(text.translate(_STRAIGHT_QUOTES))
        except ValueError:
            raise UserError("a quotation mark is never closed") from None
        settings = [word for word in words if word.partition("=")[0].isalpha() and "=" in word]
        wanted = dict(word.split("=", 1) for word in settings)
        for name in wanted.keys() - set(SETTINGS):
            raise UserError(unknown("setting", name, SETTINGS))
        method, names = getattr(self, kind.lower()), [word for word in words if word not in settings]
        try:
            inspect.signature(method).bind(wanted, *names)
        except TypeError:
            raise UserError(f"write it as {{{{ {kind.lower()} {KINDS[kind.lower()]} }}}}") from None
        return method(wanted, *names)

    def if_recorded(self, text: str) -> str:
        """Cites from the report's own host alone, and gives nothing if that has no record of it."""
        try:
            return self.cite(f"{text} {shlex.quote(f'host={self.here.entry.conditions.host}')}")
        except UserError:
            return ""
