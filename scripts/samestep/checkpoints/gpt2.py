"""GPT-2, as transformers saves it: with each matrix as (in, out), and one for the queries, keys and values together."""

from functools import partial

import numpy as np

from samestep.checkpoints.blueprint import Array, Blueprint, Config, Source


def _third(part: int, tensor: Array) -> Array:
    return np.split(tensor.T, 3)[part]


def read(config: Config) -> Blueprint:
    config.require(scale_attn_weights=True, scale_attn_by_inverse_layer_idx=False, add_cross_attention=False)
    width, count, tied = config.size("n_embd"), config.depth("n_layer"), config.get("tie_word_embeddings", True)
    norm = {"layernorm": {"epsilon": config.get("layer_norm_epsilon", 1e-5)}}
    widen = {"dense": config.size("n_inner", 4 * width)}
    block = [
        {"residual": [norm, {"attention": config.size("n_head")}]},
        {"residual": [norm, widen, config.activation("activation_function", "gelu_new"), {"dense": width}]},
    ]
    model = Blueprint(
        "generate",
        prefix="transformer.",
        unused=r"h\.\d+\.attn\.(masked_)?bias" + (r"|lm_head\.weight" if tied else ""),
        vocabulary=config.size("vocab_size"),
        longest_context=config.size("n_positions", 1024),
    )
    head = "unembedding" if tied else {"dense": {"units": "classes", "bias": False}}
    model.layers = [{"embedding": width}, {"repeat": {"times": count, "layers": block}}, norm, head]

    def take_turned(module: str) -> None:
        model.sources.append(Source((f"{module}.weight",), np.transpose))
        model.take(module, "bias")

    model.take("wte", "weight")
    model.take("wpe", "weight")
    for layer in (f"h.{number}" for number in range(count)):
        model.take(f"{layer}.ln_1")
        # The keys' bias cannot change the result.
        for part, tensor in ((0, "weight"), (0, "bias"), (1, "weight"), (2, "weight"), (2, "bias")):
            model.sources.append(Source((f"{layer}.attn.c_attn.{tensor}",), partial(_third, part)))
        take_turned(f"{layer}.attn.c_proj")
        model.take(f"{layer}.ln_2")
        take_turned(f"{layer}.mlp.c_fc")
        take_turned(f"{layer}.mlp.c_proj")
    model.take("ln_f")
    if not tied:
        model.take("lm_head", "weight")
    return model
