"""Filters of zeros that fill a layer up to whole vectors, on which its kernels are faster.

They give out zeros and get no gradient, so the network computes and learns the same with them.
"""

from torch import Tensor, nn
from torch.nn import functional

from bitnas.training.network import Convolution, Network

MULTIPLE = 8
MOST_ADDED = 3  # More cost a CPU more than they save.


def pad_filters(network: Network) -> None:
    design = network.design
    if (design.optimiser, design.head) != ("sgd", "flatten"):
        return  # Only the paper's designs need it: the others come in multiples.
    if not 0 < -design.filters % MULTIPLE <= MOST_ADDED:
        return
    added = filters = 0
    for module in network.layers.modules():
        if isinstance(module, Convolution):
            filters, norm = module.layer.shape.channels, module.norm
            added_before, added = added, -filters % MULTIPLE
            _grow(module.filter.weight, added, added_before)
            for vector in (norm.weight, norm.bias, norm.running_mean, norm.running_var):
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
