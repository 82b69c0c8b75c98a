"""The featured framework's own section: where it stands, its variants side by side, and what moved between them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from samestep.analyse.comparison import read_kept
from samestep.analyse.intervals import Verdict
from samestep.analyse.leaders import Frameworks, Standing, lead, rival_of, standing
from samestep.analyse.pairs import Pair, pairs
from samestep.analyse.profiles import operations_apart
from samestep.analyse.rows import Row, grouped
from samestep.analyse.studies import Line
from samestep.plan.manifests import Runner
from samestep.render import profiles
from samestep.render.answers import cases_of
from samestep.render.claims import ratio_in_words, ratio_of, speed_of
from samestep.render.commands import row_command
from samestep.render.overview import Contest, Overview, contests_of, machine_of, score_column, status_of
from samestep.render.sections import pair_key
from samestep.render.text import interval, listed, runner_name, times, with_spread

_MOST_PROFILES = 4  # from the studies, and as many from comparisons
_AMONG_RIVALS: dict[Verdict, str] = {
    "faster": "ahead of",
    "same": "level with",
    "undecided": "undecided against",
    "slower": "behind",
}
_WHAT_CHANGES = {"update": "where the update runs", "shuffle": "shuffling", "precision": "number format"}


class Variants(NamedTuple):
    """The featured framework's rows on one machine."""

    machine: str  # empty if the report has only one
    lines: list[Line]
    pairs: list[Line]
    commands: list[tuple[str, str]]


class Moved(NamedTuple):
    sentence: str
    lines: list[profiles.Line]


