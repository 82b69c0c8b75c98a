"""Arranges the matrix's rows into the parts of the short report."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import cached_property

from markupsafe import Markup

from samestep.analyse.leaders import Frameworks, best_rows, changed_row_beside, lead, lines_of, standing
from samestep.analyse.rows import Row, grouped
from samestep.analyse.studies import Line
from samestep.analyse.warnings import machine_warnings
from samestep.render.claims import Claim, changed_ahead, leader_claim, ratio_of, some, speed_of
from samestep.render.markdown import bold, escape
from samestep.render.sections import by_processor, dates_of, is_verified, whose
from samestep.render.text import description, number, runner_name, short_titles, title, with_spread
from samestep.store.entries import TROUBLE

FIRST_METHOD_WITH_CHANGES = 3  # and with a check that tells rounding from a fault
_MOST_MODELS = 6
_MOST_ROWS = 4  # frameworks in a model's table, besides the featured one
_MOST_LINES = 16  # in any other table; the full tables have the rest

Contest = list[Row]


def contests_of(rows: Sequence[Row]) -> dict[str, Contest]:
    """One processor's contests by their short titles. Of two with one title, as after an upgrade, the newer."""
    found = grouped(grouped(rows, lambda row: row.contest).values(), lambda own: title(own[0].entry.conditions))
    newest = [max(own, key=lambda contest: max(row.entry.date for row in contest)) for own in found.values()]
    return dict(zip(short_titles([own[0].entry.conditions for own in newest]), newest, strict=True))


def in_order_of_interest(rows: Sequence[Row], own_hosts: Collection[str], preferred: str = "") -> list[list[Row]]:
    """The rows of each processor: this folder's own first, then today's method, the preferred host, and the fullest."""

    def interest(own: list[Row]) -> tuple[object, ...]:
        measured, host = sum(bool(row.speed) for row in own), own[0].entry.conditions.host
        ours = bool(measured) and host in own_hosts
        return ours, is_verified(own), host == preferred, measured, max(row.entry.date for row in own)

    return sorted(by_processor(rows), key=interest, reverse=True)


