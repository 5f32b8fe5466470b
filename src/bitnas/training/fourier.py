"""Convolution as a product of spectra, for the wide 5x5 layers that take most of a CPU's time.

torch's direct kernels already run at the processor's peak, so only fewer operations are faster.
The transforms are matrix products, which keep filters innermost and which autograd reverses.
"""

from functools import lru_cache
from typing import NamedTuple

import torch
from torch import Tensor

from bitnas.space.scratch import Layer

# Outside these, the transforms or the filters' spectra cost more than the product saves.
LEAST_CHANNELS = {torch.float32: 20, torch.bfloat16: 33}
LEAST_SIDE = 6
MOST_SPECTRUM = 2**22  # frequencies x channels x filters: 32 MB, kept until the backward pass


class _Transforms(NamedTuple):
    """Complex matrices as real ones, with each real part next to its imaginary part."""

    down: Tensor
    across: Tensor
    filter_real: Tensor
    filter_imaginary: Tensor
    back_across: Tensor
    back_across_times_i: Tensor
    back_down: Tensor


def suits(layer: Layer, dtype: torch.dtype) -> bool:
    channels, height, width = layer.source
    return (
        (layer.kernel, layer.stride) == (5, 1)
        and channels >= LEAST_CHANNELS[dtype]
        and min(height, width) >= LEAST_SIDE
        and height * width // 2 * channels * layer.shape.channels <= MOST_SPECTRUM
    )


def convolve(features: Tensor, weight: Tensor) -> Tensor:
    """`conv2d` with stride 1 and the padding that keeps the size. The result is channels-last."""
    count, channels, height, width = features.shape
    filters, _, kernel, _ = weight.shape
    matrices = _transforms(height, width, kernel, features.dtype)
    rows = len(matrices.down) // 2

    def each_row(matrix: Tensor, tensor: Tensor) -> Tensor:
        return torch.bmm(matrix.expand(rows, -1, -1), tensor.view(rows, matrix.shape[1], -1))

    spectrum = matrices.down @ features.permute(2, 3, 0, 1).reshape(height, -1)
    spectrum = each_row(matrices.across, spectrum).view(-1, 2 * count, channels)
    taps = weight.to(features.dtype).permute(2, 3, 1, 0).reshape(kernel**2, -1)
    by_real, by_imaginary = (
        torch.bmm(spectrum, (part @ taps).view(-1, channels, filters))
        for part in (matrices.filter_real, matrices.filter_imaginary)
    )
    filtered = each_row(matrices.back_across, by_real).baddbmm_(
        matrices.back_across_times_i.expand(rows, -1, -1),
        by_imaginary.view(rows, -1, count * filters),
    )
    filtered = (matrices.back_down @ filtered.view(2 * rows, -1)).view(height, width, count, -1)
    return filtered.permute(2, 0, 1, 3).contiguous().permute(0, 3, 1, 2)


@lru_cache(maxsize=32)
def _transforms(height: int, width: int, kernel: int, dtype: torch.dtype) -> _Transforms:
    # The product wraps around, so one margin of zeros pads both sides.
    margin = kernel // 2
    period_down, period_across = height + margin, width + margin
    rows = period_down // 2 + 1  # The other half of a real image's spectrum mirrors these.
    down = _waves(period_down, torch.arange(height))[:rows]
    across = _waves(period_across, torch.arange(width))
    offsets = margin - torch.arange(kernel)
    taps = torch.kron(_waves(period_down, offsets)[:rows], _waves(period_across, offsets))
    is_own_mirror = 2 * torch.arange(rows) % period_down == 0
    shares = torch.where(is_own_mirror, 1, 2)[:, None].double() / (period_down * period_across)

    def real(matrix: Tensor) -> Tensor:
        return torch.stack([matrix.real, matrix.imag], 1).flatten(0, 1)

    def real_of_complex(matrix: Tensor) -> Tensor:
        return real(torch.cat([matrix, 1j * matrix], 1))

    matrices = (
        *(real(down), real_of_complex(across), taps.real, taps.imag),
        *(real_of_complex(across).T, real_of_complex(-1j * across).T, real(shares * down).T),
    )
    return _Transforms(*(matrix.to(dtype).contiguous() for matrix in matrices))


def _waves(period: int, places: Tensor) -> Tensor:
    turns = torch.outer(torch.arange(period), places).double() / period
    return torch.exp(-2j * torch.pi * turns)
