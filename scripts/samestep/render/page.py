"""One host's rows as the data that `index.html` draws. All statistics are done here, and none in the browser."""

import math
import statistics
from collections.abc import Iterable, Mapping, Sequence

from jinja2.utils import htmlsafe_json_dumps

from samestep.analyse.leaders import Frameworks
from samestep.analyse.rows import Row, grouped
from samestep.analyse.samples import log_pace
from samestep.analyse.timeline import timelines
from samestep.files import digest
from samestep.plan.manifests import Runner
from samestep.render.claims import leader_claim
from samestep.render.commands import command, study_command
from samestep.render.overview import in_order_of_interest
from samestep.render.sections import dates_of
from samestep.render.text import description, short_titles, title, with_spread

Data = dict[str, object]


def rounded(values: Iterable[float | None] | None, digits: int = 4) -> list[float | None] | None:
    return None if values is None else [value and float(f"{value:.{digits}g}") for value in values]


def as_script(data: object) -> str:
    """JSON that cannot end the element that holds it."""
    return htmlsafe_json_dumps(data, separators=(",", ":"))


def _rounds(row: Row) -> list[object]:
    """Gives for each round its speed, start-up and parity score, the share that other work took, and its visits."""
    scale, lines = row.entry.conditions.batch * (row.pacer_speed or 1), list[object]()
    for round_ in row.entry.rounds:
        visits, score = round_.visits, round_.parity.score if round_.parity else None
        speed = scale * math.exp(statistics.median(map(log_pace, visits))) if row.speed and visits else None
        busy = round(statistics.fmean([visit.disturbance.busy for visit in visits] or [0]), 2)
        lines.append(rounded([speed, round_.startup_s, score, busy, len(visits)]))
    return lines


def _row(row: Row, contest: Sequence[Row], runners: Mapping[str, Runner], frameworks: Frameworks) -> Data:
    entry, training = row.entry, row.training
    figures = {
        "accuracy": training.accuracy if training else None,
        "loss": training.loss if training else None,
        "parity": row.parity.score if row.parity else None,
        "step": row.step_s and 1000 * row.step_s,
        "first": row.first_step_s and 1000 * row.first_step_s,
        "startup": row.typical("startup_s"),
        "memory": row.typical("peak_rss_mb"),
        "added": row.typical("added_rss_mb"),
    }
    slower = (at for at, other in enumerate(contest) if other is not row and (row.over(other) or 0) >= 1)
    below = grouped(slower, lambda at: row.against(contest[at]))
    data: Data = {
        "name": row.runner,
        "cell": digest(entry.identity),
        **entry.model_dump(include={"framework", "device", "status", "reason"}),
        "base": frameworks.base(row),
        "reference": entry.reference_line,
        "summary": "" if entry.runner in runners else entry.summary,
        "version": row.version,
        "day": row.day,
        "rank": row.rank,
        "speed": rounded(row.speed, 7),  # so that rounding it again gives the report's figure
        "shown": with_spread(row.speed),
        # The rows below it that it does not beat, by their places in the contest.
        "same": below.get("same"),
        "undecided": below.get("undecided"),
        **dict(zip(figures, rounded(figures.values()) or (), strict=True)),
        "notes": row.notes,
        "changes": entry.changes,
        "rounds": _rounds(row),
        "command": study_command(entry.study, [row]) if entry.study else command([row], runners),
    }
    return {name: value for name, value in data.items() if value}


def _contests(rows: Sequence[Row], runners: Mapping[str, Runner], frameworks: Frameworks) -> Iterable[Data]:
    """The contests of one table and processor."""
    contests = list(grouped(rows, lambda row: row.contest).values())
    for name, own in zip(short_titles([x[0].entry.conditions for x in contests]), contests, strict=True):
        entry = own[0].entry
        yield {
            "name": name,
            "study": entry.study,
            **entry.conditions.model_dump(include={"model", "processor"}),
            "title": title(entry.conditions),
            "about": description(entry),
            "unit": entry.unit,
            "dates": dates_of(own),
            "claim": leader_claim(own, frameworks),
            "rows": [_row(row, own, runners, frameworks) for row in own],
        }


def host_data(rows: Sequence[Row], runners: Mapping[str, Runner]) -> str:
    frameworks = Frameworks.of(runners)
    tables = (own for x in grouped(rows, lambda row: row.entry.study).values() for own in in_order_of_interest(x, ()))
    histories = [
        {
            "name": f"{entry.runner} on {title(entry.conditions)}",
            **entry.model_dump(include={"framework", "device"}),
            "model": entry.conditions.model,
            "unit": entry.unit,
            "points": [(x.row.entry.at, rounded(x.row.speed), x.mark or x.row.entry.status) for x in points],
        }
        for points in timelines(rows)
        if len(points) > 1 and (entry := points[0].row.entry)
    ]
    contests = [contest for own in tables for contest in _contests(own, runners, frameworks)]
    return as_script({"contests": contests, "histories": histories})
