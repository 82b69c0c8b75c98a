rule measure:
    """One round of one cell, alone on the machine. The key changes with all that decides the round."""
    input:
        targets.to_measure,
    output:
        update("results/rounds/{runner}/{model}/{device}/{key}/{round}.json"),
    log:
        "results/logs/{runner}/{model}/{device}/{key}/{round}.log",
    wildcard_constraints:
        round=NAME,
    priority: targets.priority
    resources:
        machine=MACHINE,
        cpus_per_task=targets.threads,
    shell:
        job("measure {output:q}")


checkpoint review:
    """Lists further rounds: in place of those in which the machine was busy, and where they do not decide."""
    input:
        targets.to_review,
    output:
        f"{targets.run.folder}/{{table}}/review-{{number}}.txt",
    log:
        "results/logs/{table}/review-{number}.log",
    localrule: True
    resources:
        machine=1,
    shell:
        job("review {wildcards.table:q} {output:q}")
