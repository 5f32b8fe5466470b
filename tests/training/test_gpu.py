"""Training on a CUDA card."""

from dataclasses import replace

import numpy as np
import onnxruntime
import pytest
import torch

from bitnas.model.metrics import score
from bitnas.space import Shape, Signature
from bitnas.space.pretrained import BACKBONES, PretrainedDesign
from bitnas.space.scratch import STARTS, ScratchDesign
from bitnas.training import features, loop, tasks
from bitnas.training.export import to_onnx
from bitnas.training.hardware import choose_device, make_resident
from bitnas.training.jobs import Extraction, Fold, Job, Member, TrainingFailed
from bitnas.training.network import build
from bitnas.workers.local import LocalWorkers
from tests.backbones import write_random_weights
from tests.support import draw_images

needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
pytestmark = [pytest.mark.gpu, needs_cuda, pytest.mark.filterwarnings("ignore:::lightning")]

LABELS = (np.arange(200) % 2).astype(np.uint8)
IMAGES = torch.tensor(draw_images(LABELS, size=32)[..., None])
SIGNATURE = Signature(Shape(1, 32, 32))
FOLD = Fold(np.arange(150), np.arange(150, 200))
PAPER = ScratchDesign(
    kernel_size=5,
    pool_stride=2,
    dropout_layers=1,
    pool_layers=3,
    batch_size=16,
    filters=17,
    conv_layers=3,
    neurons=31,
    dense_layers=1,
    learning_rate=0.01,
)


@pytest.fixture
def card():
    return choose_device("cuda")


def job(design=STARTS[0], **changes):
    return replace(Job(design, SIGNATURE, LABELS, (FOLD,), epochs=10, seed=0), **changes)


def auc(trained):
    return score(LABELS[trained.rows], trained.logits, threshold=0)["auc"]


def assert_the_cpu_agrees(design, trained, base=None):
    graph = to_onnx([Member(design, trained.weights, base=base)], SIGNATURE, 1, 0)
    images = {"image": IMAGES[trained.rows].numpy()}
    (on_cpu,) = onnxruntime.InferenceSession(graph).run(["probability"], images)
    np.testing.assert_allclose(on_cpu, torch.tensor(trained.logits).sigmoid(), atol=0.01)


@pytest.mark.parametrize("design", [*STARTS, PAPER, replace(STARTS[0], resolution=24)])
def test_it_learns_on_the_gpu_and_predicts_the_same_on_the_cpu(card, design):
    resident = make_resident(IMAGES, card)
    assert resident.is_cuda
    trained = loop.train(job(design), resident, card)
    assert auc(trained) > 0.95
    assert len(trained.loss_curve) == 10

    assert_the_cpu_agrees(design, trained)


@pytest.mark.parametrize("backbone", BACKBONES, ids=lambda backbone: backbone.model)
def test_a_backbone_gives_the_features_that_it_gives_on_the_cpu(card, tmp_path, backbone):
    design, base = PretrainedDesign(backbone, 112), write_random_weights(backbone.model, tmp_path)
    extraction = Extraction(design, SIGNATURE, base, FOLD.validation)
    on_card = features.extract(extraction, IMAGES.to(card), card).features.astype(np.float32)
    with torch.no_grad():
        on_cpu = build(design, SIGNATURE, base).eval().features(IMAGES[FOLD.validation]).numpy()
    assert np.linalg.norm(on_card - on_cpu) < 0.03 * np.linalg.norm(on_cpu)


@pytest.mark.parametrize(
    ("backbone", "tuning"), [(0, "all"), (2, "last"), (3, "last"), (4, "last")]
)
def test_a_backbone_is_fine_tuned_and_predicts_the_same_on_the_cpu(
    card, tmp_path, backbone, tuning
):
    design = PretrainedDesign(BACKBONES[backbone], 64, tuning=tuning, learning_rate=1e-5)
    base = write_random_weights(design.backbone.model, tmp_path)
    trained = loop.train(job(design, base=base, epochs=2), IMAGES.to(card), card)
    assert auc(trained) > 0.95
    assert_the_cpu_agrees(design, trained, base)


@pytest.mark.parametrize("bfloat16", [True, False])
def test_it_learns_many_classes_over_several_folds(card, monkeypatch, bfloat16):
    if not bfloat16:
        monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _=None: (7, 5))
    labels = np.arange(200) % 4
    images = IMAGES // 4 + torch.tensor(labels * 60, dtype=torch.uint8).view(-1, 1, 1, 1)
    folds = FOLD, Fold(np.arange(50, 200), np.arange(50))
    design, signature = replace(STARTS[0], augmentation="none"), SIGNATURE._replace(outputs=4)
    task = job(design, signature=signature, labels=labels, folds=folds, loss="softmax")
    trained = loop.train(task, images.to(card), card)
    assert (trained.logits.argmax(1) == labels[trained.rows]).mean() > 0.9


def test_a_timed_training_is_cut_short_and_still_learns(card):
    trained = loop.train(job(epochs=1e6, seconds=3), IMAGES.to(card), card)
    assert 10 < trained.epochs < 1e6
    assert auc(trained) > 0.95


def test_images_too_large_for_the_card_are_fed_from_the_host(card):
    total = torch.cuda.get_device_properties(card).total_memory
    # Repeats that take no memory on the host, and could not be copied to the card.
    images = IMAGES[:1].expand(total // IMAGES[0].nbytes + 1, -1, -1, -1)
    assert not make_resident(images, card).is_cuda
    assert auc(loop.train(job(), IMAGES, card)) > 0.95


def test_the_workers_go_on_after_a_job_runs_out_of_memory(card, tmp_path):
    np.save(file := tmp_path / "images.npy", IMAGES.numpy())
    large = replace(PAPER, filters=63, conv_layers=15, pool_layers=0, batch_size=4096)
    share = 2**30 / torch.cuda.get_device_properties(card).total_memory
    with LocalWorkers(1, str(card)) as workers:
        images = workers.share(file)
        workers.submit(torch.cuda.set_per_process_memory_fraction, share).result()
        with pytest.raises(TrainingFailed, match="out of memory"):
            workers.submit(tasks.run_job, images, job(large)).result()
        assert auc(workers.submit(tasks.run_job, images, job()).result()) > 0.95
