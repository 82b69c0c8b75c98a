"""Arranges rows into the full tables."""

import functools
import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from samestep.analyse import width
from samestep.analyse.leaders import Frameworks, lead
from samestep.analyse.pairs import Pair, gpu_over_cpu, pairs
from samestep.analyse.rows import Row, grouped
from samestep.analyse.studies import Line, analyse_study, pairs_of, settings_of, side_by_side, unvaried
from samestep.analyse.timeline import timelines
from samestep.analyse.warnings import machine_warnings
from samestep.files import digest
from samestep.hardware.host import slug
from samestep.parallel import map_in_parallel
from samestep.plan.manifests import Runner
from samestep.plan.studies import Analysis
from samestep.render import figures, text
from samestep.render.claims import ratio_of, speed_of
from samestep.render.commands import command
from samestep.render.markdown import bold
from samestep.render.profiles import MOST_ON_A_PAGE
from samestep.render.text import number, runner_name, times, title, with_spread
from samestep.store.entries import Entry

_MODELS_NAMED = 3
_MOST_FIGURES = 60  # each takes a moment to draw; the page has charts for every table
_MANY_FIGURES = 40  # from which it pays to start more processes
_OVER_THE_PEAK = "it has no share of the peak, since the model's count of arithmetic would put it over 100%"


def is_verified(rows: Sequence[Row]) -> bool:
    """Whether any row's timed requests were checked, which the first release never did."""
    return any(row.entry.method > 1 for row in rows)


def dates_of(rows: Sequence[Row]) -> list[str]:
    """The first and the last day of measuring, if they differ."""
    days = sorted({row.day for row in rows if row.entry.rounds})
    return list(dict.fromkeys(days[:1] + days[-1:]))


def pair_key(pair: Pair) -> tuple[object, ...]:
    return pair.row.runner, pair.base.runner, pair.by, pair.row.entry.device, *pair.row.contest[1:]


def _pair_line(pair: Pair) -> Line:
    return side_by_side(pair) | {"speed_ratio": ratio_of(pair.row, pair.base)}


def _result(row: Row, lines: Sequence[Row]) -> Line:
    return {
        "rank": "ref" if row.entry.reference_line else row.rank,
        "runner": runner_name(row),
        "version": row.version,
        row.entry.unit: with_spread(row.speed),
        **{f"of {line.runner}": times(row.over(line) or 0) for line in lines},
        "of peak": f"{row.peak_share:.1%}" if row.peak_share and row.peak_share <= 1 else "",
        "accuracy": row.training and f"{row.training.accuracy:.4f}",
        "test loss": number(row.training.loss) if row.training and row.entry.context else "",
        "parity": number(row.parity.score, 2) if row.parity else "",
        "differs": row.differs,
        "step ms": number(row.step_s and 1000 * row.step_s),
        "first step ms": number(row.first_step_s and 1000 * row.first_step_s, 2),
        "to target s": number(row.to_target_s, 2),
        "peak MB": number(row.typical("peak_rss_mb"), 2),
        "added MB": number(row.typical("added_rss_mb"), 2),
    }


def _status(row: Row) -> str:
    return row.entry.status + (f" on {row.day}" if row.beside else "")


def whose(some: Sequence[Row], rows: Sequence[Row]) -> list[str]:
    """Names the runners of some rows, each with its models unless those are all that it has among the rows."""
    named = []
    for runner, own in grouped(some, lambda row: row.runner).items():
        models = dict.fromkeys(row.entry.conditions.model for row in own)
        every = {row.entry.conditions.model for row in rows if row.runner == runner}
        which = ", ".join(models) if len(models) <= _MODELS_NAMED else f"{len(models)} models"
        named.append(runner if models.keys() == every else f"{runner} ({which})")
    return named


def _details(rows: Sequence[Row]) -> dict[str, str]:
    """What each runner said of itself. A fact may differ from model to model."""
    said: dict[str, dict[str, list[str]]] = {}
    for runner, key, value in sorted({(x.runner, *pair) for x in rows if x.first for pair in x.first.details.items()}):
        said.setdefault(runner, {}).setdefault(key, []).append(value)
    return {runner: ", ".join(f"{key} {' or '.join(own[key])}" for key in own) for runner, own in said.items()}


