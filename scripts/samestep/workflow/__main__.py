"""What Snakemake's jobs run: `python -m samestep.workflow JOB ARGUMENTS LOG -- INPUTS`. Each imports only its own."""

import contextlib
import sys
from pathlib import Path

from samestep.errors import exit_on_user_error
from samestep.workflow.logs import copied_to
from samestep.workflow.run import Run, backdate, table_name

*words, log = sys.argv[1 : sys.argv.index("--")]
inputs = sys.argv[sys.argv.index("--") + 1 :]

with contextlib.ExitStack() as stack:
    stack.enter_context(exit_on_user_error())
    stack.enter_context(copied_to(Path(log)))
    run = Run.current()
    match words:
        case ["prepare", name]:
            from samestep.workflow.work import prepare

            prepare(run, name, Path(log))
        case ["measure", output]:
            from samestep.workflow.work import measure

            measure(run, Path(output), Path(log))
        case ["review", table, output]:
            from samestep.workflow.review import review

            review(run, table, Path(output))
        case ["tabulate", *named]:
            from samestep.workflow.results import tabulate, write_table

            if plan := run.plan(table_name(study := "".join(named))):
                tabulate(run, plan)
                (run.folder / f"{table_name(study)}.written").touch()
            else:
                write_table(study)
        case ["report" | "publish" as job]:
            from samestep.workflow.publishing import publish, publish_records

            if job == "publish":
                publish_records()
            settings = run.settings()
            publish(settings.runner_dirs, settings.feature, settings.prose)
        case _:
            sys.exit(__doc__)
    backdate(inputs)
