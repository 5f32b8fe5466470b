import subprocess
import sys
from copy import deepcopy
from dataclasses import replace

import numpy as np
import onnxruntime
import pytest
import torch
from hypothesis import given, settings, strategies
from torch.nn import functional

from bitnas.errors import UserError
from bitnas.model.metrics import score
from bitnas.space import Shape, Signature
from bitnas.space.scratch import EXTENDED_SPACE, PAPER_SPACE, STARTS
from bitnas.training import fourier, loop
from bitnas.training.attention import heat_maps
from bitnas.training.augmentation import augment, warp
from bitnas.training.batches import batches
from bitnas.training.export import to_onnx
from bitnas.training.hardware import choose_device
from bitnas.training.jobs import Fold, Job, Member, TrainingFailed
from bitnas.training.network import build
from bitnas.training.padding import pad_filters, trimmed
from tests.designs import designs, shapes
from tests.support import draw_images

pytestmark = pytest.mark.filterwarnings("ignore:::lightning")

CPU = torch.device("cpu")
LABELS = (np.arange(120) % 2).astype(np.uint8)
IMAGES = draw_images(LABELS)[..., None]
SIGNATURE = Signature(Shape(1, 16, 16))
FOLD = Fold(np.arange(80), np.arange(80, 120))
SMALL = replace(STARTS[0], conv_layers=2, pool_layers=1, filters=8, batch_size=16, stem_stride=1)


@pytest.fixture(autouse=True)
def _one_thread():
    torch.set_num_threads(1)


def train(design=SMALL, epochs=8, seed=0, folds=(FOLD,), **options):
    return loop.train(
        Job(design, SIGNATURE, LABELS, folds, epochs, seed, **options), torch.tensor(IMAGES), CPU
    )


def run_graph(graph, images):
    return onnxruntime.InferenceSession(graph).run(["probability"], {"image": images})[0]


@settings(max_examples=40, derandomize=True, deadline=None)
@given(strategies.one_of(designs(PAPER_SPACE), designs(EXTENDED_SPACE)), shapes(20))
def test_every_string_trains_at_every_size_and_its_graph_agrees(design, image):
    channels, height, width = image
    images = np.random.default_rng(0).integers(0, 256, (7, height, width, channels), np.uint8)
    signature, fold = Signature(image), Fold(np.arange(3), np.arange(3, 7))
    job = Job(design, signature, LABELS[:7], (fold,), epochs=1, seed=0)
    trained = loop.train(job, torch.tensor(images), CPU)

    counted = sum(parameter.numel() for parameter in build(design, signature).parameters())
    assert counted == design.cost(signature).parameters
    graph = to_onnx([Member(design, trained.weights)], signature, scale=1, bias=0)
    expected = torch.tensor(trained.logits).sigmoid()
    np.testing.assert_allclose(run_graph(graph, images[3:]), expected, atol=1e-4)


@pytest.mark.parametrize("bfloat16", [False, True])
@pytest.mark.parametrize("optimiser", ["sgd", "muon"])
def test_it_learns(optimiser, bfloat16, monkeypatch):
    monkeypatch.setattr(loop, "has_native_bfloat16", lambda _: bfloat16)
    trained = train(replace(SMALL, optimiser=optimiser))
    assert score(LABELS[trained.rows], trained.logits, threshold=0)["auc"] > 0.95
    assert len(trained.loss_curve) == trained.epochs == 8
    assert trained.loss_curve[-1] < trained.loss_curve[0]


@settings(max_examples=15, derandomize=True, deadline=None)
@given(designs(PAPER_SPACE), shapes(9), strategies.sampled_from([5, 14, 23]))
def test_padded_filters_change_no_gradient_and_get_none(design, image, filters):
    torch.manual_seed(0)
    plain = build(replace(design, kernel_size=3, filters=filters), Signature(image)).double()
    padded = deepcopy(plain)
    pad_filters(padded.layers, filters)
    assert len(padded.layers[0].filter.weight) % 8 == 0
    inputs = torch.randn(4, *plain.layout.input).double()
    for network in (plain, padded):
        for module in network.modules():
            if isinstance(module, torch.nn.Dropout):
                module.eval()
        network(inputs).square().sum().backward()
    for own, wide in zip(plain.parameters(), padded.parameters(), strict=True):
        torch.testing.assert_close(trimmed(wide.grad, own.shape), own.grad, atol=1e-6, rtol=1e-5)
        assert wide.grad.count_nonzero() == trimmed(wide.grad, own.shape).count_nonzero()


@settings(max_examples=20, derandomize=True, deadline=None)
@given(shapes(21))
def test_the_fourier_convolution_and_its_gradients_equal_the_direct_one(image):
    torch.manual_seed(0)
    inputs = (torch.randn(2, *image).requires_grad_(), torch.randn(4, image[0], 5, 5))
    inputs[1].requires_grad_()
    upstream = torch.randn(2, 4, *image[1:])
    ours, direct = (
        (output, *torch.autograd.grad(output, inputs, upstream))
        for output in (fourier.convolve(*inputs), torch.conv2d(*inputs, padding=2))
    )
    torch.testing.assert_close(ours, direct, atol=2e-4, rtol=0)


def test_the_fourier_convolution_is_within_a_hundredth_in_bfloat16():
    torch.manual_seed(0)
    features, weight = torch.randn(2, 40, 13, 16), torch.randn(8, 40, 5, 5)
    direct = torch.conv2d(features, weight, padding=2)
    assert (fourier.convolve(features.bfloat16(), weight) - direct).norm() < direct.norm() / 100


