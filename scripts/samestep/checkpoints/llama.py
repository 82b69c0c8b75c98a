"""Llama and Qwen2, as transformers saves them."""

from samestep.checkpoints.blueprint import Blueprint, Config


def _rotary_base(config: Config) -> float:
    for key in ("rope_scaling", "rope_parameters"):
        rope = config.part(key)
        rope.require(rope_type="default", type="default", partial_rotary_factor=1)
        rope.only_has(["rope_type", "type", "rope_theta", "partial_rotary_factor"])
    config.require(partial_rotary_factor=1, rope_interleaved=False)
    return config.part("rope_parameters").get("rope_theta", config.get("rope_theta", 10_000))


def read(config: Config) -> Blueprint:
    config.require(use_sliding_window=False, use_mrope=False)
    for kind in config.get("layer_types", []):
        Config({"layer_types": kind}).require(layer_types="full_attention")
    width, heads = config.size("hidden_size"), config.size("num_attention_heads")
    output_bias, mlp_bias = config.get("attention_bias", False), config.get("mlp_bias", False)
    bias = output_bias
    if config.get("model_type") == "qwen2":
        bias, output_bias, mlp_bias = True, False, False
    norm = {"rmsnorm": {"epsilon": config.get("rms_norm_eps", 1e-6)}}
    attention = {
        "heads": heads,
        "key_heads": config.size("num_key_value_heads", heads),
        "head_width": config.size("head_dim", width // heads),
        "rotary": _rotary_base(config),
        "bias": bias,
        "output_bias": output_bias,
    }
    widen = {"dense": {"units": config.size("intermediate_size"), "bias": mlp_bias}}
    gated = {"gated": {"body": [widen, config.activation("hidden_act", "silu")], "shortcut": [widen]}}
    block = [
        {"residual": [norm, {"attention": attention}]},
        {"residual": [norm, gated, {"dense": {"units": width, "bias": mlp_bias}}]},
    ]
    count, tied = config.depth("num_hidden_layers"), config.get("tie_word_embeddings", False)
    model = Blueprint(
        "generate",
        prefix="model.",
        unused=r".*rotary_emb\.inv_freq" + (r"|lm_head\.weight" if tied else ""),
        vocabulary=config.size("vocab_size"),
        longest_context=config.size("max_position_embeddings", 2048),
    )
    model.layers = [
        {"embedding": {"width": width, "positions": False}},
        {"repeat": {"times": count, "layers": block}},
        norm,
        "unembedding" if tied else {"dense": {"units": "classes", "bias": False}},
    ]

    def take_linear(module: str, has_bias: bool) -> None:
        model.take(module, "weight", *["bias"] * has_bias)

    model.take("embed_tokens", "weight")
    for layer in (f"layers.{number}" for number in range(count)):
        model.take(f"{layer}.input_layernorm", "weight")
        for part in "qkvo":
            take_linear(f"{layer}.self_attn.{part}_proj", output_bias if part == "o" else bias)
        model.take(f"{layer}.post_attention_layernorm", "weight")
        for part in ("gate", "up", "down"):
            take_linear(f"{layer}.mlp.{part}_proj", mlp_bias)
    model.take("norm", "weight")
    if not tied:
        model.take("lm_head", "weight")
    return model
