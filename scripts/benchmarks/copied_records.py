"""A long history for the benchmarks, made of copies of the published records."""

import json
from datetime import datetime, timedelta
from pathlib import Path

from samestep import paths
from samestep.hardware.host import default_label

COPIES = 100


def write_copies(folder: Path, of_other_hosts: bool = False) -> None:
    """Writes them as if this host had measured them again on each of many days, or else as many hosts had."""
    folder.mkdir(parents=True)
    label = default_label()
    for path in (paths.WORKFLOW / paths.PUBLISHED_RECORDS).glob("*.json"):
        record = json.loads(path.read_text())
        for copy in range(COPIES):
            for entry in record["cells"]:
                entry["conditions"]["host"], entry["key"] = f"host-{copy}" if of_other_hosts else label, f"copy-{copy}"
                for round_ in entry["rounds"]:  # no two copies share timings
                    round_["slices"] = [(steps, 1.0001 * seconds) for steps, seconds in round_.get("slices", ())]
                for name in entry.keys() & {"date", "recorded"}:
                    entry[name] = entry[name] and (datetime.fromisoformat(entry[name]) - timedelta(days=1)).isoformat()
            (folder / f"{copy}-{path.name}").write_text(json.dumps(record))
