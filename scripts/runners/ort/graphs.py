"""The layer list as ONNX graphs: one that infers, one that generates, and one that holds a whole training step."""

import numpy as np
import onnx
from network import Builder, causal_mask
from onnx import TensorProto
from onnx.helper import make_graph, make_model, make_node, make_opsetid, make_tensor_value_info
from onnx.numpy_helper import from_array
from onnxruntime.capi._pybind_state import GradientGraphBuilder

from samestep_kit import Floats, Setup, Unsupported


def state_shapes(setup: Setup) -> dict[str, tuple[int, ...]]:
    """The inputs that a step replaces: the weights, then their velocities."""
    return {f"{kind}{index}": shape for kind in "wv" for index, shape in enumerate(setup.parameters)}


def _forward(setup: Setup) -> onnx.GraphProto:
    """Gathers its batch from the data set if batches are shuffled, and is given a view of it otherwise."""
    count, builder = len(setup.images) if setup.shuffle else setup.batch, Builder()
    kind = TensorProto.INT32 if setup.context else TensorProto.FLOAT
    inputs = [make_tensor_value_info("images", kind, [count, *setup.shape])]
    if setup.task == "train":
        inputs.append(make_tensor_value_info("labels", TensorProto.INT64, [count]))
    for data in inputs:
        taking = ("Gather", data.name, "rows") if setup.shuffle else ("Identity", data.name)
        builder.op(*taking, output=f"batch_{data.name}")
    if setup.shuffle:
        inputs.append(make_tensor_value_info("rows", TensorProto.INT32, [setup.batch]))
    builder.op("Identity", builder.sequence(setup.layers, "batch_images"), output="logits")
    mask = [from_array(causal_mask(0, setup.context), "mask")] if setup.context else []
    return make_graph(builder.nodes, "network", inputs, [], builder.constants + mask)


def _serialise(graph: onnx.GraphProto) -> bytes:
    opsets = [make_opsetid("", 17), make_opsetid("com.microsoft", 1)]
    return make_model(graph, opset_imports=opsets, ir_version=8).SerializeToString()


def empty() -> bytes:
    x, y = (make_tensor_value_info(name, TensorProto.FLOAT, [1]) for name in "xy")
    return _serialise(make_graph([make_node("Identity", ["x"], ["y"])], "empty", [x], [y]))


def _with_weights(graph: onnx.GraphProto, setup: Setup, weights: list[Floats]) -> bytes:
    """The weights are constants, so that ONNX Runtime may pack them and choose its layouts."""
    if sum(weight.nbytes for weight in weights) >= onnx.checker.MAXIMUM_PROTOBUF:
        raise Unsupported("not written yet: this runner keeps the weights in the model, which holds 2 GB at most")
    graph.initializer.extend(map(from_array, weights, state_shapes(setup)))
    return _serialise(graph)


def inference(setup: Setup, weights: list[Floats]) -> bytes:
    graph = _forward(setup)
    graph.output.append(make_tensor_value_info("logits", TensorProto.FLOAT, [setup.batch, *setup.layers[-1].output]))
    return _with_weights(graph, setup, weights)


def generation(setup: Setup, weights: list[Floats]) -> bytes:
    """One graph reads the prompt and each token. It takes its past keys and values, and gives them extended."""
    builder = Builder(cached=True)
    last = builder.op("Gather", builder.sequence(setup.layers[:-1], "tokens"), builder.constant([-1]), axis=1)
    builder.op("Identity", builder.sequence(setup.layers[-1:], last), output="logits")
    inputs = [
        make_tensor_value_info("tokens", TensorProto.INT32, [setup.batch, "new"]),
        make_tensor_value_info("places", TensorProto.INT64, ["new"]),
        make_tensor_value_info("mask", TensorProto.FLOAT, ["new", "present"]),
    ]
    outputs = [make_tensor_value_info("logits", TensorProto.FLOAT, [setup.batch, 1, setup.classes])]
    for name, layer in builder.caches.items():
        for values, when in ((inputs, "past"), (outputs, "present")):
            shape = [setup.batch, layer.key_heads, when, layer.head_width]
            values.append(make_tensor_value_info(f"{when}_{name}", TensorProto.FLOAT, shape))
    return _with_weights(make_graph(builder.nodes, "network", inputs, outputs, builder.constants), setup, weights)


def training(setup: Setup) -> bytes:
    """ONNX Runtime derives the gradients. Its training API has no momentum SGD, so the update is added as nodes."""
    state = [make_tensor_value_info(name, TensorProto.FLOAT, shape) for name, shape in state_shapes(setup).items()]
    weights, velocities = state[: len(setup.parameters)], state[len(setup.parameters) :]
    graph = _forward(setup)
    graph.input.extend(weights)
    graph.node.append(make_node("SoftmaxCrossEntropyLoss", ["logits", "batch_labels"], ["loss", "log_p"], "loss"))
    graph.output.append(make_tensor_value_info("loss", TensorProto.FLOAT, []))
    builder = GradientGraphBuilder(_serialise(graph), {"loss"}, {weight.name for weight in weights}, "loss")
    builder.build()

    model = onnx.load_from_string(builder.get_model())
    graph = model.graph
    graph.input.extend(velocities)
    graph.initializer.append(from_array(np.array(setup.momentum, np.float32), "momentum"))
    graph.initializer.append(from_array(np.array(setup.learning_rate, np.float32), "rate"))
    for w, v in ((weight.name, velocity.name) for weight, velocity in zip(weights, velocities, strict=True)):
        graph.node.append(make_node("Mul", [v, "momentum"], [f"{v}_kept"]))
        graph.node.append(make_node("Add", [f"{v}_kept", f"{w}_grad"], [f"{v}_next"]))
        graph.node.append(make_node("Mul", [f"{v}_next", "rate"], [f"{w}_change"]))
        graph.node.append(make_node("Sub", [w, f"{w}_change"], [f"{w}_next"]))
    del graph.output[:]
    graph.output.extend(onnx.ValueInfoProto(name=f"{value.name}_next", type=value.type) for value in state)
    return model.SerializeToString()
