"""`samestep report`."""

from samestep.cli.options import Config, ConfigFile, settings_from


def report(config: Config = None, configfile: ConfigFile = None) -> None:
    """Write the report and results/all.csv from results/records/ and reports/records/. Measures nothing."""
    from samestep.workflow.publishing import publish

    settings = settings_from(config, configfile)
    publish(settings.runner_dirs, settings.feature, settings.prose)