@dataclass
class Featured:
    overview: Overview
    everyone: Sequence[Row]  # of the matrix and the studies
    runners: Mapping[str, Runner]

    @property
    def frameworks(self) -> Frameworks:
        return self.overview.frameworks

    @cached_property
    def _machines(self) -> list[list[Row]]:
        """The report's own processor, and the others on which the framework has a row."""
        first, *others = self.overview.processors
        return [first, *(rows for rows in others if any(map(self.frameworks.features, rows)))]

    def _on(self, model: str, found: Standing) -> str:
        assert found.rival
        ratio, rival = found.row.ratio(found.rival), self.frameworks.name(found.rival)
        return f"{model}, at {times(ratio.value)} the speed of {rival}{interval(ratio)}"

    @property
    def summary(self) -> str:
        """Says on which models it is fastest, and where it does best and worst."""
        standings = ((name, standing(contest, self.frameworks)) for name, contest in self.overview.contests.items())
        ranked = [(name, found) for name, found in standings if found and found.rival]
        if not ranked:
            return ""
        ranked.sort(key=lambda pair: pair[1].row.over(pair[1].rival or pair[1].row) or 0)
        if wins := [name for name, found in ranked if set(found.verdicts) == {"faster"}]:
            said = [f"{self.frameworks.featured} is fastest on {listed(reversed(wins))}."]
        else:
            said = [f"{self.frameworks.featured} has no clear lead on any model."]
        said.append(f"It does best on {self._on(*ranked[-1])}.")
        if ranked[1:]:
            said.append(f"It does worst on {self._on(*ranked[0])}.")
        return " ".join(said)

    def _standing_line(self, contest: Contest) -> Line:
        if not (found := standing(contest, self.frameworks)):
            return {"its best": status_of([row for row in contest if self.frameworks.features(row)]) or "not measured"}
        row, rival = found.row, found.rival
        line: Line = {"its best": f"{speed_of(row)} {row.entry.unit} by {runner_name(row)}"}
        if rival:
            counts = (f"{words} {found.verdicts[x]}" for x, words in _AMONG_RIVALS.items() if found.verdicts[x])
            line |= {
                "fastest rival": f"{speed_of(rival)} by {runner_name(rival)}",
                "against that rival": ratio_of(row, rival),
                "verdict": row.against(rival),
                "among all rivals": listed(counts),
            }
        return line

    @property
    def standings(self) -> list[Line]:
        """Where it stands in every contest, whether it won, lost or has no result."""
        lines = []
        for rows in self._machines:
            for at, (name, contest) in enumerate(contests_of(rows).items()):
                machine = machine_of(rows[0]) if not at and len(self._machines) > 1 else ""
                lines.append({"machine": machine, "model": name} | self._standing_line(contest))
        return lines

    def _variant_line(self, row: Row, contest: Contest) -> Line:
        found = lead(contest, self.frameworks)
        leader = found.row if found and row.speed and found.row is not row else None
        return {
            "runner": runner_name(row),
            "speed": f"{with_spread(row.speed)} {row.entry.unit}" if row.speed else row.entry.status,
            "against the leader": ratio_of(row, leader) if leader else "",
            "verdict": row.against(leader) if leader else "",
            **score_column(row),
        }

    def _pairs_on(self, rows: Sequence[Row]) -> list[Pair]:
        """Gives its pairs on the processor of these rows. Of one that a study has measured too, the study's."""
        place = machine_of(rows[0]), max(row.entry.method for row in rows)
        here = (row for row in self.everyone if (machine_of(row), row.entry.method) == place)
        own = [row for row in here if self.frameworks.features(row) and not row.entry.cut]
        found = pairs(sorted(own, key=lambda row: not row.entry.study))
        usual = (pair for pair in found if pair.base.entry.conditions.shuffle or not pair.base.entry.study)
        return [same[0] for same in grouped(usual, pair_key).values()]

    def _pair_lines(self, rows: Sequence[Row]) -> Iterator[Line]:
        for case in cases_of(self._pairs_on(rows)):
            by, row, base = case.pair
            scores = [next(iter(score_column(side).values()), "") for side in (base, row)]
            yield {
                "what changes": _WHAT_CHANGES.get(by, by),
                "model": case.model,
                "before": base.runner if by == "shuffle" else case.names[1],
                "after": case.names[0],
                "after against before": ratio_of(row, base),
                "verdict": case.verdict,
                "accuracy or loss": " to ".join(map(str, scores)) if all(scores) else "",
            }

    @property
    def variants(self) -> Iterator[Variants]:
        for rows in self._machines:
            lines, commands = [], []
            for name, contest in contests_of(rows).items():
                own = list(filter(self.frameworks.features, contest))
                for row in [row for row in own if row.entry.status != "unsupported"] or own[:1]:
                    lines.append({"model": name} | self._variant_line(row, contest))
                    command = row_command(row, rival_of(row, contest, self.frameworks), self.runners)
                    commands.append((f"{runner_name(row)} on {name}", command))
            if lines:
                machine = machine_of(rows[0]) if len(self._machines) > 1 else ""
                yield Variants(machine, lines, list(self._pair_lines(rows)), commands)

    @property
    def summaries(self) -> dict[str, str]:
        """What each of its variants does."""
        own = (row for rows in self._machines for row in rows if self.frameworks.features(row))
        return {row.entry.runner: row.entry.summary for row in own if row.entry.summary}

    def _elsewhere(self, processor: str) -> str:
        is_here = processor in ("", self.overview.rows[0].entry.conditions.processor)
        return "" if is_here else f" This was measured on {processor}."

    @property
    def moved(self) -> Iterator[Moved]:
        """The operations that moved between two of its variants, and between two sides that were compared."""
        profiled = [
            row
            for row in self.everyone
            if self.frameworks.features(row) and any(x.operations for x in row.entry.rounds)
        ]
        newest_first = sorted(pairs(profiled), key=lambda pair: pair.row.day, reverse=True)
        once = [
            own[0] for own in grouped(newest_first, lambda x: (x.row.runner, x.row.entry.conditions.model)).values()
        ]
        for case in cases_of(once[:_MOST_PROFILES]):
            _, row, base = case.pair
            changes = operations_apart(base.entry, row.entry)
            yield Moved(f"{case}.{self._elsewhere(row.entry.conditions.processor)}", profiles.before_and_after(changes))
        names = {name for name, runner in self.runners.items() if runner.about.framework == self.frameworks.featured}
        kept = [x for x in read_kept() if x.operations and {x.a.runner, x.b.runner} <= names]
        for x in kept[:_MOST_PROFILES]:
            sentence = f"On {x.model}, {ratio_in_words(x.b.name, x.a.name, x.estimate, x.verdict)}."
            yield Moved(sentence + self._elsewhere(x.processor), profiles.before_and_after(x.operations))
