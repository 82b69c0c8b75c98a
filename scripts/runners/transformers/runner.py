"""Hugging Face Transformers, which loads a checkpoint's folder by itself."""

import json
from pathlib import Path

import torch
import transformers
from torch import Tensor

from samestep_kit import Floats, Indices, Runner, Setup, Unsupported, serve

_DTYPES = {"bf16": torch.bfloat16, "fp16": torch.float16}


class Transformers(Runner):
    version = transformers.__version__

    def __init__(self, setup: Setup) -> None:
        if not setup.checkpoint:
            raise Unsupported("it takes only a checkpoint's own weights")
        if "model_type" not in json.loads(Path(setup.checkpoint, "config.json").read_bytes()):
            raise Unsupported("not written yet: this runner does not load timm's checkpoints")
        torch.set_num_threads(setup.threads)
        torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = setup.precision == "tf32"
        self.setup, self.place = setup, torch.device({"metal": "mps"}.get(setup.device, setup.device))
        self.device = setup.device
        self.device_name = torch.cuda.get_device_name() if setup.device == "cuda" else ""
        self.dtype = _DTYPES.get(setup.precision, torch.float32)
        samples = torch.from_numpy(setup.images).to(self.place)
        self.samples = samples.long() if setup.context else samples.to(self.dtype)
        self.has_a_head = setup.layers[-1].type in ("dense", "unembedding")

    def load(self, weights: list[Floats]) -> None:
        """Reads the checkpoint, of which these weights are a copy."""
        kind, extras = transformers.AutoModel, {}
        if self.has_a_head:
            kind = (
                transformers.AutoModelForCausalLM
                if self.setup.context
                else transformers.AutoModelForImageClassification
            )
        elif self.setup.context:
            extras = {"add_pooling_layer": False}
        self.model = kind.from_pretrained(self.setup.checkpoint, dtype=self.dtype, use_safetensors=True, **extras)
        self.model.to(self.place).eval()

    def forward(self, x: Tensor) -> Tensor:
        if self.has_a_head:
            return self.model(x, **({"use_cache": False} if self.setup.context else {})).logits
        return self.model(x).last_hidden_state if self.setup.context else self.model(x).pooler_output.flatten(1)

    @torch.inference_mode()
    def infer(self, batches: Indices) -> list[Floats]:
        outputs = [self.forward(self.samples[self.setup.rows(batch)]) for batch in batches]
        return [output.float().cpu().numpy() for output in outputs]

    @torch.inference_mode()
    def decode(self, tokens: Indices, position: int) -> Floats:
        """Makes the call that `generate` makes for each token."""
        if not position:
            self.cache = transformers.DynamicCache(config=self.model.config)
        x = torch.from_numpy(tokens).to(self.place, torch.long)
        return (
            self.model(x, past_key_values=self.cache, use_cache=True, logits_to_keep=1)
            .logits[:, -1]
            .float()
            .cpu()
            .numpy()
        )

    def device_memory(self) -> int:
        return torch.mps.driver_allocated_memory() if self.device == "metal" else torch.cuda.max_memory_allocated()

    def details(self) -> dict[str, str]:
        return {"torch": torch.__version__}


serve(Transformers)
