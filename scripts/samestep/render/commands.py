"""The command that repeats a row, or a table."""

import functools
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path

from samestep import paths
from samestep.analyse.intervals import SAME_WITHIN
from samestep.analyse.rows import Row
from samestep.network.built_in import BUILT_IN
from samestep.plan.manifests import Runner
from samestep.render.text import USUAL_DATA

_RUN = ("samestep", "run", "--cores", "4")


@functools.cache
def _place(folder: Path | None, here: Path) -> str:
    """What `runner_dirs` must hold to find a runner. No path outside the working folder is published."""
    if folder and folder.is_relative_to(paths.RUNNERS.resolve()):
        return ""
    return folder.relative_to(here).as_posix() if folder and folder.is_relative_to(here) else "FOLDER"


def _side(row: Row) -> str:
    """Gives a row's name as a command takes it."""
    entry = row.entry
    if not entry.at or (entry.version_of and not entry.version_of.lineage):
        return row.runner
    return f"{entry.runner}@PATH" + (f"#{entry.at}" if entry.version_of else "") + entry.overrides


def _runners(rows: Sequence[Row]) -> str:
    """Gives the setting `runners` that selects these rows."""
    return ",".join(sorted({f'"{side}"' if "," in side else side for side in map(_side, rows)}))


def _settings(rows: Sequence[Row], runners: Mapping[str, Runner]) -> list[str]:
    """Gives the words after --config that select the model of these rows, with every setting that is not a default."""
    entry, conditions = rows[0].entry, rows[0].entry.conditions
    model = entry.cut.model if entry.cut else conditions.model
    is_own = entry.own_network and not (entry.cut and (model in BUILT_IN or "/" in model))
    known = (runners.get(row.entry.runner) for row in rows)
    folders = {_place(runner.folder if runner else None, Path.cwd()) for runner in known} - {""}
    sources = {f"{row.runner}:PATH" for row in rows if row.entry.source and not row.entry.at}
    settings = {
        "models": (model, None),
        "hidden": (conditions.hidden or 128, 128),
        "batch": (conditions.batch, BUILT_IN[model].get("batch", 128) if model in BUILT_IN and not is_own else None),
        "precision": (conditions.precision, "fp32"),
        "shuffle": (str(conditions.shuffle).lower(), "true"),
        "epochs": (entry.epochs, 0 if entry.checkpoint else 2),
        "seed": (entry.seed, 0),
        "threads": (conditions.threads, None),
        "runner_dirs": (",".join(sorted(folders)), ""),
        "sources": (",".join(sorted(sources)), ""),
    }
    words = [f"{key}={value}" for key, (value, default) in settings.items() if value != default]
    words += [] if conditions.dataset in USUAL_DATA else ["text=FILE" if entry.context else "data_dir=FOLDER"]
    return [*words, "--configfile", "NETWORKS.yaml"] if is_own else words


def _device(rows: Sequence[Row]) -> list[str]:
    devices = sorted({row.entry.device for row in rows})
    return [f"device={','.join(devices)}"] if devices not in ([], ["cpu"]) else []


def command(rows: Sequence[Row], runners: Mapping[str, Runner]) -> str:
    """Gives the command that measures one contest. Words in capitals stand for the reader's own paths."""
    entry, devices = rows[0].entry, {row.entry.device for row in rows}
    usual = {x.name for x in runners.values() for device in devices if x.runs_unnamed(entry.conditions.model, device)}
    if not entry.checkpoint:
        usual -= {x.name for x in runners.values() if all(setup.only_checkpoints for setup in x.setups.values())}
    words = _device(rows)
    if _runners(rows) != ",".join(sorted(usual)):
        words.append(f"runners={_runners(rows)}")
    most_rounds = max(len(row.entry.rounds) for row in rows)
    if most_rounds and not any(round_.adaptive for row in rows for round_ in row.entry.rounds):
        words.append(f"rounds={most_rounds}")
    return shlex.join([*_RUN, "--config", *words, *_settings(rows, runners)])


def study_command(name: str, rows: Sequence[Row] = ()) -> str:
    """Gives the command that measures a study, or only the runners of these rows in it."""
    only = ["--config", f"runners={_runners(rows)}", *_device(rows)] if rows else []
    return shlex.join([*_RUN, f"results/studies/{name}.csv", *only])


def row_command(row: Row, rival: Row | None, runners: Mapping[str, Runner]) -> str:
    """Gives a command that ends in a row's verdict: against its rival if it has one, and else the check's."""
    entry, rows = row.entry, [row, rival] if rival else [row]
    if entry.cut:
        words, rows = ["profile", _side(row)], [row]
    elif entry.study and entry.own_network:  # only the study has the network
        return study_command(entry.study, rows)
    elif rival:
        elsewhere = f"+device={rival.entry.device}" if rival.entry.device != entry.device else ""
        words = ["compare", _side(rival) + elsewhere, _side(row), "--margin", f"{100 * SAME_WITHIN:g}"]
    else:
        went_wrong_later = entry.status == "wrong" and row.parity and row.parity.score <= row.parity.limit
        words = ["check", _side(row), *(["--full"] if went_wrong_later else [])]
    return shlex.join(["samestep", *words, "--config", *_device([row]), *_settings(rows, runners)])
