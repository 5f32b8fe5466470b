"""The stream of training batches: sliced from resident images, with no DataLoader."""

import math
from collections.abc import Callable, Generator, Iterator
from functools import partial

import torch
from torch import Tensor

from bitnas.training.augmentation import augment
from bitnas.training.jobs import Rows
from bitnas.training.network import Network

# Preparing several batches at once spreads the cost of each call, yet stays in the CPU's cache.
PIXELS_AT_ONCE = 2**18
MOST_PIXELS_KEPT = 2**27


def gather(images: Tensor, rows: Tensor, device: torch.device) -> Tensor:
    return images.index_select(0, rows.to(images.device)).to(device)


def spread(rows: Rows, most: int) -> Tensor:
    return torch.tensor(rows[:: math.ceil(len(rows) / most)])


def batches(
    network: Network, images: Tensor, labels: Tensor, rows: Tensor
) -> Generator[tuple[Tensor, Tensor], None, None]:
    """Endless full batches of inputs and labels, in which the classes are equally common."""
    size = network.batch_size
    chunk = size * max(1, PIXELS_AT_ONCE // (math.prod(network.size) * size))
    resized, present = _resizer(network, images), labels[rows].bincount().nonzero()
    each = math.ceil(chunk / len(present))
    by_class = [_in_pieces(each, partial(_shuffled, rows[labels[rows] == k])) for k in present]
    for chosen in _in_pieces(chunk, lambda: _shuffled(torch.cat(list(map(next, by_class))))):
        inputs = network.normalise(augment(resized(chosen), network.augmentation))
        targets = labels[chosen].to(network.device)
        yield from zip(torch.split(inputs, size), torch.split(targets, size), strict=True)


def _resizer(network: Network, images: Tensor) -> Callable[[Tensor], Tensor]:
    """Rows to their pixels at the design's resolution, resizing each once if memory allows."""
    device, shape = network.device, (len(images), *network.size)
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


def _shuffled(rows: Tensor) -> Tensor:
    return rows[torch.randperm(len(rows))]


def _in_pieces(count: int, more: Callable[[], Tensor]) -> Iterator[Tensor]:
    waiting = more()
    while True:
        while len(waiting) < count:
            waiting = torch.cat([waiting, more()])
        yield waiting[:count]
        waiting = waiting[count:]
