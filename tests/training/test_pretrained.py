from dataclasses import replace

import numpy as np
import onnxruntime
import pytest
import torch
from huggingface_hub import hf_hub_download

from bitnas.space import Signature, total_cost
from bitnas.space.pretrained import BACKBONES, PretrainedDesign
from bitnas.training import loop
from bitnas.training.attention import heat_maps
from bitnas.training.backbones import describe
from bitnas.training.export import to_onnx
from bitnas.training.jobs import Fold, Job, Member
from bitnas.training.network import build
from tests.backbones import write_random_weights
from tests.support import draw_images

pytestmark = pytest.mark.filterwarnings("ignore:::lightning")

SMALLEST = BACKBONES[0]
LABELS = np.arange(64) % 2
IMAGES = draw_images(LABELS, size=24)[..., None]


@pytest.fixture(scope="module")
def weights():
    torch.set_num_threads(1)
    source = SMALLEST.source
    return hf_hub_download(source.name, "model.safetensors", revision=source.revision)


def test_the_table_says_what_the_model_measures(weights):
    measured = describe(SMALLEST.model, SMALLEST.source, weights)
    assert replace(measured, milliseconds_a_gigaflop=0) == replace(
        SMALLEST, milliseconds_a_gigaflop=0
    )


def test_fine_tuning_starts_from_the_frozen_head_and_its_graph_agrees(weights):
    design, signature = PretrainedDesign(SMALLEST, 64, tuning="last"), Signature.of(IMAGES.shape)
    fold = Fold(np.arange(40), np.arange(40, 64))
    job = Job(design, signature, LABELS, (fold,), epochs=0.5, seed=0, base=weights)
    trained = loop.train(job, torch.tensor(IMAGES), torch.device("cpu"))
    assert ((trained.logits > 0) == LABELS[40:]).mean() > 0.9  # after two steps
    stages = {name.split(".")[2] for name in trained.weights if name.startswith("backbone.blocks")}
    assert stages == {"2", "3", "4"}

    graph = to_onnx([Member(design, trained.weights, base=weights)], signature, 1, 0)
    (shipped,) = onnxruntime.InferenceSession(graph).run(None, {"image": IMAGES[40:]})
    np.testing.assert_allclose(shipped, torch.tensor(trained.logits).sigmoid(), atol=1e-3)


def test_heat_maps_come_from_the_logits_and_leave_the_mean_out_of_the_spread(weights):
    network = build(PretrainedDesign(SMALLEST, 96), Signature.of(IMAGES.shape), weights).eval()
    inputs = network.normalise(network.resize(torch.tensor(IMAGES[:2])))
    logits, maps = network.with_maps(inputs)
    torch.testing.assert_close(logits, network(inputs), atol=1e-3, rtol=1e-3)
    centred = [bool(each.mean((2, 3)).abs().max() < 1e-3) for each in maps]
    assert centred == [False, False, True] * 2  # average, maximum and spread, at two levels


def test_a_backbone_that_two_members_share_is_stored_and_counted_once(weights):
    designs = [PretrainedDesign(SMALLEST, 64), PretrainedDesign(SMALLEST, 96, pools="average")]
    signature = Signature.of(IMAGES.shape)
    graph = to_onnx([Member(each, {}, base=weights) for each in designs], signature, 1, 0)
    assert len(graph) / 4 == pytest.approx(total_cost(designs, signature).parameters, rel=0.05)


def test_a_transformer_in_integers_has_its_heat_on_the_object(tmp_path):
    backbone = next(each for each in BACKBONES if each.has_token and each.integers)
    design = PretrainedDesign(backbone, 112, depth=1)
    member = Member(design, {}, base=write_random_weights(backbone.model, tmp_path))
    image = np.full((1, 112, 112, 1), 60, np.uint8)
    image[0, 70:98, 14:42] = 220
    (heat,) = heat_maps(member, Signature.of(image.shape), image, np.array([1]))
    assert heat[5:7, 1:3].min() > 0.5
    assert heat[:3].max() == heat[:, 5:].max() == 0

    deaf = replace(member, weights={"head.weight": np.zeros((1, design.width), np.float32)})
    assert not heat_maps(deaf, Signature.of(image.shape), image, np.array([1])).any()
