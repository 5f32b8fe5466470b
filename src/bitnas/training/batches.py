"""The stream of training batches: sliced from resident images, with no DataLoader."""

import math
from collections.abc import Iterator

import torch
from torch import Tensor

from bitnas.training.augmentation import augment
from bitnas.training.network import Network

# Preparing several batches at once spreads the cost of each call, yet stays in the CPU's cache.
PIXELS_AT_ONCE = 2**19


def gather(images: Tensor, rows: Tensor, device: torch.device) -> Tensor:
    return images.index_select(0, rows.to(images.device)).to(device)


def batches(
    network: Network, images: Tensor, labels: Tensor, rows: Tensor
) -> Iterator[tuple[Tensor, Tensor]]:
    """Endless full batches in which the two classes are equally common."""
    design, device = network.design, network.mean.device
    stored_pixels = math.prod(images.shape[1:])
    size = design.batch_size
    chunk = size * max(1, PIXELS_AT_ONCE // (stored_pixels * size))
    by_class = [_shuffled_forever(rows[labels[rows] == label], chunk // 2) for label in (0, 1)]
    for negatives, positives in zip(*by_class, strict=True):
        chosen = torch.cat([negatives, positives])[torch.randperm(chunk)]
        pixels = network.resize(gather(images, chosen, device))
        inputs = network.normalise(augment(pixels, design.augmentation))
        targets = labels[chosen].to(device, torch.float32)
        targets = targets * (1 - design.label_smoothing) + design.label_smoothing / 2
        yield from zip(torch.split(inputs, size), torch.split(targets, size), strict=True)


def _shuffled_forever(rows: Tensor, count: int) -> Iterator[Tensor]:
    waiting = rows[:0]
    while True:
        while len(waiting) < count:
            waiting = torch.cat([waiting, rows[torch.randperm(len(rows))]])
        yield waiting[:count]
        waiting = waiting[count:]
