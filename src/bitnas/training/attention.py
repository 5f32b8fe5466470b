"""Heat maps: where in an image a network found the evidence for a class."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from bitnas.space import Signature
from bitnas.training.jobs import Member
from bitnas.training.network import Network, load_member


def heat_maps(
    member: Member, signature: Signature, images: NDArray[np.uint8], classes: NDArray[Any]
) -> NDArray[np.float32]:
    """For each image, a map from 0 to 1 of the evidence for its class in `classes`."""
    return attention_of(member, signature)(images, classes)


def attention_of(member: Member, signature: Signature) -> Callable[..., NDArray[np.float32]]:
    """`heat_maps` for many calls: the network is built once."""
    return partial(_maps, load_member(member, signature).requires_grad_(False))


def _maps(
    network: Network, images: NDArray[np.uint8], classes: NDArray[Any]
) -> NDArray[np.float32]:
    embedding = network.patch_embedding()
    method = partial(_by_sensitivity, embedding) if embedding else _by_features
    inputs = network.normalise(network.resize(torch.tensor(images)))
    # One at a time, since a pass with gradients takes hundreds of megabytes.
    pairs = zip(torch.split(inputs, 1), map(int, classes), strict=True)
    heat = torch.cat([method(network, each.requires_grad_(), called) for each, called in pairs])
    # What every place contributes alike says nothing about where.
    heat = (heat - heat.mean((2, 3), keepdim=True))[:, 0].detach().relu()
    scaled: NDArray[np.float32] = (heat / heat.amax((1, 2), keepdim=True).clamp(min=1e-12)).numpy()
    return scaled


def _by_features(network: Network, image: Tensor, called: int) -> Tensor:
    """Grad-CAM, cell by cell (HiResCAM; Draelos and Carin, 2020)."""
    logits, maps = network.with_maps(image)
    gradients = torch.autograd.grad(_evidence(logits, called), maps)
    # Averaged over the image first, the gradient of a max-pooling head points at other places.
    parts = [(each * map_).sum(1, keepdim=True) for each, map_ in zip(gradients, maps, strict=True)]
    size = parts[0].shape[2:]
    resized = [functional.interpolate(p, size, mode="bilinear") * p.numel() for p in parts]
    return torch.stack(resized).sum(0)


def _by_sensitivity(embedding: nn.Module, network: Network, image: Tensor, called: int) -> Tensor:
    """How strongly the evidence depends on each patch, times how far that is from the mean one.

    A transformer's every token sums up the whole image, so Grad-CAM would light the background.
    """
    outputs: list[Tensor] = []
    with embedding.register_forward_hook(lambda _, __, output: outputs.append(output)):
        logits = network(image)
    (patches,), (slopes,) = outputs, torch.autograd.grad(_evidence(logits, called), outputs)
    distances = patches - patches.mean((2, 3), keepdim=True)
    heat = slopes.norm(dim=1, keepdim=True) * distances.norm(dim=1, keepdim=True)
    return functional.avg_pool2d(heat, 3, 1, 1, count_include_pad=False)


def _evidence(logits: Tensor, called: int) -> Tensor:
    classes = torch.cat([-logits, logits]) if logits.ndim == 1 else logits[0]
    return classes[called] - classes.mean()
