# Trains the same networks in every framework, and ranks those that compute the same thing. See config.yaml.

import sys

sys.path.insert(0, f"{workflow.basedir}/scripts")

from samestep.workflow.targets import MACHINE, Targets, job

targets = Targets(workflow, logger)
workflow.register_resource("machine", MACHINE)


envvars:
    "SAMESTEP_RUN",


rule all:
    input:
        "results/matrix.csv",
        "reports/frameworks-and-backends.md",


rule prepare:
    """Builds the environments, runners and data that the matrix needs, and measures nothing."""
    input:
        lambda _: targets.to_prepare(),


include: "rules/prepare.smk"
include: "rules/measure.smk"
include: "rules/render.smk"


onstart:
    targets.start()


onsuccess:
    targets.finish()
