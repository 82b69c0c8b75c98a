"""Arranges the matrix's rows into the report's first screen, and its tables of the fastest frameworks."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from markupsafe import Markup

from samestep.analyse.leaders import Frameworks, best_rows, changed_row_beside, lead, lines_of
from samestep.analyse.rows import Row, grouped
from samestep.analyse.studies import Line
from samestep.analyse.warnings import disturbance_warnings
from samestep.render.claims import Claim, leader_claim, ratio_of, speed_of
from samestep.render.markdown import bold, escape
from samestep.render.sections import by_processor, dates_of, is_verified
from samestep.render.text import description, number, runner_name, short_titles, times, title, with_spread

_MOST_MODELS = 8
_MOST_ROWS = 4  # frameworks in a model's table, besides the featured one

Contest = list[Row]


def contests_of(rows: Sequence[Row]) -> dict[str, Contest]:
    """Gives one processor's contests by their short titles. Of two with one title, as after an upgrade, the newer."""
    found = grouped(grouped(rows, lambda row: row.contest).values(), lambda own: title(own[0].entry.conditions))
    newest = [max(own, key=lambda contest: max(row.entry.date for row in contest)) for own in found.values()]
    return dict(zip(short_titles([own[0].entry.conditions for own in newest]), newest, strict=True))


def in_order_of_interest(rows: Sequence[Row], own_hosts: Collection[str], preferred: str = "") -> list[list[Row]]:
    """Groups rows by processor: this folder's own first, then the newest method, the preferred host, the fullest."""

    def interest(own: list[Row]) -> tuple[object, ...]:
        measured, host = [row for row in own if row.speed], own[0].entry.conditions.host
        ours = bool(measured) and host in own_hosts
        method = max((row.entry.method for row in measured), default=0)
        return ours, method, host == preferred, len(measured), max(row.entry.date for row in own)

    return sorted(by_processor(rows), key=interest, reverse=True)


def _supersedes(new: Sequence[Row], old: Sequence[Row]) -> bool:
    """Whether a later method has measured all of the old rows' models on the same kind of processor."""

    def tables(rows: Sequence[Row]) -> set[tuple[str, str]]:
        return {(row.entry.conditions.processor, title(row.entry.conditions)) for row in rows if row.speed}

    is_later = max(row.entry.method for row in new) > max(row.entry.method for row in old)
    return is_later and tables(old) <= tables(new)


def without_the_superseded(processors: Sequence[list[Row]]) -> list[list[Row]]:
    """Leaves out the processors that are only history now. The first, which the report is about, always stays."""
    first, *others = processors
    return [first, *(old for old in others if not any(_supersedes(new, old) for new in processors))]


def machine_of(row: Row) -> str:
    return f"{row.entry.conditions.processor}, on {row.entry.conditions.host}"


def score_column(row: Row) -> Line:
    """Gives what a row's full training reached: the test loss for a model of text, and else the accuracy."""
    if not (training := row.training):
        return {}
    name, score = ("test loss", training.loss) if row.entry.context else ("accuracy", training.accuracy)
    return {name: f"{score:.3f}{' (cut short)' * bool(training.cut)}" if score else ""}


def status_of(rows: Sequence[Row]) -> str:
    """Says why some rows of one framework have no speed. A stock row's reason comes first, and `wrong` before all."""
    statuses = [row.entry.status for row in [row for row in rows if row.is_stock] or rows if not row.speed]
    return min(statuses, key=lambda status: status != "wrong", default="")


class OtherMachine(NamedTuple):
    name: str
    day: str
    verified: bool
    claims: list[tuple[str, str, Claim]]


