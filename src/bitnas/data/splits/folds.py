"""Cross-validation folds that keep groups whole and classes balanced."""

import numpy as np
from numpy.typing import NDArray


def assign_folds(
    labels: NDArray[np.uint8], groups: NDArray[np.int64], count: int, seed: int
) -> NDArray[np.int64]:
    """A fold number for each row, with both classes in every fold.

    There are fewer than `count` folds if a class is in fewer groups than that.
    """
    _, group_of_row = np.unique(groups, return_inverse=True)
    sizes = np.zeros((group_of_row.max() + 1, 2))
    np.add.at(sizes, (group_of_row, labels.astype(np.intp)), 1)
    count = min(count, int((sizes > 0).sum(axis=0).min()))
    if count < 2:
        raise ValueError("Folds need a count of two or more, and each class in two groups.")

    shares = sizes / sizes.sum(axis=0)
    shuffled = np.random.default_rng(seed).permutation(len(sizes))
    # Groups of both classes go first, each to an empty fold while there is one; the rest can then
    # fill every gap. Only groups large enough to upset the balance lose their random order.
    bulk = np.floor(shares.max(axis=1) * count * 10)
    order = shuffled[np.lexsort((-bulk[shuffled], ~sizes[shuffled].all(axis=1)))]
    filled = np.zeros((count, 2))
    fold_of_group = np.empty(len(sizes), np.int64)
    for group in order:
        fold = np.lexsort((filled.sum(axis=1), filled @ shares[group]))[0]
        fold_of_group[group] = fold
        filled[fold] += shares[group]
    return fold_of_group[group_of_row]
