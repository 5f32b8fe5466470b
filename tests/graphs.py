"""Tiny hand-built models, for tests that need a classifier but no training."""

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from bitnas.images.preprocessing import Preprocessing
from bitnas.model.card import ModelCard, stamp


def build_graph(
    *,
    height=16,
    width=16,
    channels=1,
    classes=("negative", "positive"),
    threshold=0.5,
    min_recall=None,
    value_range=None,
    pivot=76.0,
    slope=0.5,
    filters=0,
    levels=None,
    blank_below=None,
):
    """A stamped graph whose probability is sigmoid(slope * (mean pixel - pivot)).

    The defaults get about nine in ten of `draw_images` right; a negative slope gets them wrong.
    With `filters`, a random convolution and dense layer stand in for the mean, so that every
    pixel's place matters and rounding is that of a real network.
    With more than two classes, the likeliest is the one whose `levels` entry is nearest the mean.
    With `blank_below`, an image darker than that is unfamiliar.
    """
    node = helper.make_node
    constants = {"pivot": pivot, "slope": slope}
    nodes = [node("Cast", ["image"], ["pixels"], to=TensorProto.FLOAT)]
    nodes.append(node("Sub", ["pixels", "pivot"], ["centred"]))
    if filters:
        rng = np.random.default_rng(0)
        inputs = filters * height * width
        constants["kernel"] = rng.normal(0, 0.02, (filters, channels, 3, 3))
        constants["dense"] = rng.normal(0, inputs**-0.5, (inputs, 16))
        nodes += [
            node("Transpose", ["centred"], ["planes"], perm=[0, 3, 1, 2]),
            node("Conv", ["planes", "kernel"], ["maps"], pads=[1, 1, 1, 1]),
            node("Relu", ["maps"], ["active"]),
            node("Flatten", ["active"], ["flat"]),
            node("MatMul", ["flat", "dense"], ["features"]),
        ]
    else:
        nodes.append(node("Flatten", ["centred"], ["features"]))
    nodes += [
        node("ReduceMean", ["features"], ["mean"], axes=[1], keepdims=0),
    ]
    shape = ["N"] if len(classes) == 2 else ["N", len(classes)]
    outputs = [helper.make_tensor_value_info("probability", TensorProto.FLOAT, shape)]
    if len(classes) == 2:
        nodes.append(node("Mul", ["mean", "slope"], ["logit"]))
        nodes.append(node("Sigmoid", ["logit"], ["probability"]))
    else:
        levels = np.linspace(30, 220, len(classes)) if levels is None else np.array(levels)
        constants |= {"levels": levels - pivot, "slope": -slope}
        nodes += [
            node("Flatten", ["mean"], ["column"]),
            node("Sub", ["column", "levels"], ["gaps"]),
            node("Abs", ["gaps"], ["distances"]),
            node("Mul", ["distances", "slope"], ["logits"]),
            node("Softmax", ["logits"], ["probability"]),
        ]
    if blank_below is not None:
        constants["blank"] = blank_below - pivot
        nodes.append(node("Less", ["mean", "blank"], ["unfamiliar"]))
        outputs.append(helper.make_tensor_value_info("unfamiliar", TensorProto.BOOL, ["N"]))
    graph = helper.make_graph(
        nodes,
        "tiny",
        [helper.make_tensor_value_info("image", TensorProto.UINT8, ["N", height, width, channels])],
        outputs,
        [numpy_helper.from_array(np.asarray(v, np.float32), name) for name, v in constants.items()],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    rule = Preprocessing(height, width, channels, value_range)
    card = ModelCard(classes, rule, threshold, min_recall)
    return stamp(model.SerializeToString(), card)