@pytest.mark.parametrize("size", [(24, 24), (10, 90)])
def test_the_warp_equals_torchs_own_with_mirrored_edges(size):
    torch.manual_seed(0)
    pixels = functional.interpolate(torch.rand(20, 3, 3, 3), size, mode="bilinear")
    transform = torch.randn(20, 2, 3) * 2
    grid = functional.affine_grid(transform, pixels.shape, align_corners=False)
    expected = functional.grid_sample(pixels, grid, "bicubic", "reflection", align_corners=False)
    torch.testing.assert_close(warp(pixels, *transform.unbind(2)), expected, atol=1e-4, rtol=0)


def test_a_kept_resized_image_is_the_right_one():
    numbered = torch.arange(120, dtype=torch.uint8).view(-1, 1, 1, 1).expand(-1, 40, 40, 1)
    design = replace(SMALL, augmentation="none", resolution=32)
    labels = torch.tensor(LABELS)
    stream = batches(
        build(design, Signature(Shape(1, 40, 40))), numbered, labels, torch.arange(100)
    )
    inputs, targets = map(torch.cat, zip(*(next(stream) for _ in range(40)), strict=True))
    seen = (inputs[:, 0, 0, 0] * 255).round().long()
    assert set(seen.tolist()) == set(range(100))
    assert targets.tolist() == labels[seen].tolist()


def test_a_seed_fixes_the_result():
    first, again, other = (train(epochs=1, seed=seed).logits.tolist() for seed in (0, 0, 1))
    assert first == again != other


def test_an_ensemble_is_the_calibrated_mean_of_its_members():
    second = replace(SMALL, resolution=12, augmentation="rotate", normalisation="image")
    runs = {design: train(design, epochs=3) for design in (SMALL, second)}
    members = [Member(design, trained.weights, 0.5) for design, trained in runs.items()]
    graph = to_onnx(members, SIGNATURE, scale=2, bias=-0.5)
    logits = np.mean([trained.logits for trained in runs.values()], axis=0)
    expected = torch.tensor(2 * logits - 0.5).sigmoid()
    np.testing.assert_allclose(run_graph(graph, IMAGES[FOLD.validation]), expected, atol=1e-4)


def test_three_classes_are_learned_and_shipped_as_a_column_each():
    labels = np.arange(120) % 3
    images = np.clip(IMAGES // 4 + 70 * labels[:, None, None, None], 0, 255).astype(np.uint8)
    design, signature = replace(SMALL, augmentation="none"), SIGNATURE._replace(outputs=3)
    design = replace(design, normalisation="dataset")
    job = Job(design, signature, labels, (FOLD,), 8, seed=0, loss="softmax")
    trained = loop.train(job, torch.tensor(images), CPU)
    graph = to_onnx([Member(design, trained.weights)], signature, 1, (0, 0, 0))
    shipped = run_graph(graph, images[trained.rows])
    np.testing.assert_allclose(shipped, torch.tensor(trained.logits).softmax(1), atol=1e-4)
    assert (shipped.argmax(1) == labels[trained.rows]).mean() > 0.9


def test_a_time_limit_shortens_the_training():
    trained = train(epochs=10**6, seconds=0.3)
    assert 0 < trained.epochs < 10**6
    assert not trained.stopped_early


def test_a_hopeless_trial_stops_in_its_first_fold():
    stopped = train(epochs=5, folds=(FOLD, FOLD), least_auc=1.01)
    assert stopped.stopped_early
    assert (stopped.epochs, len(stopped.rows)) == (2, 40)
    assert len(train(epochs=1, folds=(FOLD, FOLD), least_auc=0.0).rows) == 80


def test_divergence_is_a_failure():
    with pytest.raises(TrainingFailed, match="diverged"):
        train(replace(SMALL, optimiser="sgd", learning_rate=1e30))


def test_batches_are_balanced_and_use_every_training_image_and_no_other():
    labels = torch.tensor([1] * 5 + [0] * 115, dtype=torch.uint8)
    numbered = torch.arange(120, dtype=torch.uint8).view(-1, 1, 1, 1).expand(-1, 64, 64, 1)
    network = build(replace(SMALL, augmentation="none"), Signature(Shape(1, 64, 64)))
    stream = batches(network, numbered, labels, torch.arange(105))
    inputs, targets = map(torch.cat, zip(*(next(stream) for _ in range(16)), strict=True))
    seen = (inputs[:, 0, 0, 0] * 255).round().long()
    assert set(seen.tolist()) == set(range(105))
    assert targets.tolist() == labels[seen].tolist()
    assert targets.float().mean() == 0.5


def test_only_the_mirroring_augmentations_swap_left_and_right():
    torch.manual_seed(0)
    bright_left = torch.zeros(200, 1, 16, 16)
    bright_left[..., :8] = 1

    def swapped(kind):
        changed = augment(bright_left.clone(), kind)
        return (changed[..., :8].mean((1, 2, 3)) < changed[..., 8:].mean((1, 2, 3))).float().mean()

    assert swapped("none") == swapped("shift") == 0
    assert 0.35 < swapped("mirror") < 0.65
    assert 0.35 < swapped("rotate") < 0.65


@pytest.mark.parametrize("seed", range(4))
def test_a_heat_map_points_at_the_evidence(seed):
    member = Member(SMALL, train(epochs=15, seed=seed).weights)
    image = draw_images([0])[..., None]
    image[0, 10:15, 1:6] += 110
    (heat,) = heat_maps(member, SIGNATURE, image, np.array([True]))
    row, column = np.unravel_index(heat.argmax(), heat.shape)
    assert row >= heat.shape[0] / 2 > column


def test_a_missing_device_is_the_users_mistake():
    with pytest.raises(UserError, match="cuda:99"):
        choose_device("cuda:99")


def test_a_coordinator_needs_no_torch():
    modules = "bitnas.engine.run, bitnas.coordinator.comparison"
    program = f"import sys, {modules}; assert 'torch' not in sys.modules"
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0
