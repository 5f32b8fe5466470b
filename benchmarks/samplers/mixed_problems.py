"""Optuna objectives over floats, integers and categories, all to be minimised.

Defaults are chosen on DEVELOPMENT alone. A synthetic problem's least loss is 0, and its optimum
moves with the seed, so that no taste for the middle of a range or for a first choice can pay.
"""

import math
from functools import cache

import numpy as np
from sklearn import config_context, datasets
from sklearn.ensemble import GradientBoostingClassifier
from sklearn.metrics import log_loss
from sklearn.model_selection import train_test_split
from sklearn.svm import SVR


def offset(trial, rng, name, low, high, *, log=False, step=None):
    """How far a parameter is from a hidden best value, as a share of its range."""
    if isinstance(low, int):
        value = trial.suggest_int(name, low, high, log=log, step=step or 1)
        step = step or 1
    else:
        value = trial.suggest_float(name, low, high, log=log, step=step)
    scale, unscale = (math.log, math.exp) if log else (float, float)
    span = scale(high) - scale(low)
    best = unscale(scale(low) + rng.uniform(0.1, 0.9) * span)
    if step:
        best = low + step * round((best - low) / step)
    return (scale(value) - scale(best)) / span


def floats(trial, rng, count):
    return np.array([offset(trial, rng, f"x{i}", 0.0, 1.0) for i in range(count)])


def rank(trial, rng, name, count):
    """A category's place in a hidden order, from 0 for the best to 1 for the worst."""
    choice = trial.suggest_categorical(name, list(range(count)))
    return rng.permutation(count)[choice] / (count - 1)


def rotated(x, rng):
    return np.linalg.qr(rng.normal(size=(len(x), len(x))))[0] @ x


def bowl(trial, rng):
    x = [
        offset(trial, rng, "rate", 1e-5, 1.0, log=True),
        offset(trial, rng, "dropout", 0.0, 0.8, step=0.05),
        offset(trial, rng, "width", 8, 1024, log=True),
        offset(trial, rng, "depth", 1, 8),
    ]
    return np.square(x) @ [8, 1, 2, 1] + 0.3 * rank(trial, rng, "kind", 3)


def ellipsoid(trial, rng):
    x = np.append(floats(trial, rng, 4), [offset(trial, rng, f"n{i}", 0, 20) for i in range(2)])
    return np.square(rotated(x, rng)) @ np.geomspace(1, 100, 6)


def rastrigin(trial, rng):
    x = 8 * floats(trial, rng, 4)
    return np.sum(x**2 + 5 * (1 - np.cos(2 * np.pi * x))) + 10 * rank(trial, rng, "kind", 4)


def few_that_matter(trial, rng):
    x, switches = floats(trial, rng, 12), [rank(trial, rng, f"on{i}", 2) for i in range(4)]
    return np.abs(x) @ 0.4 ** np.arange(12) + switches @ np.array([0.2, 0.05, 0, 0])


def branches(trial, rng):
    rate, branch = offset(trial, rng, "rate", 1e-4, 1.0, log=True), rank(trial, rng, "branch", 3)
    rng = rng.spawn(3)[round(2 * branch)]
    own = [offset(trial, rng, f"{branch}/{i}", 0.0, 1.0) for i in range(3 - round(2 * branch))]
    return 0.2 * branch + rate**2 + 2 * np.square(own).sum()


def categories(trial, rng):
    ranks = np.array([rank(trial, rng, f"kind{i}", 3 + i) for i in range(5)])
    return ranks.mean() + ranks[0] * ranks[1] + np.square(floats(trial, rng, 2)).sum()


def wells(trial, rng):
    x = np.append(floats(trial, rng, 3), offset(trial, rng, "n", 1, 100))
    centres = np.vstack([np.zeros(4), rng.uniform(-0.5, 0.5, (4, 4))])
    depths = np.exp(-8 * np.square(x - centres).sum(axis=1)) * [1, 0.8, 0.7, 0.6, 0.5]
    return 1 - depths.max() + 0.1 * rank(trial, rng, "on", 2)


def noisy_cliff(trial, rng):
    rate, x = offset(trial, rng, "rate", 1e-6, 1.0, log=True), floats(trial, rng, 4)
    loss = rate**2 + 0.3 * np.square(x + 0.5 * rate).sum() + 0.05 * rank(trial, rng, "kind", 4)
    luck = np.random.default_rng([rng.integers(2**32), trial.number]).exponential(0.01)
    return (5 if rate > 0.1 else loss) + luck


def rosenbrock(trial, rng):
    x = 1 + 4 * np.append(floats(trial, rng, 3), offset(trial, rng, "y", 0.0, 4.0, step=0.1))
    valley = np.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)
    return valley + 5 * rank(trial, rng, "kind", 3)


def ackley(trial, rng):
    whole = [offset(trial, rng, f"n{i}", -10, 10) for i in range(2)]
    x = 20 * np.append(floats(trial, rng, 4), whole)
    funnel = 20 * (1 - np.exp(-0.2 * np.sqrt(np.mean(x**2))))
    ripples = np.e - np.exp(np.cos(2 * np.pi * x).mean())
    return funnel + ripples + sum(rank(trial, rng, f"on{i}", 2) for i in range(3))


