"""Filters of zeros that fill a layer up to whole vectors, on which its kernels are faster.

They give out zeros and get no gradient, so the network computes and learns the same with them.
"""

from torch import Tensor, nn
from torch.nn import functional

MULTIPLE = 8
MOST_ADDED = 3  # More cost a CPU more than they save.


def pad_filters(layers: nn.Module, filters: int) -> None:
    """For convolutions of so many filters, each with a batch norm, then a flattening."""
    added, added_before = -filters % MULTIPLE, 0
    if not 0 < added <= MOST_ADDED:
        return
    for module in layers.modules():
        if isinstance(module, nn.Conv2d):
            _grow(module.weight, added, added_before)
            added_before = added
        elif isinstance(module, nn.BatchNorm2d):
            for vector in (module.weight, module.bias, module.running_mean, module.running_var):
                assert vector is not None
                _grow(vector, added)
        elif isinstance(module, nn.Linear):
            _grow(module.weight, 0, added * module.in_features // filters)
            return


def trimmed(tensor: Tensor, shape: tuple[int, ...]) -> Tensor:
    return tensor[tuple(slice(size) for size in shape)]


def _grow(tensor: Tensor, *added: int) -> None:
    """Append so many zeros along each of the first axes."""
    margins = [0] * 2 * tensor.ndim
    margins[: 2 * len(added) : 2] = added
    tensor.data = functional.pad(tensor.data, margins[::-1])
