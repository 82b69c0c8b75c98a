"""`samestep report`."""

from samestep.cli.options import Config, ConfigFile, settings_to_show


def report(config: Config = None, configfile: ConfigFile = None) -> None:
    """Write the report and results/all.csv from results/records/ and reports/records/. Measures nothing."""
    from samestep.workflow.publishing import publish

    settings = settings_to_show(config, configfile)
    publish(settings.runner_dirs, settings.feature, settings.prose)
