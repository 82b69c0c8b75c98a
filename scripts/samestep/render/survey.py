"""Goes through all records a host at a time, so that a long history need not be in memory at once."""

import functools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime

from samestep.analyse.rows import Row, grouped, make_rows, measured_rows
from samestep.parallel import map_in_parallel
from samestep.plan.manifests import Runner
from samestep.plan.studies import Study, read_studies
from samestep.render.page import HostData, host_data, rounded
from samestep.render.table import Table, compared_columns, history_columns
from samestep.store.entries import Entry
from samestep.store.history import History
from samestep.store.latest import Heading, latest
from samestep.store.log import records_lock

_HOSTS_IN_FULL = 6  # get tables and figures in Markdown; the page and the CSV files have every host
_POINTS = 200  # of one cell's past, in the page
_MANY = 3000  # entries, from which it pays to start more processes


@dataclass
class _Part:
    """What some of the records give."""

    rows: list[Row] = field(default_factory=list)
    witnesses: list[Entry] = field(default_factory=list)
    page: HostData | None = None
    matrix: Table = field(default_factory=Table)
    lines: Table = field(default_factory=Table)
    past: list[tuple[datetime, str, str, object]] = field(default_factory=list)  # for each of those lines


@dataclass(frozen=True)
class _Task:
    host: str = ""  # empty for a file that holds only history
    in_full: bool = False
    chosen: Sequence[Entry] = ()
    shown: Sequence[Heading] = ()
    listed: Sequence[Heading] = ()  # those that get a line of history.csv here
    parts: Sequence[Heading] = ()  # where the rounds of all those lie


@dataclass
class Survey:
    rows: list[Row]  # of the hosts that are shown in full
    elsewhere: list[Entry]  # of the other hosts, one for each runner, device and status
    hosts: dict[str, HostData]  # each one's data for the page
    past: dict[str, dict[str, list[object]]]  # by host and cell, where a cell was measured more than once
    all_rows: str
    history: str


def _one_of_each(entries: Iterable[Entry]) -> list[Entry]:
    kinds = {(x.runner, x.framework, x.device, x.status): x for x in entries}
    return [entry.model_copy(update={"rounds": entry.rounds[:1], "superseded": ()}) for entry in kinds.values()]


def _work(runners: Mapping[str, Runner], studies: Mapping[str, Study], task: _Task) -> _Part:
    wanted = sorted({*task.shown, *task.listed}, key=lambda x: (x.file, x.position))
    entries, part = dict(zip(wanted, History(task.parts).entries(wanted), strict=True)), _Part()
    for heading in (heading for heading in task.listed if entries[heading].hardware):
        (row,) = measured_rows([entries[heading]])
        part.lines.add(history_columns(row))
        point = row.as_clocked and (row.day, rounded(row.as_clocked), row.version)
        part.past.append((row.entry.date, heading.host, heading.cell, point))
    if rows := make_rows([x for x in (*task.chosen, *map(entries.__getitem__, task.shown)) if x.hardware]):
        part.page = host_data(rows, runners, studies)
        for line in compared_columns([row for row in rows if not row.entry.study], rows):
            part.matrix.add(line)
        part.rows, part.witnesses = (rows, []) if task.in_full else ([], _one_of_each(row.entry for row in rows))
    return part


def _tasks(chosen: Sequence[Entry], headings: Sequence[Heading]) -> list[_Task]:
    """One for each host, and one for each file in which a host has only history. Most files are so read once."""
    shown = grouped(latest(headings, list(map(Heading.of, chosen))), lambda x: x.host)
    own = grouped(chosen, lambda entry: entry.conditions.host)
    newest = sorted(shown.keys() - own.keys(), key=lambda host: (max(x.time for x in shown[host]), host), reverse=True)
    in_full = {*own, *newest[: max(0, _HOSTS_IN_FULL - len(own))]}
    read = {(x.host, x.file) for host in shown for x in shown[host]}
    unique = {x.content: x for x in sorted(headings)}.values()
    listed = grouped(unique, lambda x: (x.host, "") if (x.host, x.file) in read else ("", x.file))
    return [
        *(
            _Task(host, host in in_full, own.get(host, ()), shown.get(host, ()), listed.get((host, ""), ()))
            for host in sorted(shown.keys() | own.keys())
        ),
        *(_Task(listed=found) for (_, file), found in listed.items() if file),
    ]


def survey(chosen: Sequence[Entry], runners: Mapping[str, Runner]) -> Survey:
    with records_lock():
        history = History.read()
        tasks = []
        for task in _tasks(chosen, history.headings):
            files = {part for heading in (*task.shown, *task.listed) for part in history.parts_of(heading)}
            tasks.append(replace(task, parts=sorted(files)))
        work = functools.partial(_work, runners, read_studies().usable)
        parts = map_in_parallel(work, tasks, len(history.headings) > _MANY)
    marks = [mark for part in parts for mark in part.past]
    by_date = sorted(range(len(marks)), key=lambda at: marks[at][0])
    past: dict[str, dict[str, list[object]]] = {}
    for (host, cell), own in grouped((marks[at] for at in by_date if marks[at][3]), lambda x: x[1:3]).items():
        if len(own) > 1:
            past.setdefault(host, {})[cell] = [point for *_, point in own[-_POINTS:]]
    return Survey(
        rows=[row for part in parts for row in part.rows],
        elsewhere=_one_of_each(entry for part in parts for entry in part.witnesses),
        hosts={task.host: part.page for task, part in zip(tasks, parts, strict=True) if part.page},
        past=past,
        all_rows=Table.joined([part.matrix for part in parts]),
        history=Table.joined([part.lines for part in parts], by_date),
    )