def _plain_lines(rows: Sequence[Row]) -> list[Line]:
    """The measured rows, each with the model and the settings under which it is ranked."""
    return [
        row.entry.conditions.model_dump(include={"model", "hidden"}) | settings_of(row) | _result(row, ())
        for row in rows
        if row.speed
    ]


def _study_lines(analysis: Analysis | None, rows: Sequence[Row]) -> list[Line]:
    lines = analyse_study(analysis, rows) if analysis else []
    if analysis and (found := list(pairs_of(analysis, rows))):  # a verdict stands beside the interval that gives it
        ratios = ({"speed_ratio": ratio_of(pair.row, pair.base)} for pair in found)
        return [line | ratio for line, ratio in zip(lines, ratios, strict=True)]
    if analysis == "layers":
        return [line for own in grouped(lines, lambda line: line["runner"]).values() for line in own[:3]]
    if analysis == "profile":
        cell = ("runner", "model", "hidden", "device", *settings_of(rows[0]))
        cells = grouped(lines, lambda line: tuple(map(line.get, cell))).values()
        return [line for own in cells for line in own[:MOST_ON_A_PAGE]]
    return lines


def study_table(analysis: Analysis | None, rows: Sequence[Row]) -> list[Line]:
    return _without_constants(_study_lines(analysis, rows) or _plain_lines(rows))


def _without_constants(lines: Sequence[Line]) -> list[Line]:
    """Drops the columns that only repeat a default or one setting, and speeds other than the published one."""
    defaults = {"device": ("cpu",), "precision": ("fp32",), "shuffle": (True,), "hidden": (None, 128)}
    dull = {name for name, usual in defaults.items() if all(line.get(name) in usual for line in lines)}
    dull |= {name for name in ("dataset", "batch", "threads") if len({line.get(name) for line in lines}) < 2}
    dull |= {"imgs_per_s", "base_imgs_per_s"}
    return [{name: value for name, value in line.items() if name not in dull} for line in lines]


