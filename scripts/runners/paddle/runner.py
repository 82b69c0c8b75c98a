"""PaddlePaddle's dynamic graph, and Paddle Inference."""

import tempfile
from collections.abc import Iterator

import numpy as np
import paddle
from network import Network
from paddle import inference, nn

from samestep_kit import Floats, Indices, Runner, Setup, serve


def optimizer(network: Network, setup: Setup) -> paddle.optimizer.Optimizer:
    rate, given = float(setup.learning_rate), setup.optimizer
    trained = [network.tensors[slot.index] for slot in setup.tensors if slot.trained]
    if given.name == "sgd":
        return paddle.optimizer.Momentum(rate, setup.momentum, trained, use_multi_tensor=True)
    decaying = {network.tensors[slot.index].name for slot in setup.tensors if slot.decays}
    return paddle.optimizer.AdamW(
        rate,
        *given.betas,
        given.epsilon,
        trained,
        given.weight_decay,
        apply_decay_param_fun=lambda name: name in decaying,
    )


class Paddle(Runner):
    version = paddle.__version__

    def __init__(self, setup: Setup) -> None:
        self.setup = setup
        if setup.device == "cuda" and paddle.device.cuda.device_count():
            self.device, self.device_name = "cuda", paddle.device.cuda.get_device_name(0)
            paddle.set_flags({f"FLAGS_{name}_allow_tf32": setup.precision == "tf32" for name in ("cublas", "cudnn")})
        paddle.set_device("gpu" if self.device == "cuda" else "cpu")
        paddle.base.core.set_num_threads(setup.threads)
        self.reduced = {"bf16": "bfloat16", "fp16": "float16"}.get(setup.precision)
        self.images = paddle.to_tensor(setup.images)
        self.labels = paddle.to_tensor(setup.labels, "int64")
        self.network = Network(setup, self.device)
        self.model = self.network.model

    def load(self, weights: list[Floats]) -> None:
        self.network.load(weights)
        self.optimizer = optimizer(self.network, self.setup)

    def take(self, data: paddle.Tensor, batches: Indices) -> Iterator[paddle.Tensor]:
        if self.setup.shuffle:
            return (paddle.gather(data, rows) for rows in paddle.to_tensor(batches).unbind())
        return (data[self.setup.rows(rows)] for rows in batches)

    def logits(self, x: paddle.Tensor) -> paddle.Tensor:
        if not self.reduced:
            return self.model(x)
        with paddle.amp.auto_cast(dtype=self.reduced):
            return self.model(x).astype("float32")

    def train(self, batches: Indices) -> None:
        for x, y in zip(self.take(self.images, batches), self.take(self.labels, batches), strict=True):
            nn.functional.cross_entropy(self.logits(x), y).backward()
            self.optimizer.step()
            self.optimizer.clear_grad(set_to_zero=False)
        if self.device == "cuda":
            paddle.device.synchronize()

    @paddle.no_grad()
    def infer(self, batches: Indices) -> list[Floats]:
        logits = [self.logits(x) for x in self.take(self.images, batches)]
        return [batch.numpy() for batch in logits]

    def save(self) -> list[Floats]:
        return self.network.save()

    def device_memory(self) -> int:
        return paddle.device.cuda.max_memory_allocated()


class Predicting(Paddle):
    """The model is exported with its weights, and Paddle Inference optimises it for oneDNN."""

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self.exported: list[Floats] = []

    def load(self, weights: list[Floats]) -> None:
        if self.exported and all(map(np.array_equal, weights, self.exported)):
            return
        super().load(weights)
        with tempfile.TemporaryDirectory() as folder:
            images = paddle.static.InputSpec([self.setup.batch, *self.setup.shape], self.images.dtype)
            paddle.jit.save(paddle.jit.to_static(self.model, input_spec=[images], full_graph=True), f"{folder}/model")
            config = inference.Config(f"{folder}/model.json", f"{folder}/model.pdiparams")
            config.enable_onednn()
            config.set_cpu_math_library_num_threads(self.setup.threads)
            config.disable_glog_info()
            self.predictor = inference.create_predictor(config)
        self.exported = weights

    def infer(self, batches: Indices) -> list[Floats]:
        images = self.predictor.get_input_handle(self.predictor.get_input_names()[0])
        logits = self.predictor.get_output_handle(self.predictor.get_output_names()[0])
        answers = []
        for rows in batches:
            images.copy_from_cpu(self.setup.images[self.setup.rows(rows)])
            self.predictor.run()
            answers.append(logits.copy_to_cpu())
        return answers


serve(lambda setup: (Predicting if setup.options.get("form") == "predictor" else Paddle)(setup))
