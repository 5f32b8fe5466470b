"""Which classes are taken for which, cut down to what a page can show of a thousand."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

MOST_ROWS = 16


@dataclass(frozen=True)
class Pair:
    true: int
    called: int
    images: int


class Confusion:
    def __init__(self, labels: NDArray[np.int64], called: NDArray[np.int64], classes: int) -> None:
        self.counts = np.zeros((classes, classes), np.int64)
        np.add.at(self.counts, (labels, called), 1)
        self.totals = self.counts.sum(axis=1)
        wrong = labels != called
        found = Counter(zip(labels[wrong].tolist(), called[wrong].tolist(), strict=True))
        self.pairs = [Pair(*pair, images) for pair, images in sorted(found.items())]
        self.pairs.sort(key=lambda pair: -pair.images)
        self.commonest = {pair.true: pair for pair in reversed(self.pairs)}
        # Classes that are taken for each other stand side by side.
        confused = (label for pair in self.pairs for label in (pair.true, pair.called))
        self.order = list(dict.fromkeys([*confused, *range(classes)]))
        self.shown = self.order[:MOST_ROWS] if classes > MOST_ROWS else list(range(classes))

    def elsewhere(self, label: int) -> int:
        """The images of a class that were called one that is not `shown`."""
        return int(self.totals[label] - self.counts[label, self.shown].sum())

    def cells(self) -> list[tuple[int, int, int]]:
        """The row, column and count of every cell that is not empty, with classes in `order`."""
        ordered = self.counts[np.ix_(self.order, self.order)]
        return [(row, at, int(ordered[row, at])) for row, at in np.argwhere(ordered).tolist()]
