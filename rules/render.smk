rule matrix:
    """Adds the new rounds to the records, and writes one row for each selected cell."""
    input:
        lambda _: targets.to_tabulate("", checkpoints.review.get),
    output:
        report(update("results/matrix.csv"), category="Tables"),
    log:
        "results/logs/matrix.log",
    localrule: True
    resources:
        machine=1,
    shell:
        job("tabulate")


rule study:
    """The same for one of the studies in the workflow's studies.yaml, or in the working folder's."""
    input:
        lambda wildcards: targets.to_tabulate(wildcards.study, checkpoints.review.get),
    output:
        report(update("results/studies/{study}.csv"), category="Studies"),
    log:
        "results/logs/study-{study}.log",
    localrule: True
    resources:
        machine=1,
    shell:
        job("tabulate {wildcards.study:q}")


rule report:
    """Writes all that is made from the records of every host."""
    input:
        lambda _: targets.to_report(),
    output:
        report(update("reports/frameworks-and-backends.md"), category="Report"),
        report(update("reports/index.html"), category="Report"),
        report(update("results/all.csv"), category="Tables"),
        report(update("results/history.csv"), category="Tables"),
        report(update(directory("reports/figures")), patterns=["{figure}.svg"], category="Figures"),
    log:
        "results/logs/report.log",
    localrule: True
    resources:
        machine=1,
    shell:
        job("report")


rule publish:
    """Measures the matrix and the studies, moves the records into reports/records, and writes the report."""
    input:
        lambda _: targets.to_publish(),
    log:
        "results/logs/publish.log",
    localrule: True
    resources:
        machine=1,
    shell:
        job("publish")
