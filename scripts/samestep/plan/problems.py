"""From settings to problems: each network with its data, at each width, batch and precision."""

import functools
import math
from collections.abc import Iterator, Sequence

from samestep.data.datasets import Dataset, identify
from samestep.data.texts import identify_text
from samestep.errors import UserError
from samestep.hardware import host
from samestep.network.layers import walk
from samestep.network.networks import Network, resolve
from samestep.plan.cells import Problem
from samestep.plan.settings import Settings
from samestep.terms import Device

USUAL_BATCH = 128


def _check_batch(network: Network, dataset: Dataset, batch: int) -> None:
    count = dataset.train_count if network.trains else dataset.test_count
    if batch > count:
        samples = f"windows of {dataset.files[0] if dataset.files else 'text'}" if dataset.is_text else "images"
        raise UserError(f"batch={batch}, but {network.name} has only {count} {samples} to draw from")
    trained_at = batch if network.trains else network.training_batch or USUAL_BATCH
    norms = (layer for layer in walk(network.layers) if layer.type == "batchnorm")
    for number, layer in enumerate(norms, 1):
        if trained_at * math.prod(layer.input[1:]) == 1:
            raise UserError(
                f"network {network.name}: at batch 1, batchnorm number {number} gets one value for each channel, "
                "which has no variance; choose a larger batch"
            )


def _check_memory(network: Network, dataset: Dataset, batch: int) -> None:
    """The float64 reference needs the most: about eight copies of the weights, and what each layer keeps."""
    batch = max(batch, network.training_batch or 0)
    needed = 8 * (8 * network.size + 3 * batch * network.scratch) + 8 * dataset.train_count * math.prod(dataset.shape)
    if not network.trains:  # the whole test set's logits, from the runner and from the reference
        needed += 32 * dataset.test_count * math.prod(network.layers[-1].output)
    if needed > host.usable_memory():
        layers = list(walk(network.layers))
        worst = max(layers, key=lambda x: 8 * sum(math.prod(t.shape) for t in x.tensors) + 3 * batch * x.scratch)
        raise UserError(
            f"{network.label} at batch {batch} needs about {needed / 2**30:,.0f} GiB of memory, most of all for the "
            f"{worst.type} layer of shape {worst.output}, and this host has {host.usable_memory() / 2**30:.0f} GiB; "
            "choose a smaller network or batch"
        )


def _sized(settings: Settings) -> Iterator[tuple[Network, Dataset, int]]:
    @functools.cache
    def data(context: int | None) -> Dataset:
        return identify_text(settings.text_file, context) if context else identify(settings.data_folder)

    for model in settings.models:
        spec = settings.network(model)
        dataset = data(spec.context)
        for hidden in settings.hidden if spec.uses_hidden else settings.hidden[:1]:
            network = resolve(model, spec, dataset.shape, dataset.classes, hidden)
            for batch in (given or spec.batch or USUAL_BATCH for given in settings.batches):
                _check_batch(network, dataset, batch)
                _check_memory(network, dataset, batch)
                yield network, dataset, batch


def problems(settings: Settings, devices: Sequence[Device]) -> Iterator[tuple[Device, Problem]]:
    """Yields each problem with each device, or refuses a network that does not fit its data or this host."""
    training = {"epochs": settings.epoch_count, **settings.model_dump(include={"seed", "shuffle"})}
    for network, dataset, batch in _sized(settings):
        for device in devices:
            # The Neural Engine has nothing but fp16, so the default means that there.
            for precision in dict.fromkeys(
                "fp16" if (device, x) == ("ane", "fp32") else x for x in settings.precisions
            ):
                yield device, Problem(network=network, dataset=dataset, batch=batch, precision=precision, **training)
