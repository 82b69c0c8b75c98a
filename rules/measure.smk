rule look:
    """Checks one cell and takes a first look at its speed. The key changes with all that decides a measurement."""
    input:
        targets.to_look,
    output:
        targets.run.looked("{runner}/{model}/{device}/{key}"),
    log:
        "results/logs/{runner}/{model}/{device}/{key}.log",
    priority: 1
    resources:
        machine=MACHINE,
        cpus_per_task=targets.threads,
    shell:
        job("look {wildcards.runner}/{wildcards.model}/{wildcards.device}/{wildcards.key}")


rule race:
    """Spends the budget of one model and device on the comparisons that are still open."""
    input:
        targets.to_race,
    output:
        f"{targets.run.folder}/raced/{{table}}/{{model}}/{{device}}.txt",
    log:
        "results/logs/{table}-{model}-{device}.log",
    resources:
        machine=MACHINE,
        cpus_per_task=targets.threads,
    shell:
        job("race {wildcards.table} {wildcards.model}/{wildcards.device}")
