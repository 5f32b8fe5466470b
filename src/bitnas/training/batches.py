"""The stream of training batches: sliced from resident images, with no DataLoader."""

import math
from collections.abc import Callable, Generator, Iterator

import torch
from torch import Tensor

from bitnas.training.augmentation import augment
from bitnas.training.network import Network

# Preparing several batches at once spreads the cost of each call, yet stays in the CPU's cache.
PIXELS_AT_ONCE = 2**18
MOST_PIXELS_KEPT = 2**27


def gather(images: Tensor, rows: Tensor, device: torch.device) -> Tensor:
    return images.index_select(0, rows.to(images.device)).to(device)


def batches(
    network: Network, images: Tensor, labels: Tensor, rows: Tensor
) -> Generator[tuple[Tensor, Tensor], None, None]:
    """Endless full batches in which the two classes are equally common."""
    design, device = network.design, network.mean.device
    size = design.batch_size
    chunk = size * max(1, PIXELS_AT_ONCE // (math.prod(network.layout.input) * size))
    resized = _resizer(network, images)
    by_class = [_shuffled_forever(rows[labels[rows] == label], chunk // 2) for label in (0, 1)]
    for negatives, positives in zip(*by_class, strict=True):
        chosen = torch.cat([negatives, positives])[torch.randperm(chunk)]
        inputs = network.normalise(augment(resized(chosen), design.augmentation))
        targets = labels[chosen].to(device, torch.float32)
        targets = targets * (1 - design.label_smoothing) + design.label_smoothing / 2
        yield from zip(torch.split(inputs, size), torch.split(targets, size), strict=True)


def _resizer(network: Network, images: Tensor) -> Callable[[Tensor], Tensor]:
    """Rows to their pixels at the design's resolution, resizing each once if memory allows."""
    device, shape = network.mean.device, (len(images), *network.layout.input)
    at_once = max(1, 2 * PIXELS_AT_ONCE // images[0].numel())

    def resize(rows: Tensor) -> Tensor:
        parts = torch.split(rows, at_once)
        return torch.cat([network.resize(gather(images, part, device)) for part in parts])

    if not network.resizes or math.prod(shape) > MOST_PIXELS_KEPT:
        return resize
    kept = torch.empty(shape, dtype=torch.float16, device=device)
    known = torch.zeros(len(images), dtype=torch.bool)

    def recall(rows: Tensor) -> Tensor:
        if len(new := rows[~known[rows]]):
            kept[new.to(device)], known[new] = resize(new).half(), True
        return gather(kept, rows, device).float()

    return recall


def _shuffled_forever(rows: Tensor, count: int) -> Iterator[Tensor]:
    waiting = rows[:0]
    while True:
        while len(waiting) < count:
            waiting = torch.cat([waiting, rows[torch.randperm(len(rows))]])
        yield waiting[:count]
        waiting = waiting[count:]