def levy(trial, rng):
    logs = [offset(trial, rng, f"rate{i}", 1e-6, 1e2, log=True) for i in range(3)]
    w = 1 + 4 * np.append(logs, [offset(trial, rng, f"n{i}", 1, 10**5, log=True) for i in (0, 1)])
    middle = np.sum((w[:-1] - 1) ** 2 * (1 + 10 * np.sin(np.pi * w[:-1] + 1) ** 2))
    last = (w[-1] - 1) ** 2 * (1 + np.sin(2 * np.pi * w[-1]) ** 2)
    return np.sin(np.pi * w[0]) ** 2 + middle + last


def moving_optimum(trial, rng):
    """Each pair of categories has its own best floats."""
    first, second = rank(trial, rng, "first", 4), rank(trial, rng, "second", 3)
    x = floats(trial, rng, 3) - np.array([first, second]) @ rng.uniform(-0.4, 0.4, (2, 3))
    return 3 * np.square(x).sum() + 0.3 * first + 0.2 * second


def plateaus(trial, rng):
    steps = [offset(trial, rng, f"s{i}", 0.0, 1.0, step=0.02) for i in range(3)]
    x = rotated(np.append(floats(trial, rng, 3), steps), rng)
    return np.floor(15 * np.abs(x)).sum() + 2 * rank(trial, rng, "kind", 5)


def twenty_parameters(trial, rng):
    whole = [offset(trial, rng, f"n{i}", 0, 15) for i in range(5)]
    x = np.cumsum(np.append(floats(trial, rng, 10), whole))
    return np.square(x).mean() + 0.1 * sum(rank(trial, rng, f"on{i}", 2) for i in range(5))


def layers(trial, rng):
    """A width for each layer that there is, and a momentum for one optimiser only."""
    depth, best_depth = trial.suggest_int("depth", 1, 4), rng.integers(2, 5)
    optimiser = rank(trial, rng, "optimiser", 3)
    rate = offset(trial, rng, "rate", 1e-5, 1.0, log=True) - 0.2 * optimiser
    *own, last = rng.spawn(5)
    widths = [offset(trial, own[i], f"width{i}", 4, 512, log=True) for i in range(depth)]
    momentum = offset(trial, last, "momentum", 0.0, 0.99) if optimiser == 0 else 0.3
    misfit = 4 * rate**2 + momentum**2 + np.square(widths).mean()
    return 1 - np.exp(-misfit - 0.1 * abs(depth - best_depth))


def noisy_griewank(trial, rng):
    x = 40 * np.append(floats(trial, rng, 4), offset(trial, rng, "n", 0, 1000, step=10))
    loss = 1 + np.sum(x**2) / 200 - np.prod(np.cos(x / np.sqrt(np.arange(1, 6))))
    loss += rank(trial, rng, "kind", 3)
    return loss * np.random.default_rng([rng.integers(2**32), trial.number]).lognormal(0, 0.2)


@cache
def _split(name, train_size):
    x, y = getattr(datasets, f"load_{name}")(return_X_y=True)
    return train_test_split((x - x.mean(0)) / x.std(0), y, train_size=train_size, random_state=0)


@config_context(assume_finite=True, skip_parameter_validation=True)
def support_vectors(trial, rng):
    """The validation mean squared error of scikit-learn's SVR on its diabetes data."""
    x, x_valid, y, y_valid = _split("diabetes", 150)
    model = SVR(
        kernel=trial.suggest_categorical("kernel", ["linear", "poly", "rbf", "sigmoid"]),
        C=trial.suggest_float("C", 1e-2, 1e3, log=True),
        epsilon=trial.suggest_float("epsilon", 0, 80),
        max_iter=2000,
    )
    if model.kernel != "linear":
        model.gamma = trial.suggest_float("gamma", 1e-4, 10, log=True)
    if model.kernel in ("poly", "sigmoid"):
        model.coef0 = trial.suggest_float("coef0", -2, 2, step=0.1)
    if model.kernel == "poly":
        model.degree = trial.suggest_int("degree", 2, 5)
    return np.square(model.fit(x, y).predict(x_valid) - y_valid).mean()


@config_context(assume_finite=True, skip_parameter_validation=True)
def boosting(trial, rng):
    """The validation log loss of scikit-learn's gradient boosting on its breast cancer data."""
    x, x_valid, y, y_valid = _split("breast_cancer", 150)
    model = GradientBoostingClassifier(
        loss=trial.suggest_categorical("loss", ["log_loss", "exponential"]),
        n_estimators=trial.suggest_int("n_estimators", 2, 12),
        learning_rate=trial.suggest_float("learning_rate", 1e-2, 3, log=True),
        max_depth=trial.suggest_int("max_depth", 1, 6),
        min_samples_leaf=trial.suggest_int("min_samples_leaf", 1, 60, log=True),
        max_features=trial.suggest_float("max_features", 0.05, 1, step=0.05),
        random_state=0,
    )
    return log_loss(y_valid, model.fit(x, y).predict_proba(x_valid))


DEVELOPMENT = {
    "Bowl": bowl,
    "Rotated ellipsoid": ellipsoid,
    "Rastrigin": rastrigin,
    "Few that matter": few_that_matter,
    "Branches": branches,
    "Categories": categories,
    "Wells": wells,
    "Cliff, noisy": noisy_cliff,
}
HELD_OUT = {
    "Rosenbrock": rosenbrock,
    "Ackley": ackley,
    "Levy, log scales": levy,
    "Moving optimum": moving_optimum,
    "Plateaus": plateaus,
    "Twenty parameters": twenty_parameters,
    "Conditional layers": layers,
    "Griewank, noisy": noisy_griewank,
    "scikit-learn SVR": support_vectors,
    "scikit-learn boosting": boosting,
}
