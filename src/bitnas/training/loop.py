"""The Lightning training of one job."""

import math
import time
from collections.abc import Callable
from contextlib import closing

import numpy as np
import torch
from lightning.fabric.plugins.environments.lightning import LightningEnvironment
from lightning.pytorch import LightningModule, Trainer
from torch import Tensor
from torch.nn import functional
from torch.optim import Optimizer

from bitnas.training.batches import batches, gather, spread
from bitnas.training.hardware import has_native_bfloat16
from bitnas.training.jobs import Diverged, Job, Trained
from bitnas.training.network import Network, build
from bitnas.training.step import build_step

EARLY_CHECK = 0.4  # of the training
EARLY_CHECK_IMAGES = 256
PREDICTION_BATCH = 64


class Learner(LightningModule):
    """Trains until its steps are done, or only the time for `steps_to_spare` more is left."""

    def __init__(
        self,
        network: Network,
        loss: str,
        steps: int,
        least_steps: int,
        epoch_steps: float,
        seconds: float,
        steps_to_spare: float,
        check: Callable[[], bool] | None,
    ) -> None:
        super().__init__()
        self.automatic_optimization = False
        self.network, self.loss = network, loss
        self.steps, self.epoch_steps, self.seconds = steps, epoch_steps, seconds
        self.least_steps, self.steps_to_spare = least_steps, steps_to_spare
        self.quickest_step = 0.0
        self.check = check
        self.stopped_early = False
        self.losses: list[Tensor] = []
        self.loss_curve: list[float] = []
        self.steps_done = 0

    def configure_optimizers(self) -> list[Optimizer]:
        self.optimisers = self.network.optimisers()
        self.peaks = [(g, g["lr"]) for each in self.optimisers for g in each.param_groups]
        bfloat16 = has_native_bfloat16(self.network.device)
        self.step = build_step(self.network, self.optimisers, self.loss, bfloat16)
        return self.optimisers

    def on_train_start(self) -> None:
        for module in self.network.modules():
            if isinstance(module, torch.nn.BatchNorm2d):
                # Else a training of few steps would predict with the statistics it started from.
                module.momentum = min(max(0.1, 6 / self.steps), 1.0)
        self.started = time.monotonic()

    def progress(self) -> float:
        spare = min(self.steps_to_spare * self.quickest_step, self.seconds / 2)
        elapsed = time.monotonic() - self.started
        by_time = min(
            elapsed / (self.seconds - spare),
            (self.steps_done + 1) / (self.least_steps + 1) if self.least_steps else math.inf,
        )
        return max(self.steps_done / self.steps, by_time)

    def training_step(self, batch: tuple[Tensor, Tensor]) -> None:
        began = time.monotonic()
        factor = self.network.rate_factor(self.progress())
        for group, peak in self.peaks:
            group["lr"] = peak * factor
        self.losses.append(self.step(*batch))
        self.steps_done += 1
        self.quickest_step = min(self.quickest_step or math.inf, time.monotonic() - began)

        progress = self.progress()
        if self.check and progress >= EARLY_CHECK:
            self.stopped_early, self.check = not self.check(), None
        self.trainer.should_stop = self.stopped_early or progress >= 1
        epoch_ended = self.steps_done >= (len(self.loss_curve) + 1) * self.epoch_steps
        if epoch_ended or self.trainer.should_stop:
            # The only place where the loop waits for a GPU.
            self.loss_curve.append(torch.stack(self.losses).mean().item())
            self.losses.clear()
            if not math.isfinite(self.loss_curve[-1]):
                raise Diverged(f"the loss diverged in epoch {len(self.loss_curve)}")


def train(job: Job, images: Tensor, device: torch.device) -> Trained:
    """Run `job` on uint8 NHWC `images`, which may lie on `device` or on the CPU."""
    started = time.monotonic()
    deadline = started + (job.seconds or math.inf)
    labels = torch.tensor(job.labels.astype(np.int64))
    early_auc = None

    def is_promising() -> bool:
        nonlocal early_auc
        rows = spread(job.folds[0].validation, EARLY_CHECK_IMAGES)
        early_auc = _auc(predict(network, images, rows), labels[rows])
        return job.least_auc is None or not early_auc < job.least_auc

    learners, logits = [], []
    for index, fold in enumerate(job.folds):
        torch.manual_seed(job.seed + index)
        network = build(job.design, job.signature, job.base)
        network.get_ready(job, fold, images, device)
        epoch_steps = len(fold.train) / network.batch_size
        seconds = max((deadline - time.monotonic()) / (len(job.folds) - index), 1e-3)
        learner = Learner(
            network,
            job.loss,
            math.ceil(job.epochs * epoch_steps),
            math.ceil(job.least_epochs * epoch_steps),
            epoch_steps,
            seconds,
            # Predicting an image costs about half of training on it.
            len(fold.validation) * len(network.views) / network.batch_size / 2,
            is_promising if index == 0 and job.least_auc is not None else None,
        )
        # Closing frees the resized images, which the Trainer's reference cycles would hold.
        with closing(batches(network, images, labels, torch.tensor(fold.train))) as stream:
            _trainer(device).fit(learner, stream)
        # Lightning hands the network back on the CPU.
        logits.append(predict(network.to(device), images, torch.tensor(fold.validation)))
        learners.append(learner)
        if learner.stopped_early:
            break

    weights, scores = network.learned(), torch.cat(logits).numpy()
    if not all(np.isfinite(value).all() for value in (scores, *weights.values())):
        raise Diverged("the weights diverged")
    return Trained(
        rows=np.concatenate([fold.validation for fold in job.folds[: len(logits)]]),
        logits=scores,
        loss_curve=learners[0].loss_curve,
        epochs=min(job.epochs, learner.steps_done / learner.epoch_steps),
        seconds=time.monotonic() - started,
        early_auc=early_auc,
        stopped_early=learner.stopped_early,
        weights=weights,
    )


@torch.no_grad()
def predict(network: Network, images: Tensor, rows: Tensor) -> Tensor:
    if not len(rows):
        return torch.empty(0)
    network.eval()
    device = network.device
    logits = [
        network.predict(gather(images, part, device))
        for part in torch.split(rows, PREDICTION_BATCH)
    ]
    network.train()
    return torch.cat(logits).cpu()


def _trainer(device: torch.device) -> Trainer:
    return Trainer(
        accelerator=device.type,
        devices=[device.index or 0] if device.type == "cuda" else 1,
        max_epochs=1,
        barebones=True,
        # Otherwise Lightning takes a SLURM allocation for a distributed training of its own.
        plugins=[LightningEnvironment()],
    )


def _auc(logits: Tensor, labels: Tensor) -> float:
    """How often a positive outranks a negative, or an image's own class another."""
    if logits.ndim == 1:
        margins = logits[labels == 1, None] - logits[None, labels == 0]
    else:
        own = functional.one_hot(labels, logits.shape[1]).bool()
        margins = (logits[own][:, None] - logits)[~own]
    return (margins.sign().mean().item() + 1) / 2
