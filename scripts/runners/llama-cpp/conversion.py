"""Writes a network of Llama's form as a GGUF file."""

from collections.abc import Sequence
from pathlib import Path

from gguf import GGUFWriter

from samestep_kit import Floats, Layer, Unsupported, walk

_BLOCK = ["residual", "rmsnorm", "attention", "residual", "rmsnorm", "gated", "dense", "silu", "dense", "dense"]
_MODULES = ["attn_norm", "attn", "ffn_norm", "ffn_gate", "ffn_up", "ffn_down"]  # those of a block that have tensors
_PROJECTIONS = {"query": "attn_q", "key": "attn_k", "value": "attn_v", "output": "attn_output"}


def count_blocks(layers: Sequence[Layer]) -> int:
    everything, count = list(walk(layers)), (len(layers) - 3) // 2
    attending = [layer for layer in everything if layer.type == "attention"]
    has_the_order = count > 0 and [layer.type for layer in everything[1:-1]] == [*_BLOCK * count, "rmsnorm"]
    is_uniform = len({(x.heads, x.key_heads, x.head_width, x.rotary) for x in attending}) == 1
    if not (has_the_order and is_uniform and attending[0].rotary) or layers[0].has("position") or layers[-1].bias:
        raise Unsupported("this runner has only networks of Llama's form")
    return count


def _interleaved(tensor: Floats, head_width: int) -> Floats:
    """llama.cpp rotates neighbouring features together, where the protocol pairs a head's two halves."""
    return tensor.reshape(-1, 2, head_width // 2, *tensor.shape[1:]).swapaxes(1, 2).reshape(tensor.shape)


def write_gguf(path: Path, layers: Sequence[Layer], weights: Sequence[Floats]) -> None:
    count, (context, width) = count_blocks(layers), layers[0].output
    (norm, attention), feed_forward = layers[1].body, layers[2].body[-1]
    writer = GGUFWriter(path, "llama")
    writer.add_tokenizer_model("none")
    writer.add_vocab_size(layers[0].vocabulary)
    writer.add_context_length(context)
    writer.add_embedding_length(width)
    writer.add_block_count(count)
    writer.add_feed_forward_length(feed_forward.input[-1])
    writer.add_head_count(attention.heads)
    writer.add_head_count_kv(attention.key_heads)
    writer.add_key_length(attention.head_width)
    writer.add_value_length(attention.head_width)
    writer.add_rope_dimension_count(attention.head_width)
    writer.add_rope_freq_base(attention.rotary)
    writer.add_layer_norm_rms_eps(norm.epsilon)
    blocks = (f"blk.{number}.{module}" for number in range(count) for module in _MODULES)
    modules = ["token_embd", *blocks, "output_norm", "output"]
    for module, layer in zip(modules, (layer for layer in walk(layers) if layer.tensors), strict=False):
        for slot in layer.tensors:
            (part, _, kind), tensor = slot.name.rpartition("."), weights[slot.index]
            name = module.replace("attn", _PROJECTIONS[part]) if part else module
            if part in ("query", "key"):
                tensor = _interleaved(tensor, attention.head_width)
            writer.add_tensor(f"{name}.{'bias' if kind == 'bias' else 'weight'}", tensor)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
