"""Arranges rows into the parts that the report's templates print."""

import shlex
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from samestep import paths
from samestep.analyse.leaders import lead
from samestep.analyse.pairs import gpu_over_cpu, pairs
from samestep.analyse.rows import Row, grouped
from samestep.analyse.studies import Line, analyse_study, settings_of, side_by_side, unvaried
from samestep.analyse.timeline import timelines
from samestep.analyse.warnings import machine_warnings
from samestep.files import digest
from samestep.network.built_in import BUILT_IN
from samestep.plan.host import slug
from samestep.plan.manifests import Runner
from samestep.plan.studies import Analysis
from samestep.render import figures
from samestep.render.text import USUAL_DATA, number, title, with_spread
from samestep.store.records import Entry

_OPERATIONS_SHOWN = 8


def _times(ratio: float | None) -> str:
    return "" if ratio is None else f"{number(ratio, 2 if ratio < 1 else 3)}x"


def _place(runner: Runner | None) -> str:
    """What `runner_dirs` must hold to find a runner. No path outside the working folder is published."""
    if runner and runner.folder.is_relative_to(paths.RUNNERS.resolve()):
        return ""
    here = Path.cwd().resolve()
    return runner.folder.relative_to(here).as_posix() if runner and runner.folder.is_relative_to(here) else "FOLDER"


def _selector(row: Row) -> str:
    """How the setting `runners` names a row."""
    entry = row.entry
    if not entry.at or (entry.version_of and not entry.version_of.lineage):
        return row.runner
    return f"{entry.runner}@PATH" + (f"#{entry.at}" if entry.version_of else "")


def _command(rows: Sequence[Row], runners: Mapping[str, Runner]) -> str:
    entry, conditions = rows[0].entry, rows[0].entry.conditions
    devices, model = sorted({row.entry.device for row in rows}), conditions.model
    built_in = model in BUILT_IN and entry.steps == BUILT_IN[model].get("steps")  # a user's may bear its name
    usual = {x.name for x in runners.values() for device in devices if x.runs_unnamed(conditions.model, device)}
    folders = {_place(runners.get(row.entry.runner)) for row in rows} - {""}
    adaptive = any(x.adaptive for row in rows for x in row.entry.rounds)
    settings = {
        "device": (",".join(devices), "cpu"),
        "runners": (",".join(sorted(set(map(_selector, rows)))), ",".join(sorted(usual))),
        "models": (conditions.model, None),
        "hidden": (conditions.hidden or 128, 128),
        "batch": (conditions.batch, BUILT_IN[model].get("batch", 128) if built_in else None),
        "precision": (conditions.precision, "fp32"),
        "shuffle": (str(conditions.shuffle).lower(), "true"),
        "epochs": (entry.epochs, 2),
        "seed": (entry.seed, 0),
        "threads": (conditions.threads, None),
        "rounds": (0 if adaptive else max(len(row.entry.rounds) for row in rows), 0),
        "runner_dirs": (",".join(sorted(folders)), ""),
        "sources": (
            ",".join(sorted({f"{row.runner}:PATH" for row in rows if row.entry.source and not row.entry.at})),
            "",
        ),
    }
    words = [f"{key}={value}" for key, (value, default) in settings.items() if value != default]
    words += [] if conditions.dataset in USUAL_DATA else ["text=FILE" if entry.context else "data_dir=FOLDER"]
    words += [] if built_in else ["--configfile", "NETWORKS.yaml"]
    return shlex.join(["snakemake", "--cores", "4", "--config", *words])


def _result(row: Row, lines: Sequence[Row]) -> Line:
    return {
        "rank": "ref" if row.entry.reference_line else row.rank,
        "runner": row.runner + ("" if row.entry.device == "cpu" else f" ({row.entry.device})"),
        "version": row.version,
        "img/s": with_spread(row.speed),
        **{f"of {line.runner}": _times(row.over(line)) for line in lines},
        "of peak": row.peak_share and f"{row.peak_share:.1%}",
        "accuracy": row.training and f"{row.training.accuracy:.4f}",
        "parity": number(row.parity.score, 2) if row.parity else "",
        "step ms": number(row.step_s and 1000 * row.step_s),
        "first step ms": number(row.first_step_s and 1000 * row.first_step_s, 2),
        "to target s": number(row.to_target_s, 2),
        "peak MB": number(row.typical("peak_rss_mb"), 2),
    }


