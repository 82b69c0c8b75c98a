"""One host's rows as the data that `index.html` draws. All statistics are done here, and none in the browser."""

import itertools
import math
import statistics
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from jinja2.utils import htmlsafe_json_dumps

from samestep.analyse.leaders import Frameworks, rival_of
from samestep.analyse.notes import UNVERIFIED
from samestep.analyse.rows import Row, grouped
from samestep.analyse.samples import log_pace
from samestep.analyse.timeline import timelines
from samestep.files import digest
from samestep.plan.manifests import Runner
from samestep.plan.studies import Study
from samestep.render.answers import answer
from samestep.render.checked import without_the_score
from samestep.render.claims import leader_claim, ratio_in_words
from samestep.render.commands import row_command
from samestep.render.findings import finding_of
from samestep.render.overview import in_order_of_interest
from samestep.render.sections import dates_of, is_verified
from samestep.render.text import description, runner_name, short_titles, title, with_spread

Data = dict[str, object]


class HostData(NamedTuple):
    script: str  # which the browser parses only once the host is shown
    facts: Data  # what the menus need before that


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
    entry, training, finding = row.entry, row.training, finding_of(row, runners)
    rival, first_token_s = rival_of(row, contest, frameworks), row.typical("first_token_s")
    figures = {
        "accuracy": training.accuracy if training and not entry.context else None,
        "loss": training.loss if training and entry.context else None,
        "parity": row.parity.score if row.parity else None,
        "step": row.step_s and 1000 * row.step_s,
        "ready": row.to_first_step_s,
        "memory": row.memory_mb,
        "added": row.typical("added_rss_mb") if entry.device == "cpu" else None,
        "firstToken": first_token_s and 1000 * first_token_s,
        "bandwidth": row.bandwidth_share,
    }
    slower = (at for at, other in enumerate(contest) if other is not row and (row.over(other) or 0) >= 1)
    below = grouped(slower, lambda at: row.against(contest[at]))
    data: Data = {
        "name": row.runner,
        "cell": digest(entry.identity),
        **entry.model_dump(include={"framework", "device", "status"}),
        "reason": without_the_score(entry.reason),
        "finding": finding and (finding.name, finding.title.replace("`", "")),
        "base": frameworks.base(row),
        "reference": entry.reference_line,
        "summary": "" if entry.runner in runners else entry.summary,
        "version": row.version,
        "day": row.day,
        "speed": rounded(row.speed, 7),  # so that rounding it again gives the report's figure
        "shown": with_spread(row.speed),
        # The rows below it that it does not beat, by their places in the contest.
        "same": below.get("same"),
        "undecided": below.get("undecided"),
        "against": rival and ratio_in_words("it", runner_name(rival), row.ratio(rival), row.against(rival)),
        **dict(zip(figures, rounded(figures.values()) or (), strict=True)),
        "differs": row.differs,
        "notes": [note for note in row.notes if note != UNVERIFIED],
        "changes": entry.changes,
        "rounds": _rounds(row),
        "command": row_command(row, rival, runners),
    }
    return {name: value for name, value in data.items() if value}


def _contests(rows: Sequence[Row], runners: Mapping[str, Runner], frameworks: Frameworks) -> Iterable[Data]:
    """Yields the contests of one table and processor."""
    contests = list(grouped(rows, lambda row: row.contest).values())
    for name, own in zip(short_titles([x[0].entry.conditions for x in contests]), contests, strict=True):
        entry = own[0].entry
        yield {
            "name": f"{entry.cut.model} up to {entry.cut.layer}" if entry.cut and not entry.cut.last else name,
            "study": entry.study,
            "model": entry.cut.model if entry.cut else entry.conditions.model,
            "processor": entry.conditions.processor,
            "title": title(entry.conditions),
            "about": description(entry),
            "unit": entry.unit,
            "memory": "peak memory, MB" if all(row.entry.device == "cpu" for row in own) else "device memory, MB",
            "dates": dates_of(own),
            "unverified": any(row.speed for row in own) and not is_verified(own),
            "claim": leader_claim(own, frameworks),
            "rows": [_row(row, own, runners, frameworks) for row in own],
        }


def _histories(rows: Sequence[Row]) -> list[Data]:
    return [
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


def host_data(rows: Sequence[Row], runners: Mapping[str, Runner], studies: Mapping[str, Study]) -> HostData:
    frameworks = Frameworks.of(runners)
    tables = {name: in_order_of_interest(own, ()) for name, own in grouped(rows, lambda row: row.entry.study).items()}
    contests = [contest for own in itertools.chain(*tables.values()) for contest in _contests(own, runners, frameworks)]
    answers = {
        name: (study.question, answer(study.analysis, tables[name][0], frameworks).sentence)
        for name, study in studies.items()
        if name in tables
    }
    facts: Data = {
        "processors": list(dict.fromkeys(row.entry.conditions.processor for row in rows)),
        "devices": sorted({row.entry.device for row in rows}),
    }
    return HostData(as_script({"contests": contests, "answers": answers, "histories": _histories(rows)}), facts)
