"""Random changes to a batch, drawn image by image on the batch's own device."""

import math

import torch
from torch import Tensor
from torch.nn import functional

MAX_SHIFT = 0.08  # of the image's side
MAX_ZOOM = 0.15
MAX_GAMMA = 0.3
MAX_CONTRAST = 0.2
MAX_ANGLE = {"shift": 0.0, "mirror": math.radians(10), "rotate": math.pi}


def augment(pixels: Tensor, kind: str) -> Tensor:
    """`shift` moves, zooms and relights; `mirror` adds flips and a tilt; `rotate`, any angle."""
    if kind == "none":
        return pixels
    count, _, height, width = pixels.shape
    draws = torch.rand(8, count, device=pixels.device) * 2 - 1
    across, down, zoom, stretch, angle, side, gamma, contrast = draws

    angle = angle * MAX_ANGLE[kind]
    zoom_y = (zoom * MAX_ZOOM).exp()
    zoom_x = zoom_y * (stretch * MAX_ZOOM / 2).exp()
    if kind != "shift":
        zoom_x = zoom_x.copysign(side)
    # The grid spans -1 to 1 both ways, so a true rotation has to undo the aspect ratio.
    transform = torch.stack(
        [
            *(zoom_x * angle.cos(), -zoom_x * angle.sin() * height / width, across * 2 * MAX_SHIFT),
            *(zoom_y * angle.sin() * width / height, zoom_y * angle.cos(), down * 2 * MAX_SHIFT),
        ],
        dim=1,
    )
    grid = functional.affine_grid(transform.view(-1, 2, 3), list(pixels.shape), align_corners=False)
    # Bilinear sampling blurs, and the images to predict are sharp. MPS has nothing better.
    mode = "bilinear" if pixels.is_mps else "bicubic"
    moved = functional.grid_sample(pixels, grid, mode, "reflection", align_corners=False)

    gamma = (gamma * MAX_GAMMA).exp().view(-1, 1, 1, 1)
    contrast = (contrast * MAX_CONTRAST).exp().view(-1, 1, 1, 1)
    return moved.clamp_(min=1e-4).log_().mul_(gamma).exp_().mul_(contrast)
