"""From a checkpoint to a network of the grammar, and to its weights."""

import contextlib
import functools
import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from samestep.checkpoints import bert, files, gpt2, llama, resnet
from samestep.checkpoints.blueprint import Array, Blueprint, Config, Refusal
from samestep.checkpoints.files import Listing
from samestep.errors import UserError
from samestep.network.networks import Checkpoint, Network, NetworkSpec
from samestep.schema import validate

_FAMILIES = {"llama": llama.read, "qwen2": llama.read, "gpt2": gpt2.read, "bert": bert.read, "resnet": resnet.read}
_OLD_NAMES = {"gamma": "weight", "beta": "bias"}  # of a layer norm's tensors
_USUAL_CONTEXT = 128
_USUAL_BATCH = {"train": 4, "infer": 1, "generate": 1}
_FINE_TUNING_RATE = 1e-4


class Opened(NamedTuple):
    """A checkpoint whose config and headers have been read."""

    blueprint: Blueprint
    listing: Listing

    @property
    def stored_names(self) -> dict[str, str]:
        """Each tensor's name in its file, by the name that its family knows it by."""
        names = {}
        for stored in self.listing.tensors:
            module, _, last = stored.removeprefix(self.blueprint.prefix).rpartition(".")
            names[f"{module}.{_OLD_NAMES.get(last, last)}"] = stored
        return names

    @property
    def left_out(self) -> list[str]:
        """The heads that it has, and that its network lacks."""
        heads = (name for name in self.stored_names if re.fullmatch(self.blueprint.heads, name))
        return sorted({name.partition(".")[0] for name in heads})


@contextlib.contextmanager
def refusals_of(name: str) -> Iterator[None]:
    try:
        yield
    except Refusal as refusal:
        raise UserError(f"the checkpoint {name[:200]} {refusal}") from None


def _blueprint(config: Config) -> Blueprint:
    if config.get("auto_map"):
        raise Refusal("needs code of its own, which is never run")
    if config.get("quantization_config"):
        raise Refusal("is quantised, which is not implemented; name the model that it was made from")
    if config.get("architecture"):
        return resnet.read_timm(config)
    config.require(pruned_heads={})
    if not (read := _FAMILIES.get(family := str(config.get("model_type")))):
        raise Refusal(f"is of the family {family[:80]!r}; those known are {', '.join(_FAMILIES)}, and timm's ResNets")
    return read(config)


def open_checkpoint(name: str, revision: str | None) -> Opened:
    with refusals_of(name):
        config = files.config_of(name, revision)
        return Opened(_blueprint(Config(files.read_json(config))), files.listing_of(name, config))


def written_out(spec: NetworkSpec, blueprint: Blueprint) -> NetworkSpec:
    """Gives the network that a checkpoint stands for, with the user's own keys."""
    origin, task = f"the checkpoint {spec.checkpoint}", spec.task or blueprint.task
    if task == "generate" != blueprint.task:
        raise UserError(f"{origin} is no causal language model, so it cannot generate; it can `infer` and `train`")
    if spec.vocabulary or (spec.input and not blueprint.input) or (spec.context and blueprint.input):
        raise UserError(f"{origin} takes {'images, whose size is `input`' if blueprint.input else 'its own tokens'}")
    usual = {"task": task, "batch": _USUAL_BATCH[task], "learning_rate": _FINE_TUNING_RATE, "input": blueprint.input}
    if blueprint.longest_context and task != "generate":
        usual["context"] = min(_USUAL_CONTEXT, blueprint.longest_context)
    given = {key: value for key, value in spec if value is not None and key not in ("checkpoint", "revision")}
    written = validate(
        NetworkSpec, usual | given | {"layers": blueprint.layers, "vocabulary": blueprint.vocabulary}, origin
    )
    if blueprint.longest_context and written.windows > blueprint.longest_context:
        raise UserError(f"{origin} takes {blueprint.longest_context} tokens at most, and not {written.windows}")
    return written


def _tensors(opened: Opened, network: Network, read: Callable[[str], Array]) -> Iterator[Array]:
    """Yields each of the network's tensors, made from those that `read` gives."""
    names = opened.stored_names
    for source, tensor in zip(opened.blueprint.sources, network.tensors.values(), strict=True):
        if missing := next((name for name in source.names if name not in names), None):
            raise Refusal(f"lacks the tensor {missing}")
        stored = [read(names[name]) for name in source.names]
        try:
            made = source.convert(*stored)
            made = made[: network.context] if tensor.name == "position" else made
        except (ValueError, IndexError):
            made = np.empty(0)
        if made.shape != tensor.shape:
            raise Refusal(f"has {source.names[0]} in the shape {stored[0].shape}, which does not fit its config")
        yield made


def check_tensors(opened: Opened, network: Network) -> None:
    """Refuses tensors that are missing, misshapen or unknown, from their headers alone."""

    def stand_in(name: str) -> Array:
        stored = opened.listing.tensors[name]
        if stored.dtype not in files.BYTES:
            raise Refusal(f"has {name} in the format {stored.dtype}, and only {', '.join(files.BYTES)} are read")
        return np.broadcast_to(np.float32(0), stored.shape)

    blueprint = opened.blueprint
    used = {name for source in blueprint.sources for name in source.names}
    for _ in _tensors(opened, network, stand_in):
        pass
    for name in sorted(opened.stored_names.keys() - used):
        if not re.fullmatch(f"{blueprint.unused}|{blueprint.heads}", name):
            raise Refusal(f"has the tensor {name[:80]}, which belongs to something that is not implemented")


def read_weights(checkpoint: Checkpoint, network: Network) -> Iterator[Array]:
    """Yields the network's tensors in fp32, after downloading them if need be."""
    import ml_dtypes  # noqa: F401  (it gives NumPy the bfloat16 that safetensors asks for)
    from safetensors import safe_open

    opened = open_checkpoint(checkpoint.origin, checkpoint.commit or None)
    with refusals_of(checkpoint.origin), contextlib.ExitStack() as stack:
        if opened.listing.checkpoint != checkpoint:
            raise Refusal("changed during the run; run again")
        files.announce_download(opened.listing)
        folder = files.fetch(checkpoint, *checkpoint.files)
        shard = functools.cache(lambda file: stack.enter_context(safe_open(folder / file, "numpy")))

        def read(name: str) -> Array:
            tensor = shard(opened.listing.tensors[name].file).get_tensor(name).astype(np.float32)
            if not np.isfinite(tensor).all():
                raise Refusal(f"has NaN or infinity in {name}")
            return tensor

        yield from _tensors(opened, network, read)
