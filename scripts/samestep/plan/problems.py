"""From settings to problems: each network with its data, at each width, batch and precision."""

import functools
import math
import re
import sys
from collections.abc import Iterator, Sequence

from samestep.checkpoints.files import TOKENIZER, as_folder
from samestep.checkpoints.reading import check_tensors, open_checkpoint, refusals_of, written_out
from samestep.data.datasets import Dataset, identify
from samestep.data.made_up import describe_made_up
from samestep.data.texts import identify_text
from samestep.errors import UserError
from samestep.hardware import host
from samestep.network.layers import walk
from samestep.network.networks import Checkpoint, Network, NetworkSpec, resolve
from samestep.network.rewriting import LAYERS
from samestep.plan.cells import Problem
from samestep.plan.settings import Settings
from samestep.terms import Device

USUAL_BATCH = 128
_MADE_UP_CLASSES = 10


def _check_batch(network: Network, dataset: Dataset, batch: int) -> None:
    count = dataset.train_count if network.trains else dataset.test_count
    if batch > count:
        samples = f"windows of {dataset.files[0] if dataset.files else 'text'}" if dataset.is_text else "images"
        raise UserError(f"batch={batch}, but {network.name} has only {count} {samples} to draw from")
    trained_at = batch if network.trains else network.training_batch or USUAL_BATCH
    norms = (layer for layer in walk(network.layers) if layer.type == "batchnorm")
    for number, layer in enumerate(norms if network.trains or dataset.scored else (), 1):
        if trained_at * math.prod(layer.input[1:]) == 1:
            raise UserError(
                f"network {network.name}: at batch 1, batchnorm number {number} gets one value for each channel, "
                "which has no variance; choose a larger batch"
            )


def _check_memory(problem: Problem) -> None:
    """Refuses a network whose weights, or one of whose samples, this host cannot hold."""
    network, dataset = problem.network, problem.dataset
    trained_here = network.trains or (dataset.scored and problem.epochs)
    layers = list(walk(network.layers))

    def need(weights: int, values: int) -> int:
        """In float64, training takes about eight copies of the weights. Otherwise a runner's two in fp32 take most."""
        return 8 * (8 * weights + 3 * values) if trained_here else 8 * (weights + 3 * values)

    kept = network.scratch if trained_here else max(layer.scratch for layer in layers)
    needed = need(network.size, kept) + 8 * dataset.train_count * math.prod(dataset.shape)
    if not network.trains:  # the logits of a trial or of the whole test set, from the runner and from the reference
        needed += 32 * (dataset.test_count if dataset.scored else 3 * problem.batch) * math.prod(layers[-1].output)
    if needed > host.usable_memory():
        worst = max(layers, key=lambda x: need(sum(math.prod(t.shape) for t in x.tensors), x.scratch))
        raise UserError(
            f"{network.label} at batch {problem.batch} needs about {needed / 2**30:,.0f} GiB of memory, "
            f"most of all for the {worst.type} layer of shape {worst.output}, and this host has "
            f"{host.usable_memory() / 2**30:.0f} GiB; choose a smaller network"
        )


def _public_name(model: str) -> str:
    """Gives a folder by its last part alone, since records are published."""
    if "/" not in model:
        return model
    with refusals_of(model):
        folder = as_folder(model)
    return "./" + (re.sub(r"[^\w.-]+", "-", folder.name, flags=re.ASCII)[:96] or "-") if folder else model


def on_made_up_data(name: str, spec: NetworkSpec, hidden: int, checkpoint: Checkpoint | None = None) -> Network:
    if not spec.input:
        return resolve(name, spec, (spec.windows,), spec.vocabulary or 0, hidden, checkpoint)
    if len(spec.input) == 1:  # a flat sample travels as an image of one row
        layers = LAYERS.validate_python(["flatten", *spec.layers])
        spec = spec.model_copy(update={"input": (1, 1, *spec.input), "layers": layers})
    return resolve(name, spec, spec.input or (), _MADE_UP_CLASSES, hidden, checkpoint)


def _from_a_checkpoint(name: str, spec: NetworkSpec) -> tuple[Network, NetworkSpec]:
    assert spec.checkpoint
    opened = open_checkpoint(spec.checkpoint, spec.revision)
    written = written_out(spec, opened.blueprint)
    network = on_made_up_data(name, written, 0, opened.listing.checkpoint)
    with refusals_of(spec.checkpoint):
        check_tensors(opened, network)
    if opened.left_out:
        print(f"samestep: {name} runs without its head ({', '.join(opened.left_out)})", file=sys.stderr)
    return network, written


def _sized(settings: Settings) -> Iterator[tuple[Network, Dataset, int]]:
    @functools.cache
    def real_data(context: int) -> Dataset:
        return identify_text(settings.text_file, context) if context else identify(settings.data_folder)

    names = [_public_name(model) for model in settings.models]
    if twice := next((name for name in names if names.count(name) > 1), None):
        raise UserError(f"two models would be called {twice}; give each a name under `networks`")
    for name, spec in zip(names, map(settings.network, settings.models), strict=True):
        for hidden in settings.hidden if spec.uses_hidden else settings.hidden[:1]:
            dataset, tokenizer = None, None
            if spec.checkpoint:
                network, spec = _from_a_checkpoint(name, spec)
                if network.context and network.checkpoint and TOKENIZER in network.checkpoint.files:
                    tokenizer = network.checkpoint
            elif spec.input or spec.vocabulary:
                network = on_made_up_data(name, spec, hidden)
            else:
                dataset = real_data(spec.windows)
                network = resolve(name, spec, dataset.shape, dataset.classes, hidden)
            usual = spec.batch or (1 if network.prompt else USUAL_BATCH)
            for batch in (given or usual for given in settings.batches):
                yield network, dataset or describe_made_up(network, batch, settings.text_file, tokenizer), batch


def problems(settings: Settings, devices: Sequence[Device], must_fit: bool = True) -> Iterator[tuple[Device, Problem]]:
    """Yields each problem with each device, or refuses a network that does not fit its data or this host."""
    for network, dataset, batch in _sized(settings):
        _check_batch(network, dataset, batch)
        training = {"epochs": settings.epoch_count if dataset.scored else 0, "seed": settings.seed}
        problem = Problem(
            network=network, dataset=dataset, batch=batch, precision="fp32", shuffle=settings.shuffle, **training
        )
        if must_fit:
            _check_memory(problem)
        for device in devices:
            # The Neural Engine has nothing but fp16, so the default means that there.
            precisions = ("fp16" if (device, x) == ("ane", "fp32") else x for x in settings.precisions)
            for precision in dict.fromkeys(precisions):
                yield device, problem.model_copy(update={"precision": precision})