@dataclass
class Overview:
    processors: list[list[Row]]  # the first is the one that the report is about
    frameworks: Frameworks

    @property
    def rows(self) -> list[Row]:
        return self.processors[0]

    @cached_property
    def contests(self) -> dict[str, Contest]:
        return dict(list(contests_of(self.rows).items())[:_MOST_MODELS])

    @property
    def left_out(self) -> int:
        """How many of the processor's tables are only among the full ones."""
        return len({row.contest for row in self.rows}) - len(self.contests)

    @property
    def is_small(self) -> bool:
        """Whether the sentences say it all."""
        return len({row.runner for own in self.processors for row in own}) < 2

    @property
    def is_verified(self) -> bool:
        return is_verified(self.rows)

    @property
    def has_changed_rows(self) -> bool:
        return any(row.speed and not row.is_stock for row in self.rows)

    @property
    def has_gaps(self) -> bool:
        return any(cell in ("", "unsupported") for line in self.best_speeds for cell in line.values())

    @property
    def dates(self) -> list[str]:
        return dates_of(self.rows)

    @property
    def warnings(self) -> list[str]:
        return disturbance_warnings([row.entry for row in self.rows], advice=False)

    def _claims(self, rows: Sequence[Row]) -> list[tuple[str, str, Claim]]:
        contests = list(contests_of(rows).items())[:_MOST_MODELS]
        return [(name, description(own[0].entry), leader_claim(own, self.frameworks)) for name, own in contests]

    @property
    def claims(self) -> list[tuple[str, str, Claim]]:
        """Each model's name, what it does, and who is fastest at it."""
        return self._claims(self.rows)

    @property
    def elsewhere(self) -> Iterator[OtherMachine]:
        for rows in self.processors[1:]:
            yield OtherMachine(machine_of(rows[0]), "".join(dates_of(rows)[-1:]), is_verified(rows), self._claims(rows))

    def _marked(self, name: str, row: Row) -> str:
        return bold(name) if self.frameworks.features(row) else name

    def _share(self, row: Row, contest: Contest) -> str:
        """Gives a row's speed against the leader's, or as it is if no framework was measured."""
        found = lead(contest, self.frameworks)
        return times(row.over(found.row) or 0) if found else with_spread(row.speed)

    def _stock_cell(self, own: Sequence[Row], contest: Contest, bases: Collection[str]) -> str:
        """Gives a framework's best stock row in a contest, or why it has none."""
        if not (row := next((row for row in own if row.is_stock and row.speed), None)):
            return status_of(own)
        found, base = lead(contest, self.frameworks), self.frameworks.base(row)
        shown = self._share(row, contest) + (f" on {base}" if len(bases) > 1 and base != row.entry.framework else "")
        fastest = found and not found.undecided and row.rank and (row is found.row or row.against(found.row) == "same")
        return bold(shown) if fastest else shown

    def _cell(self, own: Sequence[Row], contest: Contest, bases: Collection[str]) -> str:
        """Gives the same, with a changed row beside it if that is faster, or the only right one."""
        stock, changed = self._stock_cell(own, contest, bases), changed_row_beside(own)
        if not changed:
            return stock
        return Markup(f"{escape(stock)} (changed: {escape(self._share(changed, contest))})".strip())

    @property
    def _leaders_line(self) -> Line:
        line: Line = {"framework": "the leader's speed"}
        for name, contest in self.contests.items():
            found = lead(contest, self.frameworks)
            line[name] = f"{speed_of(found.row)} {found.row.entry.unit}" if found else ""
        return line

    @cached_property
    def best_speeds(self) -> list[Line]:
        """Frameworks down and models across. Those that are ever fastest come first, and reference lines last."""
        lines: list[tuple[tuple[object, ...], Line]] = []
        everyone = (row for own in self.contests.values() for row in own)
        for (framework, _), rows in lines_of(everyone, self.frameworks).items():
            by_contest = grouped(rows, lambda row: row.contest)
            own = {name: by_contest.get(contest[0].contest, []) for name, contest in self.contests.items()}
            tops = {name: (best_rows(x, lambda _: "") or x)[0] for name, x in own.items() if x and x[0].speed}
            if not (tops or self.frameworks.features(rows[0]) or any(x.entry.status == "wrong" for x in rows)):
                continue
            bases, reference = {self.frameworks.base(x) for x in tops.values()}, rows[0].entry.reference_line
            kind = "reference" if reference else f"on {min(bases)}" if len(bases) == 1 and bases != {framework} else ""
            line: Line = {"framework": self._marked(framework + (f" ({kind})" if kind else ""), rows[0])}
            for name, contest in self.contests.items():
                line[name] = self._cell(own[name], contest, bases)
            leads = ((lead(self.contests[name], self.frameworks), row) for name, row in tops.items())
            shares = [row.over(found.row) or 0 for found, row in leads if found]
            lines.append(((reference, -max(shares, default=0), -sum(shares), framework), line))
        if not lines:
            return []
        return [self._leaders_line, *(line for _, line in sorted(lines, key=lambda pair: pair[0]))]

    def short_table(self, contest: Contest) -> list[Line]:
        """Gives the fastest frameworks, the featured one and the reference lines, each against the leader."""
        rows = best_rows(contest, self.frameworks.base)[:_MOST_ROWS]
        leader = rows[0] if rows else None
        if not any(map(self.frameworks.features, rows)):
            featured = [row for row in contest if self.frameworks.features(row) and not row.entry.reference_line]
            rows += best_rows(featured, lambda _: "") or featured[:1]
        if (changed := changed_row_beside(contest)) and not any(row is changed for row in rows):
            rows.append(changed)
        rows += [row for row in contest if row.speed and row.entry.reference_line]
        lines: list[Line] = []
        for row in rows:
            compared = row.speed and row is not leader
            lines.append(
                {
                    "framework": self._marked(
                        self.frameworks.name(row) + " (reference)" * row.entry.reference_line, row
                    ),
                    "runner": runner_name(row),
                    row.entry.unit: with_spread(row.speed) or row.entry.status,
                    "against the leader": ratio_of(row, leader) if leader and compared else "",
                    "verdict": row.against(leader) if leader and compared else "",
                    **score_column(row),
                    "of the memory's bandwidth": f"{row.bandwidth_share:.0%}" if row.bandwidth_share else "",
                    "seconds to the first result": number(row.to_first_step_s, 2),
                    "memory, MB": number(row.memory_mb, 2),
                }
            )
        return lines
