"""These need only torch, Lightning, NumPy and pytest."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from bitnas.model.metrics import score
from bitnas.space import Shape, Signature
from bitnas.space.scratch import STARTS
from bitnas.training import tasks
from bitnas.training.hardware import choose_device, make_resident
from bitnas.training.jobs import Fold, Job, Member
from bitnas.training.loop import predict, train
from bitnas.training.network import load_member
from tests.support import draw_images

needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
pytestmark = [pytest.mark.gpu, needs_cuda]

LABELS = (np.arange(200) % 2).astype(np.uint8)
IMAGES = torch.tensor(draw_images(LABELS, size=32)[..., None])
SIGNATURE = Signature(Shape(1, 32, 32))
FOLD = Fold(np.arange(150), np.arange(150, 200))


def job(design=STARTS[0]):
    return Job(design, SIGNATURE, LABELS, (FOLD,), epochs=10, seed=0)


@pytest.mark.parametrize("design", [*STARTS, replace(STARTS[0], optimiser="sgd")])
def test_it_learns_on_the_gpu_and_predicts_the_same_on_the_cpu(design):
    device = choose_device("auto")
    resident = make_resident(IMAGES, device)
    assert resident.is_cuda
    trained = train(job(design), resident, device)
    assert score(LABELS[trained.rows], trained.logits, threshold=0)["auc"] > 0.95

    network = load_member(Member(design, trained.weights), SIGNATURE)
    on_cpu = predict(network, IMAGES, torch.tensor(FOLD.validation))
    np.testing.assert_allclose(on_cpu.sigmoid(), torch.tensor(trained.logits).sigmoid(), atol=0.01)


def test_images_too_large_for_the_card_are_fed_from_the_host(monkeypatch):
    device = choose_device("auto")
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda _: (IMAGES.nbytes, IMAGES.nbytes))
    held = make_resident(IMAGES, device)
    assert not held.is_cuda
    trained = train(job(), held, device)
    assert score(LABELS[trained.rows], trained.logits, threshold=0)["auc"] > 0.95


def test_a_worker_goes_on_after_running_out_of_memory():
    tasks.set_up("auto", 0, cores=1)
    tasks.hold("squares", IMAGES.numpy())
    torch.cuda.empty_cache()
    torch.cuda.set_per_process_memory_fraction(1e-6)
    try:
        with pytest.raises(torch.OutOfMemoryError):
            tasks.run_job("squares", job(replace(STARTS[1], filters=63, conv_layers=15)))
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert len(tasks.run_job("squares", job()).logits) == 50
