"""The faults that the reference knows, each with the words that name it. docs/parity.md lists them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, replace
from functools import partial
from typing import Any, NamedTuple

from samestep.diagnose import planted
from samestep.diagnose.planted import OtherAdam, OtherSgd, Planted
from samestep.network.layers import Branches, Layer, Norm, walk
from samestep.reference import passes, rounding, updates
from samestep.reference.attention import Attention
from samestep.reference.model import Pass
from samestep.terms import Precision

_FORMATS: dict[Precision, str] = {"tf32": "TF32 or fp16", "bf16": "bf16"}  # the first two keep as many bits
_MOST_RESIDUALS = 12
_ROTARY_BASES = (1e4, 1e5, 5e5, 1e6)  # those in common use


class Fault(NamedTuple):
    name: str
    planted: Planted
    rough: bool = False  # rounding, which two programs never do quite alike


class Family(NamedTuple):
    """A fault with a value to fit."""

    name: Callable[[float], str]
    planted: Callable[[float], Planted]
    right: float  # the value at which there is no fault
    probe: float  # one at which there is
    by_rounding: tuple[float, float] = (0, 0)  # values between these are not named, since rounding can act the same


def _setting(right: Planted, kinds: Sequence[str], key: str) -> Callable[[float], Planted]:
    def plant(value: float) -> Planted:
        return right.with_layers(lambda x: [x.model_copy(update={key: value}) if x.type in kinds else x])

    return plant


def _in_attention(right: Planted) -> Iterator[Fault | Family]:
    def other(attention: Attention, **more: Pass) -> Planted:
        return replace(right, passes={"attention": attention} | more)

    layer, prompt = next((x for x in walk(right.network.layers) if x.type == "attention"), None), right.network.prompt
    if not layer:
        return
    mask = "no causal mask" if layer.causal else "a causal mask, where there should be none"
    yield Fault(mask, _setting(right, ["attention"], "causal")(not layer.causal))
    yield Fault("no attention scale", other(planted.Unscaled()))
    if 1 < layer.key_heads < layer.heads:
        yield Fault("key heads that are tiled, where each should be repeated", other(planted.TiledKeyHeads()))
    if layer.rotary:
        yield Fault("interleaved rotary positions, where halves should be paired", other(planted.InterleavedRotary()))
        name, plant = "a rotary base of {:,.0f}".format, _setting(right, ["attention"], "rotary")
        yield from (Fault(name(base), plant(base)) for base in _ROTARY_BASES if base != layer.rotary)
        yield Family(name, plant, layer.rotary, 1.1 * layer.rotary)
    if prompt:
        for shifted in (planted.ShiftedPositions(prompt, 1), planted.ShiftedPositions(prompt, -1)):
            yield Fault("positions that are off by one after the prompt", other(shifted, embedding=shifted.embedding))
        for first in (0, prompt):
            yield Fault("a key-value cache kept in fp16", other(planted.HalfCache(first)), rough=True)


def _in_layers(right: Planted, training: bool) -> Iterator[Fault | Family]:
    kinds = right.network.kinds
    others: dict[str, dict[str, Any]] = {
        "tanh GELU": {"gelu": passes.gelu_tanh},
        "the exact GELU": {"gelu-tanh": passes.gelu},
        "sigmoid GELU": {"gelu": planted.sigmoid_gelu},
        "flattening with channels last": {"flatten": planted.flatten_channels_last},
        "flipped kernels (a true convolution)": {"conv": planted.flipped_conv},
        "the unbiased variance in the normalisation": {
            "batchnorm": partial(passes.batchnorm, correction=1),
            "layernorm": partial(passes.layernorm, correction=1),
        },
    }
    if training:
        others["a max-pool that gives the whole gradient to each tie"] = {"maxpool": planted.maxpool_to_every_tie}
        by_share = partial(planted.maxpool_to_every_tie, times_their_share=True)
        others["a max-pool whose gradient is multiplied by the share of its window that ties"] = {"maxpool": by_share}
        others["a biased running variance"] = {"batchnorm": planted.biased_running_variance}
    yield from (Fault(name, replace(right, passes=own)) for name, own in others.items() if kinds & own.keys())
    yield from _in_attention(right)
    if norms := [layer for layer in walk(right.network.layers) if isinstance(layer, Norm)]:
        name, own = "a norm's epsilon of {:g}".format, norms[0].epsilon
        plant = _setting(right, [layer.type for layer in norms], "epsilon")
        # Frameworks' defaults are tried outright, since the switches that this fault flips can mislead a fit.
        yield from (Fault(name(x), plant(x)) for x in (1e-3, 1e-5, 1e-6) if x != own)
        yield Family(name, plant, own, max(10 * own, 1e-6), by_rounding=(own / 10, 2 * own))
    if training and "batchnorm" in kinds:
        name = "running statistics that move by a share of {:g}".format
        yield Family(name, _setting(right, ["batchnorm"], "momentum"), 0.1, 0.2)
    plain = [x for x in walk(right.network.layers) if x.type == "residual" and not x.shortcut]
    choices = [plain, *([x] for x in plain[:_MOST_RESIDUALS])] if len(plain) > 1 else [plain] * len(plain)
    for chosen in choices:
        without = right.with_layers(partial(_without_shortcut, chosen))
        yield Fault(f"a dropped residual connection ({len(chosen)} of {len(plain)})", without)


def _without_shortcut(chosen: Sequence[Branches], layer: Layer) -> Sequence[Layer]:
    """Repetitions give equal layers, so each is known by its identity."""
    return next((x.body for x in chosen if x is layer), [layer])


def _in_rounding(right: Planted) -> Iterator[Fault]:
    for precision, name in _FORMATS.items():
        arithmetic = rounding.ARITHMETIC[precision]
        pixels = right.pixels if right.network.context else arithmetic.operands
        both = replace(right, passes=planted.with_rounded_weights(arithmetic.operands), pixels=pixels)
        yield Fault(f"weights and inputs rounded to {name}", both, rough=True)
        yield Fault(f"products in {name}", replace(right, arithmetic=arithmetic), rough=True)


def _scaled(factor: float, rate_is_right: bool) -> str:
    size = f"{factor:g} times too large" if factor > 1 else f"{factor:g} times the right size"
    if rate_is_right:
        return f"gradients {size}"
    same = f"dampening of {1 - factor:.3g} from the first step on" if factor < 1 else "gradients scaled as much"
    return f"a learning rate {size} (or {same}, which is the same)"


def _in_sgd(right: Planted, update: updates.Sgd, batch: int, rate_is_right: bool) -> Iterator[Fault | Family]:
    def other(**changes: Any) -> Planted:
        return replace(right, update=OtherSgd(**asdict(update) | changes))

    yield Fault("no momentum", other(momentum=0))
    for count in {batch, batch * (right.network.context or 1)} - {1}:
        yield Fault("a loss that is summed over the batch", other(rate=count * update.rate))
    yield Fault("Nesterov momentum", other(nesterov=True))
    yield Family(lambda x: _scaled(x, rate_is_right), lambda x: other(rate=x * update.rate), 1, 1.01)
    yield Family("momentum of {:g}".format, lambda x: other(momentum=x), update.momentum, 0.8)
    yield Family("dampening of {:g}".format, lambda x: other(dampening=x), 0, 0.05)
    yield Family("weight decay of {:g}".format, lambda x: replace(right, update=replace(update, decay=x)), 0, 1e-3)


def _in_adam(right: Planted, update: updates.AdamW) -> Iterator[Fault | Family]:
    def other(**changes: Any) -> Planted:
        return replace(right, update=OtherAdam(**asdict(update) | changes))

    first, second = update.betas
    yield Fault("Adam without bias correction", other(corrected=False))
    if update.epsilon_hat:
        yield Fault("Adam's epsilon added after the bias correction, against its manifest", other(epsilon_hat=False))
    else:
        name = "Adam's epsilon added before the bias correction, which a manifest may declare as `epsilon-hat`"
        yield Fault(name, other(epsilon_hat=True))
    yield Fault("L2 in place of decoupled decay", other(coupled=True))
    yield Fault("L2 on every tensor in place of decoupled decay", other(coupled=True, decays_all=True))
    yield Fault("decay on every tensor", other(decays_all=True))
    yield Family("a learning rate {:g} times the right one".format, lambda x: other(rate=x * update.rate), 1, 1.01)
    yield Family("weight decay of {:g}".format, lambda x: other(decay=x), update.decay, update.decay + 0.05)
    yield Family("Adam's epsilon at {:g}".format, lambda x: other(epsilon=x), update.epsilon, 10 * update.epsilon)
    yield Family("a first beta of {:g}".format, lambda x: other(betas=(x, second)), first, (first + 1) / 2)
    yield Family("a second beta of {:g}".format, lambda x: other(betas=(first, x)), second, (second + 1) / 2)


def _standing_still(right: Planted, still: Sequence[int]) -> Fault:
    tensors = right.network.tensors
    names = [list(tensors)[at] for at in still]
    if not any(tensors[name].trained for name in names):
        what = "running statistics that are"
    elif len(names) > 1 and all(name.endswith("bias") for name in names):
        what = "biases that are"
    else:
        what = f"frozen tensors: {', '.join(names[:4])}{' and more' if len(names) > 4 else ''},"
    return Fault(f"{what} not updated", replace(right, frozen=tuple(still)))


def in_inference(right: Planted) -> Iterator[Fault | Family]:
    yield from _in_layers(right, training=False)
    yield from _in_rounding(right)


def in_training(right: Planted, batch: int, still: Sequence[int], rate_is_right: bool) -> Iterator[Fault | Family]:
    """`still` are the tensors that the runner left as they were. `rate_is_right` if AdamW has already shown that."""
    if still:
        yield _standing_still(right, still)
    if isinstance(right.update, updates.Sgd):
        state = "momentum"
        yield from _in_sgd(right, right.update, batch, rate_is_right)
    else:
        state = "Adam's state"
        yield from _in_adam(right, right.update)
    yield Fault(f"{state} that is lost between requests", replace(right, forgets=True))
    yield Fault(f"{state} that survives `load`", replace(right, remembers=True))
    yield Fault("the last step of each request left out", replace(right, taken=lambda batches: batches[:-1]))
    if batch > 3:
        yield Fault("half of each batch left out", replace(right, taken=lambda batches: batches[:, : batch // 2]))
    yield from _in_layers(right, training=True)
    yield from _in_rounding(right)
