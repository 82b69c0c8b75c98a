"""The command that repeats a row, or a table."""

import functools
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path

from samestep import paths
from samestep.analyse.rows import Row
from samestep.network.built_in import BUILT_IN
from samestep.plan.manifests import Runner
from samestep.render.text import USUAL_DATA


@functools.cache
def _place(folder: Path | None, here: Path) -> str:
    """What `runner_dirs` must hold to find a runner. No path outside the working folder is published."""
    if folder and folder.is_relative_to(paths.RUNNERS.resolve()):
        return ""
    return folder.relative_to(here).as_posix() if folder and folder.is_relative_to(here) else "FOLDER"


def _selector(row: Row) -> str:
    """How the setting `runners` names a row."""
    entry = row.entry
    if not entry.at or (entry.version_of and not entry.version_of.lineage):
        name = row.runner
    else:
        name = f"{entry.runner}@PATH" + (f"#{entry.at}" if entry.version_of else "") + entry.overrides
    return f'"{name}"' if "," in name else name


def command(rows: Sequence[Row], runners: Mapping[str, Runner]) -> str:
    """The command that measures these rows of one contest. Words in capitals stand for the reader's own paths."""
    entry, conditions = rows[0].entry, rows[0].entry.conditions
    devices, model = sorted({row.entry.device for row in rows}), conditions.model
    built_in = not entry.own_network
    usual = {x.name for x in runners.values() for device in devices if x.runs_unnamed(conditions.model, device)}
    usual -= {
        x.name for x in runners.values() if not entry.checkpoint and all(s.only_checkpoints for s in x.setups.values())
    }
    known = (runners.get(row.entry.runner) for row in rows)
    folders = {_place(runner.folder if runner else None, Path.cwd()) for runner in known} - {""}
    adaptive = any(x.adaptive for row in rows for x in row.entry.rounds)
    settings = {
        "device": (",".join(devices), "cpu"),
        "runners": (",".join(sorted(set(map(_selector, rows)))), ",".join(sorted(usual))),
        "models": (conditions.model, None),
        "hidden": (conditions.hidden or 128, 128),
        "batch": (conditions.batch, BUILT_IN[model].get("batch", 128) if built_in and model in BUILT_IN else None),
        "precision": (conditions.precision, "fp32"),
        "shuffle": (str(conditions.shuffle).lower(), "true"),
        "epochs": (entry.epochs, 0 if entry.checkpoint else 2),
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


def study_command(name: str, rows: Sequence[Row] = ()) -> str:
    """The command that measures a study, or only the runners of these rows in it."""
    only = [f"runners={','.join(sorted(set(map(_selector, rows))))}"] if rows else []
    only += [f"device={device}" for device in {row.entry.device for row in rows[:1]} - {"cpu"}]
    target = f"results/studies/{name}.csv"
    return shlex.join(["snakemake", "--cores", "4", target, *["--config"] * bool(only), *only])
