"""Takes into the records the rounds that the first release measured and never recorded, as after Ctrl-C.

It kept them in results/rounds/RECIPE/HARDWARE/, with nothing that gives their settings.
"""

import contextlib
import sys
from pathlib import Path

from samestep import paths
from samestep.files import digest
from samestep.hardware.devices import Hardware
from samestep.store import history
from samestep.store.entries import Entry
from samestep.store.records import Stray, write_record
from samestep.store.rounds import Round

_MARK = "recorded"


def unrecorded_folders() -> list[Path]:
    folders = (path.parent for path in sorted(paths.ROUNDS.glob("*/*/hardware.json")))
    return [folder for folder in folders if not (folder / _MARK).exists()]


def _key(folder: Path) -> str:
    return f"{folder.parent.name}-{folder.name}"


def _rounds(folder: Path) -> tuple[Round, ...]:
    rounds = []
    for path in folder.glob("[0-9]*.json"):
        with contextlib.suppress(ValueError):  # the first release took such a round as not measured
            rounds.append(Round.model_validate_json(path.read_bytes()))
    return tuple(sorted(rounds, key=lambda round_: round_.number))


def _completed(entry: Entry, rounds: tuple[Round, ...]) -> Entry:
    verdict = next((x for x in rounds if x.status != "ok"), rounds[0])
    changes = {"status": verdict.status, "reason": verdict.reason, "date": max(x.date for x in rounds)}
    return entry.model_copy(update=changes | {"rounds": rounds})


def _stray(folder: Path, rounds: tuple[Round, ...]) -> Stray:
    recipe = f"-{folder.parent.name[:8]}-"
    cell = next((log.name.partition(recipe)[0] for log in paths.LOGS.glob(f"*{recipe}*.log")), "")
    hardware = None
    with contextlib.suppress(ValueError):
        hardware = Hardware.model_validate_json((folder / "hardware.json").read_bytes())
    return Stray(key=_key(folder), cell=cell, hardware=hardware, rounds=rounds)


def record_left_rounds() -> None:
    """Adds them to the entry that has their key, or else keeps them as strays."""
    if not (folders := unrecorded_folders()):
        return
    keys = set(map(_key, folders))
    known = list(history.entries_of(x for x in history.headings() if x.key in keys))
    entries, strays = [], []
    for folder in folders:
        own, rounds = [entry for entry in known if entry.key == _key(folder)], _rounds(folder)
        if {x.date for x in rounds} <= {x.date for entry in own for x in entry.rounds}:
            continue
        entries += [_completed(entry, rounds) for entry in own]
        strays += [] if own else [_stray(folder, rounds)]
    if entries or strays:
        content = digest([x.content for x in entries], [x.model_dump(mode="json") for x in strays])
        write_record(path := paths.RECORDS / f"first-release-{content[:8]}.json", entries, strays)
        print(f"Rounds that an earlier samestep left in {paths.ROUNDS} are now in {path}.", file=sys.stderr)
    for folder in folders:
        (folder / _MARK).touch()
