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
    moved = warp(
        pixels,
        by_column=torch.stack([zoom_x * angle.cos(), zoom_y * angle.sin() * width / height], 1),
        by_row=torch.stack([-zoom_x * angle.sin() * height / width, zoom_y * angle.cos()], 1),
        shift=torch.stack([across, down], 1) * 2 * MAX_SHIFT,
    )

    gamma = (gamma * MAX_GAMMA).exp().view(-1, 1, 1, 1)
    contrast = (contrast * MAX_CONTRAST).exp().view(-1, 1, 1, 1)
    return moved.clamp_(min=1e-4).log_().mul_(gamma).exp_().mul_(contrast)


def warp(pixels: Tensor, by_column: Tensor, by_row: Tensor, shift: Tensor) -> Tensor:
    """An affine warp with mirrored edges, in about half the time of torch's own grid and mirror."""
    rows, columns = (
        (2 * torch.arange(side, device=pixels.device) + 1) / side - 1 for side in pixels.shape[2:]
    )
    row_starts = by_row[..., None] * rows + shift[..., None]
    grid = row_starts[..., None] + by_column[..., None, None] * columns
    # Mirrored images repeat every 4.
    grid = grid.sub_(grid.add(1).div_(4).round_().mul_(4)).add_(1).abs_().sub_(1)
    # Bilinear sampling blurs, and the images to predict are sharp. MPS has nothing better.
    mode, edge = ("bilinear", "reflection") if pixels.is_mps else ("bicubic", "border")
    return functional.grid_sample(pixels, grid.permute(0, 2, 3, 1), mode, edge, align_corners=False)
