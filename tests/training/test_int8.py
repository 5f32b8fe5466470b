import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from torch import nn

from bitnas.space import Shape, Signature
from bitnas.training.export import trace
from bitnas.training.int8 import use_integers

SIGNATURE = Signature(Shape(3, 4, 64))


def outputs(network, images):
    return network(images.permute(0, 3, 1, 2).float() / 64 - 1).flatten(1)


@pytest.fixture(params=range(3))
def case(request):
    torch.manual_seed(request.param)
    layers = nn.Linear(64, 96), nn.Sequential(nn.GELU(), nn.Linear(96, 8, bias=False))
    images = torch.randint(0, 256, (6, 4, 64, 3), dtype=torch.uint8)
    images[0], images[1] = 64, images[1] // 2  # all zeros, and a smaller range than the others
    network = nn.Sequential(*layers).requires_grad_(False)
    in_floats = outputs(network, images).numpy()
    use_integers(network)
    graph = trace(lambda batch: outputs(network, batch), [network], SIGNATURE, ["out"])
    return network, images, in_floats, graph


def run(graph, images):
    return onnxruntime.InferenceSession(graph).run(None, {"image": images.numpy()})[0]


def test_the_graph_stays_near_the_floats_and_torch_imitates_it(case):
    network, images, in_floats, graph = case
    shipped, size = run(graph, images), np.linalg.norm(in_floats)
    assert np.linalg.norm(shipped - in_floats) < 0.03 * size
    assert np.linalg.norm(shipped - outputs(network, images).numpy()) < 0.003 * size


def test_an_image_does_not_depend_on_its_batch(case):
    _, images, _, graph = case
    alone = np.concatenate([run(graph, image[None]) for image in images])
    np.testing.assert_array_equal(run(graph, images), alone)


def test_the_weights_are_stored_as_bytes_for_standard_operators(case):
    model = onnx.load_from_string(case[-1])
    onnx.checker.check_model(model, full_check=True)
    assert {node.domain for node in model.graph.node} == {""}
    matrices = [each for each in model.graph.initializer if len(each.dims) == 2]
    assert [each.data_type for each in matrices] == [onnx.TensorProto.INT8] * 2
