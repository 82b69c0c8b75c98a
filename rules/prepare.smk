rule build:
    """Fills one entry of the user cache: an environment with its build, or the reference's answers for a model."""
    output:
        targets.run.built("{name}"),
    log:
        "results/logs/build/{name}.log",
    priority: 2
    localrule: True
    resources:
        machine=1,
    shell:
        job("build {wildcards.name:q}")
