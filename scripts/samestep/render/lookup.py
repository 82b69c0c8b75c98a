"""Finds the rows that a citation names."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from samestep.analyse.leaders import Frameworks, best_rows, lead
from samestep.analyse.rows import Row, grouped
from samestep.errors import UserError, unknown
from samestep.plan.overrides import split_overrides
from samestep.render.text import listed

LEADER, RIVAL = "leader", "rival"
SETTINGS = ("host", "study", "device", "hidden", "batch", "precision", "threads", "shuffle", "dataset")
_USUAL = {"device": "cpu", "hidden": "128", "precision": "fp32", "shuffle": "true"}


class NoRecordError(UserError):
    """A citation is well formed, but the records do not hold what it names."""


def _value(row: Row, setting: str) -> str:
    holder = row.entry if setting in ("study", "device") else row.entry.conditions
    return str(getattr(holder, setting)).lower()


def _matching(rows: Sequence[Row], wanted: Mapping[str, str]) -> list[Row]:
    return [row for row in rows if all(_value(row, name) == value.lower() for name, value in wanted.items())]


def is_model(model: str, name: str) -> bool:
    """Whether a name stands for a model. A checkpoint's owner may be left out."""
    return name.lower() in (model.lower(), model.lower().rpartition("/")[2])


def _one_contest(rows: Sequence[Row]) -> list[Row]:
    """Narrows rows to those with the usual settings and the newest method, and refuses what is still ambiguous."""
    for name, value in _USUAL.items():
        rows = _matching(rows, {name: value}) or rows
    for name in SETTINGS:
        if len(values := sorted({_value(row, name) for row in rows})) > 1 and name != "device":
            raise UserError(f"it was measured with {listed(f'{name}={x}' for x in values)}; add one of those")
    contests = grouped(rows, lambda row: row.contest).values()
    return max(contests, key=lambda own: (own[0].entry.method, max(row.entry.date for row in own)), default=[])


@dataclass
class Lookup:
    tables: Mapping[str, Sequence[Sequence[Row]]]  # by study: each processor's rows, in the report's order
    frameworks: Frameworks

    def _row(self, rows: Sequence[Row], name: str, first: Row | None) -> Row | None:
        """Finds a runner's row, a framework's fastest stock row, the leader, or the fastest rival of `first`."""
        if name in (LEADER, RIVAL):
            base = self.frameworks.base
            rivals = [row for row in rows if name == LEADER or not first or base(row) != base(first)]
            found = lead(_one_contest(rivals), self.frameworks)
            return found.row if found else None
        runner, overrides = split_overrides(name)
        own = [row for row in rows if row.runner == name]
        if not own and len(overrides.settings) == len(overrides.pairs):
            rows = _matching(rows, {key: value for key, value in overrides.settings.items() if key in SETTINGS})
            own = [row for row in rows if row.runner == runner and overrides.settings.keys() <= set(SETTINGS)]
            own = own or [row for row in rows if row.entry.framework.lower() == name.lower()]
        contest = _one_contest(own)
        return next(iter(best_rows(contest, lambda _: "") or contest), None)

    def tables_of(self, study: str, wanted: Mapping[str, str]) -> list[list[Row]]:
        """Gives the rows of each processor that has any with the wanted settings."""
        if study not in self.tables:
            raise NoRecordError(f"no record holds {f'the study {study}' if study else 'a matrix'}")
        return [own for rows in self.tables[study] if (own := _matching(rows, wanted))]

    def rows(self, names: Sequence[str], model: str, wanted: Mapping[str, str]) -> list[Row]:
        """Finds a row for each name, on the first processor that has a speed for them all."""
        tables = self.tables_of(wanted.get("study", ""), wanted)
        whole = [[row for row in rows if not row.entry.cut or row.entry.cut.last] for rows in tables]
        of_the_model = [[row for row in rows if is_model(row.entry.conditions.model, model)] for rows in whole]
        for rows in of_the_model:
            measured, found = [row for row in rows if row.speed], list[Row]()
            for name in names:
                if row := self._row(measured, name, next(iter(found), None)):
                    found.append(row)
            if len(found) == len(names):
                return found
        if not (everyone := [row for rows in of_the_model for row in rows]):
            known = {row.entry.conditions.model for rows in whole for row in rows}
            raise NoRecordError(f"no record holds it: {unknown('model', model, known)}")
        raise NoRecordError(self._why_not(names, model, everyone))

    def _why_not(self, names: Sequence[str], model: str, rows: Sequence[Row]) -> str:
        for name in (name for name in names if name not in (LEADER, RIVAL)):
            runner = split_overrides(name)[0]
            own = [row for row in rows if row.runner in (name, runner) or row.entry.framework.lower() == name.lower()]
            if not own:
                return f"no record holds it on {model}: {unknown('runner', name, {row.runner for row in rows})}"
            if not any(row.speed for row in own):
                return f"{name} has no speed on {model}, since it is {own[0].entry.status}"
        return f"no machine's records hold {listed(names)} on {model}"
