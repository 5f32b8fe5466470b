"""Trained weights to one ONNX graph and one safetensors file.

The graph is written node by node. That needs no torch and takes milliseconds, where torch's
exporter takes seconds and records the paths of local source files.
"""

import json
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike
from onnx import NodeProto, TensorProto, helper, numpy_helper
from safetensors.numpy import save

from bitnas.space import Layer, Shape, lay_out
from bitnas.training.jobs import NORM_EPSILON, SPREAD_FLOOR, Member, Weights

OPSET = 17
IR_VERSION = 8
WEIGHTS_FORMAT = 1


class _Graph:
    def __init__(self) -> None:
        self.nodes: list[NodeProto] = []
        self.constants: list[TensorProto] = []

    def add(self, operator: str, *inputs: str, **attributes: Any) -> str:
        output = f"{operator.lower()}_{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, inputs, [output], **attributes))
        return output

    def constant(self, value: ArrayLike, dtype: DTypeLike = np.float32) -> str:
        name = f"constant_{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(np.asarray(value, dtype), name))
        return name


def to_onnx(members: Sequence[Member], image: Shape, scale: float, bias: float) -> bytes:
    """uint8 NHWC `image` to `probability`: the sigmoid of `scale` x the mean logit + `bias`."""
    graph = _Graph()
    pixels = graph.add("Cast", "image", to=TensorProto.FLOAT)
    pixels = graph.add("Transpose", pixels, perm=[0, 3, 1, 2])
    logit = graph.add("Mean", *(_member(graph, member, pixels, image) for member in members))
    logit = graph.add("Add", graph.add("Mul", logit, graph.constant(scale)), graph.constant(bias))
    graph.nodes.append(helper.make_node("Sigmoid", [logit], ["probability"]))
    channels, height, width = image
    source: list[str | int] = ["batch", height, width, channels]
    model = helper.make_model(
        helper.make_graph(
            graph.nodes,
            "bitnas",
            [helper.make_tensor_value_info("image", TensorProto.UINT8, source)],
            [helper.make_tensor_value_info("probability", TensorProto.FLOAT, ["batch"])],
            graph.constants,
        ),
        producer_name="bitnas",
        ir_version=IR_VERSION,
        opset_imports=[helper.make_opsetid("", OPSET)],
    )
    return bytes(model.SerializeToString())


def to_safetensors(members: Sequence[Member]) -> bytes:
    """Each member's torch state under the prefix `<index>.`, and the designs as metadata."""
    tensors = {
        f"{index}.{name}": tensor
        for index, member in enumerate(members)
        for name, tensor in member.weights.items()
    }
    record = {"format": WEIGHTS_FORMAT, "designs": [asdict(member.design) for member in members]}
    return save(tensors, {"bitnas": json.dumps(record)})


def _member(graph: _Graph, member: Member, pixels: str, image: Shape) -> str:
    design, state = member.design, member.weights
    layout = lay_out(design, image)
    if layout.input != image:
        pixels = graph.add("MatMul", pixels, graph.constant(state["columns"]))
        pixels = graph.add("MatMul", graph.constant(state["rows"]), pixels)
    pixels = graph.add("Div", pixels, graph.constant(255))

    if design.normalisation == "image":
        centred = graph.add("Sub", pixels, graph.add("ReduceMean", pixels, axes=[1, 2, 3]))
        variance = graph.add("ReduceMean", graph.add("Mul", centred, centred), axes=[1, 2, 3])
        spread = graph.add("Add", graph.add("Sqrt", variance), graph.constant(SPREAD_FLOOR))
    else:
        centred = graph.add("Sub", pixels, graph.constant(state["mean"]))
        spread = graph.constant(state["spread"])
    inputs = graph.add("Div", centred, spread)

    # The views pass through as one larger batch, so the weights are stored once.
    views = [_flip(graph, inputs, axes, layout.input) for axes in design.views]
    features = graph.add("Concat", *views, axis=0)
    for index, layer in enumerate(layout.layers):
        prefix = f"layers.{index}."
        own = {name.removeprefix(prefix): value for name, value in state.items()}
        features = _layer(graph, layer, own, features, design.head)
    by_view = graph.add("Reshape", features, graph.constant([len(views), -1], np.int64))
    return graph.add("ReduceMean", by_view, axes=[0], keepdims=0)


def _flip(graph: _Graph, inputs: str, axes: tuple[int, ...], shape: Shape) -> str:
    if not axes:
        return inputs
    backwards = [-1] * len(axes)
    bounds = (backwards, [-max(shape) - 1] * len(axes), axes, backwards)
    return graph.add("Slice", inputs, *(graph.constant(each, np.int64) for each in bounds))


def _layer(graph: _Graph, layer: Layer, state: Weights, features: str, head: str) -> str:
    window = {"kernel_shape": [layer.kernel] * 2, "strides": [layer.stride] * 2}
    match layer.kind:
        case "convolution":
            # Batch norm is folded into the filters.
            gain = state["norm.weight"] / np.sqrt(state["norm.running_var"] + NORM_EPSILON)
            weight = graph.constant(state["filter.weight"] * gain[:, None, None, None])
            bias = graph.constant(state["norm.bias"] - gain * state["norm.running_mean"])
            pads = [layer.kernel // 2] * 4
            active = graph.add(
                "Relu", graph.add("Conv", features, weight, bias, pads=pads, **window)
            )
            return graph.add("Add", features, active) if layer.residual else active
        case "pool":
            return graph.add("MaxPool", features, **window)
        case "dropout":
            return features
        case "head":
            average, largest = "GlobalAveragePool", "GlobalMaxPool"
            pools = {"average": [average], "max": [largest], "both": [average, largest]}
            if head in pools:
                pooled = (graph.add(pool, features) for pool in pools[head])
                features = graph.add("Concat", *pooled, axis=1)
            return graph.add("Flatten", features)
        case "dense":
            weight, bias = graph.constant(state["0.weight"]), graph.constant(state["0.bias"])
            return graph.add("Relu", graph.add("Gemm", features, weight, bias, transB=1))
        case "output":
            weight, bias = graph.constant(state["weight"]), graph.constant(state["bias"])
            return graph.add("Gemm", features, weight, bias, transB=1)
