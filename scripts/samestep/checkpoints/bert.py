"""BERT's encoder, as transformers saves it. Its output is the last hidden state."""

from samestep.checkpoints.blueprint import Blueprint, Config, Source


def read(config: Config) -> Blueprint:
    config.require(position_embedding_type="absolute", is_decoder=False, add_cross_attention=False)
    width, count = config.size("hidden_size"), config.depth("num_hidden_layers")
    norm = {"layernorm": {"epsilon": config.get("layer_norm_eps", 1e-12)}}
    widen = {"dense": config.size("intermediate_size")}
    block = [
        {"residual": [{"attention": {"heads": config.size("num_attention_heads"), "causal": False}}]},
        norm,
        {"residual": [widen, config.activation("hidden_act", "gelu"), {"dense": width}]},
        norm,
    ]
    model = Blueprint(
        "infer",
        prefix="bert.",
        unused=r"embeddings\.position_ids|pooler\..*|.*\.key\.bias",
        heads=r"(cls|classifier|qa_outputs)\..*",
        vocabulary=config.size("vocab_size"),
        longest_context=config.size("max_position_embeddings", 512),
        layers=[{"embedding": width}, norm, {"repeat": {"times": count, "layers": block}}],
    )
    model.take("embeddings.word_embeddings", "weight")
    # Every token is of the first type, so that type's row is added to each position's.
    tables = ("embeddings.position_embeddings.weight", "embeddings.token_type_embeddings.weight")
    model.sources.append(Source(tables, lambda positions, types: positions + types[0]))
    model.take("embeddings.LayerNorm")
    for layer in (f"encoder.layer.{number}" for number in range(count)):
        model.take(f"{layer}.attention.self.query")
        model.take(f"{layer}.attention.self.key", "weight")
        for module in ("self.value", "output.dense", "output.LayerNorm"):
            model.take(f"{layer}.attention.{module}")
        for module in ("intermediate.dense", "output.dense", "output.LayerNorm"):
            model.take(f"{layer}.{module}")
    return model
