"""Where a network looked: Grad-CAM, cell by cell (HiResCAM; Draelos and Carin, 2020)."""

import numpy as np
import torch
from numpy.typing import NDArray

from bitnas.space import Shape
from bitnas.training.jobs import Member
from bitnas.training.network import Network

# A coarser map says nothing about where.
LEAST_CELLS = 16


def grad_cam(
    member: Member, images: NDArray[np.uint8], called_positive: NDArray[np.bool_]
) -> NDArray[np.float32]:
    """For each image, a map from 0 to 1 of the evidence for the class that it was given."""
    _, height, width, channels = images.shape
    network = Network(member.design, Shape(channels, height, width)).eval()
    network.load_state_dict({name: torch.tensor(value) for name, value in member.weights.items()})
    depth = max(
        index
        for index, layer in enumerate(network.layout.layers)
        if layer.kind == "convolution"
        and (index == 0 or layer.shape.height * layer.shape.width >= LEAST_CELLS)
    )
    features = network.layers[: depth + 1](network.normalise(network.resize(torch.tensor(images))))
    logits = network.layers[depth + 1 :](features).squeeze(1)
    evidence = torch.where(torch.tensor(called_positive), logits, -logits)
    (gradient,) = torch.autograd.grad(evidence.sum(), features)
    # Averaged over the image first, the gradient of a max-pooling head points at other places.
    maps = (gradient * features).sum(1).detach().relu()
    scaled: NDArray[np.float32] = (maps / maps.amax((1, 2), keepdim=True).clamp(min=1e-12)).numpy()
    return scaled