def _status(row: Row) -> str:
    return row.entry.status + (f" on {row.day}" if row.beside else "")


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
    if analysis == "layers":
        return [line for own in grouped(lines, lambda line: line["runner"]).values() for line in own[:3]]
    if analysis == "profile":
        cell = ("runner", "model", "hidden", "device", *settings_of(rows[0]))
        cells = grouped(lines, lambda line: tuple(map(line.get, cell))).values()
        return [line for own in cells for line in own[:_OPERATIONS_SHOWN]]
    return lines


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
    figures: dict[str, str] = field(default_factory=dict)

    def _figure(self, draw: Callable[[Sequence[Row]], str], rows: Sequence[Row], *about: str) -> str | None:
        if not rows:
            return None
        conditions = rows[0].entry.conditions
        name = slug("-".join((conditions.host, rows[0].entry.device, *about, draw.__name__)))
        if f"{name}.svg" in self.figures:
            entry = rows[0].entry
            name += f"-{digest(conditions.model_dump(), entry.machine, entry.pacer, *filter(None, [entry.study]))[:6]}"
        self.figures[f"{name}.svg"] = draw(rows)
        return f"figures/{name}.svg"

    def _remarks(self, rows: Sequence[Row]) -> dict[str, list[str]]:
        """Each reason and note once, with the runners that it is about."""
        remarks = [(f"{_status(row)}: {row.entry.reason}", row) for row in rows if not row.speed]
        remarks += [(note, row) for row in rows for note in row.notes]
        remarks += [("the runner has changed since it was measured", row) for row in rows if self.changed(row.entry)]
        by_text = grouped(remarks, lambda remark: remark[0])
        return {text: list(dict.fromkeys(row.runner for _, row in own)) for text, own in by_text.items()}

    def contest(self, rows: Sequence[Row]) -> dict[str, object]:
        conditions, measured = rows[0].entry.conditions, [row for row in rows if row.speed]
        lines = [row for row in measured if row.entry.reference_line]
        reached = [row for row in measured if row.to_target_s]
        return {
            "title": title(conditions),
            "conditions": conditions,
            "lead": lead(rows),
            "reference_lines": lines,
            "results": [_result(row, lines) for row in measured],
            "remarks": self._remarks(rows),
            "targets": sorted({f"{row.training.target:.2f}" for row in reached if row.training}),
            "speed_figure": self._figure(figures.speed, measured, conditions.model),
            "time_figure": self._figure(figures.time_to_accuracy, reached, conditions.model),
            "command": _command(rows, self.runners),
        }

    def processor(self, rows: Sequence[Row]) -> dict[str, object]:
        """The matrix's rows of one host and processor."""
        entries = [row.entry for row in rows]
        newest = max(entries, key=lambda entry: (bool(entry.rounds), entry.date))
        dates = sorted({entry.date.date().isoformat() for entry in entries if entry.rounds})
        return {
            "host": newest.conditions.host,
            "hardware": newest.hardware,
            "dates": list(dict.fromkeys(dates[:1] + dates[-1:])),
            "peak_gflops": next((row.peak_gflops for row in rows if row.peak_gflops), None),
            "details": _details(rows),
            "warnings": machine_warnings(entries),
            "contests": [self.contest(own) for own in grouped(rows, lambda row: row.contest).values()],
            "pairs": _without_constants([side_by_side(pair) for pair in pairs(rows)]),
            "parity_figure": self._figure(figures.parity, [row for row in rows if row.parity]),
        }

    def study(self, analysis: Analysis | None, rows: Sequence[Row]) -> dict[str, object]:
        """A study's rows of one host and processor."""
        measured = [row for row in rows if row.speed]
        histories = ([x.row for x in points] for points in timelines(rows) if len(points) > 1)
        analysed = _study_lines(analysis, rows)
        widths = measured if analysed and analysis == "width" else []
        return {
            "conditions": rows[0].entry.conditions,
            "one_batch": "batch" in unvaried(rows),
            "lines": _without_constants(analysed or _plain_lines(rows)),
            "remarks": self._remarks(rows),
            "warnings": machine_warnings([row.entry for row in rows]),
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
            "over its CPU row": _times(pair.row.over(pair.base)),
            "verdict": pair.row.against(pair.base),
        }
        for pair in gpu_over_cpu(rows)
    ]
