"""Whether a runner's manifest allows a cell, and the reason that its row gives if not."""

from samestep.errors import CellError
from samestep.network.networks import Network
from samestep.plan.cells import Problem
from samestep.plan.manifests import Runner, Setup
from samestep.sources.local import release
from samestep.sources.source import Source
from samestep.terms import BASIC_LAYER_TYPES, Device, Extra


def _left_out(setup: Setup, network: Network, device: Device) -> str | None:
    """Why the runner cannot be sent this network: first what its framework lacks, and then what is only not written."""
    has: set[str] = {"flatten", *setup.layers, *setup.optimizers, *(() if network.trains else setup.forward_only)}
    if setup.protocol == 1:
        has &= {*BASIC_LAYER_TYPES, "sgd"}
    needs = network.needs
    if network.trains:
        needs.add(network.optimizer.name)
    missing = sorted(needs - has)
    if lacked := [why for name, why in setup.lacks.items() if name in missing]:
        return "; ".join(dict.fromkeys(lacked))
    if missing and set(missing) <= set(setup.forward_only):
        return f"it has {', '.join(missing)} on {device}, but not for training"
    if missing and set(missing) <= set(BASIC_LAYER_TYPES):
        return f"it has no {' or '.join(missing)} layer on {device}"
    if missing:
        return f"not written yet: this runner has no {', '.join(missing)} on {device}"
    if network.lacks_a_bias and setup.protocol == 1:
        return "not written yet: this runner speaks protocol 1, which has no layers without a bias"
    return None


def _is_too_old(source: Source | None, setup: Setup) -> bool:
    if not (source and source.version and setup.oldest):
        return False
    given, oldest = (release(version).revision for version in (source.version, setup.oldest))
    assert given and oldest
    return (*given.place, 0, 0, 0) < oldest.place


def supported(runner: Runner, device: Device, problem: Problem, extra: Extra | None, source: Source | None) -> Setup:
    """Gives the runner's setup for the device, or raises `unsupported`."""
    setup, network = runner.setups.get(device), problem.network
    if setup is None:
        reason = runner.about.candidate or f"it runs on {', '.join(runner.setups)}, and not on {device}"
    elif setup.unsupported:
        reason = setup.unsupported
    elif _is_too_old(source, setup):
        reason = f"this runner supports {runner.about.framework} {setup.oldest} and later, and no older release"
    elif network.task not in setup.tasks:
        reason = f"it does not {network.task}"
    elif setup.only_checkpoints and not network.checkpoint:
        reason = "it runs only checkpoints"
    elif why := _left_out(setup, network, device):
        reason = why
    elif problem.precision not in setup.precisions:
        reason = f"it has {', '.join(setup.precisions)} on {device}, and not {problem.precision}"
    elif extra and extra not in setup.abilities:
        reason = f"its manifest lacks the ability {extra}"
    else:
        return setup
    raise CellError("unsupported", reason)
