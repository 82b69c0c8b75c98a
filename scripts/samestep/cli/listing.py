"""`samestep list`: the runners, what this host can run, and the studies."""

from samestep.cli.options import Config, ConfigFile, settings_to_show
from samestep.errors import CellError
from samestep.hardware import devices, host
from samestep.plan.manifests import Runner, find_runners
from samestep.plan.programs import Programs
from samestep.plan.studies import read_studies
from samestep.prepare.system import require_system
from samestep.terms import DEVICES, Device


def obstacle(runner: Runner, device: Device, programs: Programs) -> str:
    """Why a runner would not start on a device that this host has, as far as that shows without building."""
    setup = runner.setups[device]
    try:
        environment = programs.make(runner.folder, setup, device).environment
        if environment and not (environment.existing and environment.existing.is_file()):
            require_system(environment)
    except CellError as error:
        return error.reason
    return setup.unsupported


def list_runners(config: Config = None, configfile: ConfigFile = None) -> None:
    """Show every runner, its devices, those on which this host can run it, and every study."""
    from rich.table import Table

    from samestep.render.console import plain_console

    settings = settings_to_show(config, configfile)
    found = {device: hardware for device in DEVICES if (hardware := devices.probe(device))}
    programs = Programs(host.host_platform(), settings.existing, found.get("cuda"))
    table = Table("runner", "runs here on", "elsewhere on", "what it does", box=None, pad_edge=False)
    table.columns[0].no_wrap = True
    for runner in find_runners(settings.runner_dirs).values():
        here = [device for device in runner.setups if device in found and not obstacle(runner, device, programs)]
        elsewhere = [device for device, setup in runner.setups.items() if device not in here and not setup.unsupported]
        about = f"Candidate: {runner.about.candidate}" if runner.about.candidate else runner.about.summary
        table.add_row(runner.name, " ".join(here) or "-", " ".join(elsewhere) or "-", about)
    console = plain_console()
    console.print(table)
    (studies := read_studies()).mention_mistakes()
    table = Table("study", "what it asks", box=None, pad_edge=False)
    table.columns[0].no_wrap = True
    for name, study in studies.usable.items():
        table.add_row(name, study.question)
    console.print()
    console.print(table)
    console.print("\nDevices here: " + ", ".join(f"{device} ({found[device].processor})" for device in found))
