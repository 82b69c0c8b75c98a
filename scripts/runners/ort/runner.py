"""ONNX Runtime: one session runs the whole step, on buffers that stay bound to it."""

import json
import tempfile
from collections import defaultdict
from pathlib import Path

import graphs
import numpy as np
import onnxruntime as ort
from network import causal_mask
from numpy.typing import NDArray

from samestep_kit import Floats, Indices, Runner, Setup, Unavailable, serve


class Ort(Runner):
    version = ort.__version__

    def __init__(self, setup: Setup) -> None:
        self.setup = setup
        self.data: dict[str, NDArray[np.generic]] = {"images": setup.images}
        if setup.task == "train":
            self.data["labels"] = setup.labels.astype(np.int64)
            self.open(graphs.training(setup))
        else:  # its graph holds the weights, so until `load` an empty one shows which provider starts
            self.open(graphs.empty())
        self.resident = {name: self.upload(array) for name, array in self.data.items()}

    def open(self, model: bytes, profile_prefix: str = "") -> None:
        self.model = b"" if self.setup.prompt else model  # for the profiler
        options = ort.SessionOptions()
        if profile_prefix:
            options.enable_profiling, options.profile_file_prefix = True, profile_prefix
        options.intra_op_num_threads = self.setup.threads
        cuda = ("CUDAExecutionProvider", {"use_tf32": int(self.setup.precision == "tf32")})
        providers = [cuda] if self.setup.device == "cuda" else ["CPUExecutionProvider"]
        self.session = ort.InferenceSession(model, options, providers)
        self.device = self.session.get_providers()[0].removesuffix("ExecutionProvider").lower()
        if self.device != self.setup.device:
            raise Unavailable("ONNX Runtime could not start its CUDA provider; the log says why")

    def upload(self, array: NDArray[np.generic]) -> ort.OrtValue:
        return ort.OrtValue.ortvalue_from_numpy(array, self.device)

    def bind(self, inputs: dict[str, ort.OrtValue], outputs: dict[str, ort.OrtValue]) -> ort.IOBinding:
        binding = self.session.io_binding()
        for name, value in (self.resident | inputs).items():
            binding.bind_ortvalue_input(name, value)
        for name, value in outputs.items():
            binding.bind_ortvalue_output(f"{name}_next", value)
        return binding

    def run(self, binding: ort.IOBinding, batch: Indices) -> None:
        if self.setup.shuffle:
            binding.bind_cpu_input("rows", batch)
        else:
            for name, array in self.data.items():
                start = self.resident[name].data_ptr() + int(batch[0]) * array.strides[0]
                binding.bind_input(name, self.device, 0, array.dtype, (len(batch), *array.shape[1:]), start)
        self.session.run_with_iobinding(binding)

    def load(self, weights: list[Floats]) -> None:
        if self.setup.task != "train":
            self.open((graphs.generation if self.setup.prompt else graphs.inference)(self.setup, weights))
            return
        # A graph may not write to its inputs, so steps alternate between two copies of the state.
        state = dict(zip(graphs.state_shapes(self.setup), [*weights, *map(np.zeros_like, weights)], strict=True))
        a, b = ({name: self.upload(array.copy()) for name, array in state.items()} for _ in range(2))
        self.turns = [(a, self.bind(a, b)), (b, self.bind(b, a))]

    def train(self, batches: Indices) -> None:
        for batch in batches:
            self.run(self.turns[0][1], batch)
            self.turns.reverse()
        self.turns[1][1].synchronize_outputs()

    def infer(self, batches: Indices) -> Floats:
        binding = self.bind({}, {})
        logits = np.empty((*batches.shape, *self.setup.layers[-1].output), np.float32)
        for batch, out in zip(batches, logits, strict=True):
            binding.bind_output("logits", "cpu", 0, out.dtype, out.shape, out.ctypes.data)
            self.run(binding, batch)
        return logits

    def decode(self, tokens: Indices, position: int) -> Floats:
        count, binding = tokens.shape[1], self.session.io_binding()
        binding.bind_cpu_input("tokens", np.ascontiguousarray(tokens))
        binding.bind_cpu_input("places", np.arange(position, position + count))
        binding.bind_cpu_input("mask", causal_mask(position, count))
        binding.bind_output("logits")
        if not position:
            pasts = {x.name: (*x.shape[:2], 0, x.shape[3]) for x in self.session.get_inputs()[3:]}
            self.past = {name: self.upload(np.empty(shape, np.float32)) for name, shape in pasts.items()}
        for name, value in self.past.items():
            binding.bind_ortvalue_input(name, value)
            binding.bind_output(name.replace("past", "present"), self.device)
        self.session.run_with_iobinding(binding)
        logits, *present = binding.get_outputs()
        self.past = dict(zip(self.past, present, strict=True))
        return logits.numpy()[:, 0]

    def save(self) -> list[Floats]:
        return [value.numpy() for value in self.turns[0][0].values()][: len(self.setup.parameters)]

    def profile(self, batches: Indices) -> dict[str, float]:
        """Opens the session again, since only a new one can profile. Its first step is left out."""
        weights = self.save() if self.setup.task == "train" else None
        with tempfile.TemporaryDirectory() as folder:
            self.open(self.model, f"{folder}/profile")
            if weights:
                self.load(weights)
            getattr(self, self.setup.task)(np.concatenate([batches[:1], batches]))
            events = json.loads(Path(self.session.end_profiling()).read_text())
        first = next(event for event in events if event["name"] == "model_run")
        seconds: dict[str, float] = defaultdict(float)
        for event in events:
            if event["name"].endswith("_kernel_time") and event["ts"] > first["ts"] + first["dur"]:
                seconds[event["args"]["op_name"]] += event["dur"] / 1e6
        return seconds


serve(Ort)
