"""`samestep show`: a model's layers, size and arithmetic, and which runners can run it."""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Annotated

import typer

from samestep.cli.options import Config, ConfigFile, settings_from
from samestep.errors import CellError
from samestep.network.layers import Branches, Layer, walk
from samestep.network.rewriting import written_layers
from samestep.plan.abilities import supported
from samestep.plan.cells import Problem
from samestep.plan.manifests import Runner, find_runners
from samestep.plan.problems import problems
from samestep.terms import Device

_LONGEST_BLOCK = 8  # of layers, among which repetitions are looked for


def _repetitions(layers: Sequence[Layer]) -> tuple[int, int]:
    """Gives the length of the block with which these layers begin, and how often it stands there."""
    for length in range(1, _LONGEST_BLOCK + 1):
        blocks = (layers[at : at + length] for at in range(0, len(layers), length))
        count = len(list(itertools.takewhile(layers[:length].__eq__, blocks)))
        if count > 1:
            return length, count
    return 1, 1


def _line(layer: Layer, indent: str) -> dict[str, str]:
    (written,) = [layer.type] if isinstance(layer, Branches) else written_layers([layer])
    sizes = written[layer.type] if isinstance(written, dict) else ""
    if isinstance(sizes, dict):
        sizes = " ".join(f"{key}={value}".lower() for key, value in sizes.items())
    weights = sum(math.prod(tensor.shape) for inner in walk([layer]) for tensor in inner.tensors)
    flop = sum(inner.flop for inner in walk([layer]))
    return {
        "layer": f"{indent}{layer.type} {sizes}".rstrip(),
        "output": "x".join(map(str, layer.output)),
        "weights": f"{weights:,}" if weights else "",
        "MFLOP": f"{flop / 1e6:,.2f}" if flop else "",
    }


def _lines(layers: Sequence[Layer], indent: str = "") -> Iterator[dict[str, str]]:
    blank = dict.fromkeys(("layer", "output", "weights", "MFLOP"), "")
    while layers:
        length, count = _repetitions(layers)
        if count > 1:
            yield blank | {"layer": f"{indent}{count} times:"}
            yield from _lines(layers[:length], f"{indent}  ")
        else:
            yield _line(layers[0], indent)
            if isinstance(layers[0], Branches):
                yield from _lines(layers[0].body, f"{indent}  ")
                if layers[0].shortcut:
                    yield blank | {"layer": f"{indent}and beside that:"}
                    yield from _lines(layers[0].shortcut, f"{indent}  ")
        layers = layers[length * count :]


def _who_can(problem: Problem, device: Device, runners: Mapping[str, Runner]) -> Iterator[str]:
    by_reason: dict[str, list[str]] = {"": []}
    for runner in (runner for runner in runners.values() if device in runner.setups):
        try:
            supported(runner, device, problem, extra=None, source=None)
            by_reason[""].append(runner.name)
        except CellError as error:
            by_reason.setdefault(error.reason, []).append(runner.name)
    yield f"On {device}, these can run it: {', '.join(by_reason.pop('')) or 'none'}."
    for reason, names in by_reason.items():
        yield f"  Not {', '.join(names)}: {reason}"


def show(
    model: Annotated[str, typer.Argument(help="A built-in model, one of yours, or a checkpoint's name or folder.")],
    config: Config = None,
    configfile: ConfigFile = None,
) -> None:
    """Show a model's layers, shapes, size and FLOP, and which runners can run it. No weights are downloaded."""
    from samestep.render.profiles import as_text

    settings = settings_from(config, configfile, models=model)
    runners = find_runners(settings.runner_dirs)
    devices = [device for device in settings.device if device != "all"] or ["cpu"]
    for device, problem in problems(settings, devices, must_fit=False):
        network, unit = problem.network, "token" if problem.network.prompt else "sample"
        shape = "x".join(map(str, problem.dataset.shape))
        takes = (
            f"{network.prompt} tokens, and then {network.context - network.prompt} more" if network.prompt else shape
        )
        print(f"{network.label}: {network.task}, at batch {problem.batch}, on {takes} ({problem.dataset.name})")
        size = f"{network.size:,} weights, {4 * network.size / 1e6:,.1f} MB in fp32"
        print(f"{size}; {network.flop / 1e6:,.1f} MFLOP a {unit}")
        print(f"\n{as_text(list(_lines(network.layers)))}\n")
        print(*_who_can(problem, device, runners), sep="\n")
