rule matrix:
    """Writes one row for each selected cell, from the log."""
    input:
        lambda _: targets.to_tabulate(""),
    output:
        report(update("results/matrix.csv"), category="Tables"),
    log:
        "results/logs/matrix.log",
    localrule: True
    resources:
        machine=1,
    params:
        writer=lambda _: targets.writer(""),
    shell:
        job("tabulate")


rule study:
    """The same for one of the studies in the workflow's studies.yaml, or in the working folder's."""
    input:
        lambda wildcards: targets.to_tabulate(wildcards.study),
    output:
        report(update("results/studies/{study}.csv"), category="Studies"),
    log:
        "results/logs/study-{study}.log",
    localrule: True
    resources:
        machine=1,
    params:
        writer=lambda wildcards: targets.writer(wildcards.study),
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
    params:
        writer=lambda _: targets.reporter(),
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
