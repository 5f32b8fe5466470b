"""A noisy stand-in for training, fitted to the tables that benchmarks.samplers.train_tables wrote.

`python -m benchmarks.samplers.surrogate` prints how well it predicts held-out rows.
"""

import csv
import warnings
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
from scipy.stats import spearmanr
from sklearn.exceptions import ConvergenceWarning
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, ConstantKernel, WhiteKernel

from bitnas.space.scratch import PAPER_SPACE

TABLES = Path(__file__).parent / "tables"
HELD_OUT = 0.25
# A network that learnt nothing scores 0 or this, by the toss of a coin. Both count as this.
GUESSING = 2 / 3


def features(strings):
    """The ten decoded fields, each on a logarithmic scale from 0 to 1."""
    columns, start = [], 0
    for values in PAPER_SPACE.fields.values():
        width = len(values).bit_length() - 1
        scale = np.log(np.add(values, min(values) == 0))
        index = strings[..., start : start + width] @ 2 ** np.arange(width)[::-1]
        columns.append(((scale - scale.min()) / np.ptp(scale))[index])
        start += width
    return np.stack(columns, axis=-1)


@dataclass(frozen=True)
class Surrogate:
    """A Gaussian process's mean F1. `noise` is its error on the held-out rows."""

    process: GaussianProcessRegressor
    mean: float
    held_out_strings: np.ndarray
    held_out_f1: np.ndarray

    def __call__(self, strings):
        points = features(strings)
        likeness = self.process.kernel_.k1(points.reshape(-1, 10), self.process.X_train_)
        return (self.mean + likeness @ self.process.alpha_).clip(0, 1).reshape(points.shape[:-1])

    @property
    def noise(self):
        return float(np.sqrt(np.square(self(self.held_out_strings) - self.held_out_f1).mean()))


@cache
def fit(name):
    with (TABLES / f"{name}.csv").open() as file:
        rows = list(csv.DictReader(file))
    strings = np.array([list(map(int, row["bits"])) for row in rows])
    f1 = np.array([max(float(row["f1"] or 0), GUESSING) for row in rows])
    fitted = round(len(rows) * (1 - HELD_OUT))
    mean = f1[:fitted].mean()
    kernel = ConstantKernel(0.003) * RBF(np.ones(10), (0.1, 30)) + WhiteKernel(0.003)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        process = GaussianProcessRegressor(kernel).fit(
            features(strings[:fitted]), f1[:fitted] - mean
        )
    return Surrogate(process, mean, strings[fitted:], f1[fitted:])


def main():
    print("| Table | Rows fitted / held out | R² | Rank correlation | Error in F1 |")
    print("| --- | --- | --- | --- | --- |")
    for table in sorted(TABLES.glob("*.csv")):
        surrogate = fit(table.stem)
        f1 = surrogate.held_out_f1
        rank = spearmanr(surrogate(surrogate.held_out_strings), f1).statistic
        print(
            f"| {table.stem} | {len(surrogate.process.X_train_)} / {len(f1)} "
            f"| {1 - surrogate.noise**2 / f1.var():.2f} | {rank:.2f} | {surrogate.noise:.3f} |"
        )


if __name__ == "__main__":
    main()
