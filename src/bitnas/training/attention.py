"""Where a network looked: Grad-CAM, cell by cell (HiResCAM; Draelos and Carin, 2020)."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn import functional

from bitnas.space import Signature
from bitnas.training.jobs import Member
from bitnas.training.network import Network, load_member


def grad_cam(
    member: Member, signature: Signature, images: NDArray[np.uint8], classes: NDArray[Any]
) -> NDArray[np.float32]:
    """For each image, a map from 0 to 1 of the evidence for its class in `classes`."""
    return attention_of(member, signature)(images, classes)


def attention_of(member: Member, signature: Signature) -> Callable[..., NDArray[np.float32]]:
    """`grad_cam` for many calls: the network is built once."""
    return partial(_maps, load_member(member, signature))


def _maps(
    network: Network, images: NDArray[np.uint8], classes: NDArray[Any]
) -> NDArray[np.float32]:
    called = torch.tensor(classes.astype(np.int64))
    inputs = network.normalise(network.resize(torch.tensor(images))).requires_grad_()
    logits, maps = network.with_maps(inputs)
    if logits.ndim == 1:
        logits = torch.stack([-logits, logits], 1)
    evidence = logits.gather(1, called[:, None]) - logits.mean(1, keepdim=True)
    # Averaged over the image first, the gradient of a max-pooling head points at other places.
    parts = [
        (gradient * features).sum(1, keepdim=True).detach()
        for gradient, features in zip(torch.autograd.grad(evidence.sum(), maps), maps, strict=True)
    ]
    size = parts[0].shape[2:]
    heat = torch.cat(
        [functional.interpolate(p, size, mode="bilinear") * p[0].numel() for p in parts], 1
    )
    heat = heat.sum(1).relu()
    scaled: NDArray[np.float32] = (heat / heat.amax((1, 2), keepdim=True).clamp(min=1e-12)).numpy()
    return scaled
