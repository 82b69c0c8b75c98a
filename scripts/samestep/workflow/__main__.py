"""What Snakemake's jobs run: `python -m samestep.workflow JOB ARGUMENTS LOG -- INPUTS`. Each imports only its own."""

import os
import sys
import time
from pathlib import Path

from samestep.errors import exit_on_user_error
from samestep.workflow.logs import copied_to
from samestep.workflow.run import Run, table_name


def run_job(run: Run, words: list[str], log: Path) -> None:
    match words:
        case ["build", name]:
            from samestep.workflow.preparing import prepare

            prepare(run, name, log)
        case ["look", cell]:
            from samestep.workflow.measuring import look

            look(run, cell)
        case ["race", table, name]:
            from samestep.workflow.measuring import race

            race(run, table, name)
        case ["tabulate", *named]:
            from samestep.workflow.results import rewrite_table, tabulate

            study = "".join(named)
            if plan := run.plan(table_name(study)):
                tabulate(run, plan)
            else:
                rewrite_table(study)
        case ["report" | "publish" as job]:
            from samestep.store.moving import publish_records
            from samestep.workflow.publishing import note_writer, publish

            if job == "publish":
                publish_records()
            settings = run.settings()
            publish(settings.runner_dirs, settings.feature, settings.prose)
            if job == "report":
                note_writer(run.name)
        case _:
            sys.exit(__doc__)


def touch_inputs_from_the_future(inputs: list[str]) -> None:
    """Snakemake aborts if an output is older than an input, as it is when the clock steps back, which WSL's does."""
    for path in inputs:
        if os.path.exists(path) and os.stat(path).st_mtime > time.time():
            os.utime(path)


def main() -> None:
    end = sys.argv.index("--")
    *words, log = sys.argv[1:end]
    with exit_on_user_error(), copied_to(Path(log)):
        run_job(Run.current(), words, Path(log))
        touch_inputs_from_the_future(sys.argv[end + 1 :])


main()