@dataclass
class Overview:
    processors: list[list[Row]]  # the first is the one that the report is about
    frameworks: Frameworks
    finding_link: Callable[[Row], str] = lambda _: ""  # to the script that shows a wrong row's bug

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
    def dates(self) -> list[str]:
        return dates_of(self.rows)

    @property
    def warnings(self) -> list[str]:
        return machine_warnings([row.entry for row in self.rows], advice=False)

    @property
    def claims(self) -> list[tuple[str, str, Claim]]:
        return [(name, description(x[0].entry), leader_claim(x, self.frameworks)) for name, x in self.contests.items()]

    def changed_ahead(self, name: str) -> str:
        return changed_ahead(self.contests[name], self.frameworks)

    def _marked(self, name: str, row: Row) -> str:
        return bold(name) if self.frameworks.features(row) else name

    def _stock_cell(self, own: Sequence[Row], contest: Contest, bases: Collection[str]) -> str:
        """A framework's best stock speed in a contest, or why it has none."""
        stock = [row for row in own if row.is_stock]
        if not (row := next((row for row in stock if row.speed), None)):
            statuses = [row.entry.status for row in stock or own if not row.speed]
            return min(statuses, key=lambda status: status != "wrong", default="")
        found, base = lead(contest, self.frameworks), self.frameworks.base(row)
        shown = with_spread(row.speed) + (f" on {base}" if len(bases) > 1 and base != row.entry.framework else "")
        fastest = found and not found.undecided and row.rank and (row is found.row or row.against(found.row) == "same")
        return bold(shown) if fastest else shown

    def _cell(self, own: Sequence[Row], contest: Contest, bases: Collection[str]) -> str:
        """The same, with a changed row beside it if that is faster, or the only right one."""
        stock, changed = self._stock_cell(own, contest, bases), changed_row_beside(own)
        if not changed:
            return stock
        return Markup("; ".join(map(escape, filter(None, (stock, f"changed: {with_spread(changed.speed)}")))))

    @property
    def counted(self) -> str:
        """What the speeds of the table count."""
        return " or ".join(sorted({"generated tokens" if row.entry.prompt else "samples" for row in self.rows}))

    @property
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
        return [line for _, line in sorted(lines, key=lambda pair: pair[0])]

    def short_table(self, contest: Contest) -> list[Line]:
        """The fastest frameworks, the featured one and the reference lines, each against the fastest framework."""
        rows = best_rows(contest, self.frameworks.base)[:_MOST_ROWS]
        first = rows[0] if rows else None
        if not any(map(self.frameworks.features, rows)):
            featured = [row for row in contest if self.frameworks.features(row) and not row.entry.reference_line]
            rows += best_rows(featured, lambda _: "") or featured[:1]
        if (changed := changed_row_beside(contest)) and not any(row is changed for row in rows):
            rows.append(changed)
        rows += [row for row in contest if row.speed and row.entry.reference_line]
        lines: list[Line] = []
        for row in rows:
            text, training, rival = bool(row.entry.context), row.training, row.speed and row is not first
            score = training and (training.loss if text else training.accuracy)
            name, cut = self.frameworks.name(row), " (cut short)" if training and training.cut else ""
            lines.append(
                {
                    "framework": self._marked(name + " (reference)" * row.entry.reference_line, row),
                    "row": runner_name(row),
                    row.entry.unit: with_spread(row.speed) or row.entry.status,
                    "the first's speed over it": ratio_of(first, row) if first and rival else "",
                    "the first is": first.against(row) if first and rival else "",
                    "test loss" if text else "accuracy": f"{score:.3f}{cut}" if score else "",
                    "start-up s": number(row.typical("startup_s"), 2),
                    "peak MB": number(row.typical("peak_rss_mb"), 2),
                }
            )
        return lines

    @cached_property
    def findings(self) -> list[Line]:
        """The rows that the check found wrong, each with the fastest of its framework that passes."""
        lines: list[Line] = []
        wrong = (row for row in self.rows if row.entry.status == "wrong")
        for row in sorted(wrong, key=lambda row: (not self.frameworks.features(row), row.runner)):
            fellows = (x for x in self.rows if x.speed and x.contest == row.contest)
            kin = [x for x in fellows if x.entry.framework == row.entry.framework]
            passing = next((x for x in kin if self.frameworks.base(x) == self.frameworks.base(row)), None)
            lines.append(
                {
                    "row": self._marked(runner_name(row), row),
                    "model": row.entry.conditions.model,
                    "what is wrong": row.entry.reason,
                    "passes instead": runner_name(passing) if passing else "",
                    "script": self.finding_link(row),
                }
            )
        return lines[:_MOST_LINES]

    @property
    def differing(self) -> dict[str, list[str]]:
        """The rows that passed although they differ, under `rounding` and `convention`."""
        kinds = grouped((row for row in self.rows if row.differs), lambda row: row.differs)
        return {kind: whose(own, self.rows) for kind, own in kinds.items()}

    @property
    def changes(self) -> list[Line]:
        """Every workaround and rewrite, with the rows that have it. The featured framework's come first."""
        ran = sorted((row for row in self.rows if row.entry.rounds), key=lambda row: not self.frameworks.features(row))
        by_change = grouped(((change, row) for row in ran for change in row.entry.changes), lambda pair: pair[0])
        return [
            {"rows": ", ".join(whose([row for _, row in own], self.rows)), "what is changed": change}
            for change, own in by_change.items()
        ]

    @property
    def is_of_an_earlier_check(self) -> bool:
        return any(row.entry.method < FIRST_METHOD_WITH_CHANGES for row in self.rows if row.entry.rounds)

    @property
    def counts(self) -> dict[str, int]:
        return {status: len(own) for status, own in grouped(self.rows, lambda row: row.entry.status).items()}

    @property
    def troubles(self) -> dict[str, str]:
        """For each kind of trouble, the runners that had it."""
        troubled = grouped((row for row in self.rows if row.entry.status in TROUBLE), lambda row: row.entry.status)
        return {status: some(list(dict.fromkeys(x.runner for x in own))) for status, own in troubled.items()}

    def _everywhere(self, skip: int = 0) -> list[tuple[Line, Contest]]:
        found: list[tuple[Line, Contest]] = []
        for rows in self.processors[skip:]:
            conditions, dates = rows[0].entry.conditions, dates_of(rows)
            where = f"{conditions.processor}, on {conditions.host}" + (f", {dates[-1]}" if dates else "")
            for at, (name, contest) in enumerate(contests_of(rows).items()):
                found.append(({"machine": "" if at or len(self.processors) < 2 else where, "model": name}, contest))
        return found

    @property
    def elsewhere(self) -> list[Line]:
        """The leaders on the other processors."""
        claims = ((line, leader_claim(own, self.frameworks)) for line, own in self._everywhere(1)[:_MOST_LINES])
        return [
            line | {"fastest": bold(x.verdict) if x.decided else x.verdict, "figures": x.figures} for line, x in claims
        ]

    @cached_property
    def standings(self) -> list[Line]:
        """Where the featured framework stands in every contest, whether it won, lost or has no result."""
        lines = []
        for line, contest in self._everywhere():
            if not (found := standing(contest, self.frameworks)):
                own = [row for row in contest if self.frameworks.features(row)]
                lines.append(line | {"its best": self._cell(own, contest, ()) or "not measured"})
                continue
            row, rival = found.row, found.rival
            line |= {"its best": f"{speed_of(row)} by {runner_name(row)}"}
            if rival:
                line |= {"fastest rival": f"{speed_of(rival)} by {runner_name(rival)}", "ratio": ratio_of(row, rival)}
                line |= {"it is": row.against(rival)}
                line["against all rivals"] = ", ".join(
                    f"{word} in {count}" for word, count in found.verdicts.most_common()
                )
            lines.append(line)
        return lines
