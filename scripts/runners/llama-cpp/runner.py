"""llama.cpp, through its C interface."""

import ctypes
import sys
import tempfile
from pathlib import Path

import numpy as np
from conversion import count_blocks, write_gguf

from samestep_kit import Floats, Indices, Runner, Setup, Unavailable, Unsupported, serve


class LlamaCpp(Runner):
    def __init__(self, setup: Setup) -> None:
        if setup.batch > 1:
            raise Unsupported("not written yet: this runner generates one sequence at a time")
        count_blocks(setup.layers)
        self.setup, self.context = setup, ctypes.c_void_p()
        self.library, prefix = ctypes.CDLL(sys.argv[1]), Path(sys.argv[2])
        self.library.start.restype, self.library.open_model.restype = ctypes.c_char_p, ctypes.c_void_p
        self.version = next(prefix.glob("conda-meta/llama.cpp-*.json")).name.split("-")[1]
        gpu = self.library.start(bytes(prefix / "bin"))
        if setup.device != "cpu":
            if not gpu:
                raise Unavailable("llama.cpp finds no GPU")
            self.device, self.device_name = setup.device, gpu.decode()

    def load(self, weights: list[Floats]) -> None:
        if self.context:
            self.library.close_model(self.context)
        with tempfile.TemporaryDirectory() as folder:  # the file stays mapped after it is removed
            write_gguf(path := Path(folder, "model.gguf"), self.setup.layers, weights)
            opened = self.library.open_model(bytes(path), self.setup.context, self.setup.threads, self.device != "cpu")
        if not opened:
            raise RuntimeError("llama.cpp cannot load the model; the log says why")
        self.context = ctypes.c_void_p(opened)

    def decode(self, tokens: Indices, position: int) -> Floats:
        tokens, logits = np.ascontiguousarray(tokens), np.empty((1, self.setup.classes), np.float32)
        if status := self.library.decode(
            self.context, tokens.ctypes, tokens.size, position, logits.ctypes, logits.size
        ):
            raise RuntimeError(f"llama_decode gave status {status}")
        return logits


serve(LlamaCpp)