@dataclass
class Sections:
    """Collects the figures that the sections refer to, by file name."""

    runners: Mapping[str, Runner]
    changed: Callable[[Entry], bool]
    frameworks: Frameworks = field(default_factory=Frameworks)
    _drawings: dict[str, Callable[[], str]] = field(default_factory=dict)
    _studied: set[tuple[object, ...]] = field(default_factory=set)  # the pairs that a study has shown

    def keep(self, draw: Callable[[], str], rows: Sequence[Row], *about: str) -> str:
        """Names a figure of these rows, and gives the link to it. `draw` is called later, maybe in another process."""
        entry = rows[0].entry
        name = slug("-".join((entry.conditions.host, entry.device, *about)))
        if f"{name}.svg" in self._drawings:
            whose = digest(entry.conditions.model_dump(), entry.machine, entry.pacer, entry.study, rows[0].entry.method)
            name += f"-{whose[:6]}"
        self._drawings[f"{name}.svg"] = draw
        return f"figures/{name}.svg"

    def _figure(self, draw: Callable[[Sequence[Row]], str], rows: Sequence[Row], *about: str) -> str | None:
        if not rows or len(self._drawings) >= _MOST_FIGURES:
            return None
        return self.keep(functools.partial(draw, rows), rows, *about, draw.__name__)

    def draw_figures(self) -> dict[str, str]:
        """The SVG of each figure so far, by file name."""
        drawn: list[str] = map_in_parallel(
            operator.call, list(self._drawings.values()), len(self._drawings) > _MANY_FIGURES
        )
        return dict(zip(self._drawings, drawn, strict=True))

    def _marked(self, lines: Sequence[Line], rows: Sequence[Row]) -> list[Line]:
        """Sets the featured framework's runners in bold."""
        own = {name for row in rows if self.frameworks.features(row) for name in (row.runner, runner_name(row))}
        return [line | {"runner": bold(str(line["runner"]))} if line["runner"] in own else line for line in lines]

    def _remarks(self, rows: Sequence[Row]) -> dict[str, list[str]]:
        """Each reason and note once, with the runners that it is about."""
        remarks = [(f"{_status(row)}: {row.entry.reason}", row) for row in rows if not row.speed]
        remarks += [(note, row) for row in rows for note in text.remarks(row)]
        remarks += [("the runner has changed since it was measured", row) for row in rows if self.changed(row.entry)]
        remarks += [(_OVER_THE_PEAK, row) for row in rows if (row.peak_share or 0) > 1]
        by_text = grouped(remarks, lambda remark: remark[0])
        return {said: whose([row for _, row in own], rows) for said, own in by_text.items()}

    def contest(self, rows: Sequence[Row]) -> dict[str, object]:
        conditions, measured = rows[0].entry.conditions, [row for row in rows if row.speed]
        lines = [row for row in measured if row.entry.reference_line]
        reached = [row for row in measured if row.to_target_s]
        return {
            "title": title(conditions),
            "conditions": conditions,
            "lead": lead(rows, self.frameworks),
            "reference_lines": lines,
            "results": self._marked([_result(row, lines) for row in measured], rows),
            "remarks": self._remarks(rows),
            "targets": sorted({f"{row.training.target:.2f}" for row in reached if row.training}),
            "speed_figure": self._figure(figures.speed, measured, conditions.model),
            "time_figure": self._figure(figures.time_to_accuracy, reached, conditions.model),
            "command": command(rows, self.runners),
        }

    def processor(self, rows: Sequence[Row]) -> dict[str, object]:
        """The matrix's rows of one host and processor. A pair that a study has shown gets no second ratio here."""
        entries = [row.entry for row in rows]
        newest = max(entries, key=lambda entry: (bool(entry.rounds), entry.date))
        variants = [_pair_line(pair) for pair in pairs(rows) if pair_key(pair) not in self._studied]
        return {
            "host": newest.conditions.host,
            "hardware": newest.hardware,
            "dates": dates_of(rows),
            "unverified": not is_verified(rows),
            "peak_gflops": next((row.peak_gflops for row in rows if row.peak_gflops), None),
            "details": _details(rows),
            "warnings": machine_warnings(entries, advice=False),
            "contests": [self.contest(own) for own in grouped(rows, lambda row: row.contest).values()],
            "pairs": self._marked(_without_constants(variants), rows),
            "parity_figure": self._figure(figures.parity, [row for row in rows if row.parity]),
        }

    def study(self, analysis: Analysis | None, rows: Sequence[Row]) -> dict[str, object]:
        """A study's rows of one host and processor."""
        measured = [row for row in rows if row.speed]
        histories = ([x.row for x in points] for points in timelines(rows) if len(points) > 1)
        self._studied.update(map(pair_key, pairs_of(analysis, rows) if analysis else ()))
        widths = measured if analysis == "width" and width.series(rows) else []
        return {
            "conditions": rows[0].entry.conditions,
            "dates": dates_of(rows),
            "unverified": not is_verified(rows),
            "one_batch": "batch" in unvaried(rows),
            "lines": self._marked(study_table(analysis, rows), rows),
            "remarks": self._remarks(rows),
            "warnings": machine_warnings([row.entry for row in rows], advice=False),
            "figure": self._figure(figures.step_time_by_width, widths),
            "histories": [
                self._figure(figures.speed_by_revision, x, x[0].entry.runner, x[0].entry.conditions.model)
                for x in histories
            ],
        }


def by_processor(rows: Sequence[Row]) -> list[list[Row]]:
    return list(
        grouped(rows, lambda x: (x.entry.conditions.host, x.entry.machine, x.entry.conditions.processor)).values()
    )


def device_ratios(rows: Sequence[Row]) -> list[Line]:
    return [
        {
            "host": pair.row.entry.conditions.host,
            "model": title(pair.row.entry.conditions),
            "runner": pair.row.runner,
            "device": pair.row.entry.device,
            "there": speed_of(pair.row),
            "on the CPU": speed_of(pair.base),
            "ratio": ratio_of(pair.row, pair.base),
            "verdict": pair.row.against(pair.base),
        }
        for pair in gpu_over_cpu(rows)
    ]
