"""Floats, integers, categories and conditions."""

import math

import numpy as np
import optuna
import pytest
from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution

from bitnas.samplers import BUMDASampler, GASampler, ILSSampler, SASampler
from bitnas.samplers.conditions import UNKNOWN, Conditions
from bitnas.samplers.domain import Choice, Domain, Number
from bitnas.samplers.encoding import Encoding, widest

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

KINDS = [BUMDASampler, GASampler, SASampler, ILSSampler]
SPACE = {
    "bit": IntDistribution(3, 5, step=2),
    "category": CategoricalDistribution(["a", None, 2.5]),
    "float": FloatDistribution(-2, 3),
    "float, log": FloatDistribution(1e-9, 10, log=True),
    "float, step": FloatDistribution(0.1, 0.9, step=0.1),
    "int": IntDistribution(-3, 9, step=3),
    "int, log": IntDistribution(1, 10**6, log=True),
}


def minimise(sampler, objective, trials):
    study = optuna.create_study(sampler=sampler)
    study.optimize(objective, trials)
    return study


def bowl(trial):
    rate = math.log10(trial.suggest_float("rate", 1e-8, 1, log=True)) / 8 + 0.75
    dropout = trial.suggest_float("dropout", 0, 1, step=0.02) - 0.2
    width = math.log10(trial.suggest_int("width", 1, 10**6, log=True)) / 6 - 0.3
    return rate**2 + dropout**2 + width**2 + (trial.suggest_float("x", -5, 5) / 10 - 0.3) ** 2


@pytest.mark.parametrize(
    ("kind", "loss"),
    [(BUMDASampler, 0.0003), (GASampler, 0.01), (SASampler, 0.01), (ILSSampler, 0.003)],
)
def test_every_kind_of_number_is_searched(kind, loss):
    # One random trial in 2,000 has a loss under 0.01.
    assert minimise(kind(0), bowl, 50 if kind is BUMDASampler else 100).best_value < loss


@pytest.mark.parametrize("kind", KINDS)
def test_faithful_forms_search_numbers_too(kind):
    # The scale puts the paper's temperatures and weights to use. A random trial's median is 4,700.
    study = minimise(kind(0, faithful=True), lambda trial: 10_000 * bowl(trial), 80)
    assert np.median([trial.value for trial in study.get_trials(False)[-20:]]) < 1500


def test_every_move_gives_allowed_values_that_encode_back():
    encoding, rng = Encoding(SPACE), np.random.default_rng(0)
    domain = encoding.domain
    wild = domain.nearest(rng.normal(0.5, 2, (60, len(domain.owners))))
    changed = domain.change(wild, np.ones(wild.shape, bool), rng)
    assert np.all(changed != wild)
    neighbours = domain.neighbours(wild[0], 0.001)
    assert (neighbours != wild[0]).sum(axis=0).tolist() == [1, 2, 2, 2, 2, 2, 2]
    for point in np.vstack([domain.uniform(60, rng), wild, changed, neighbours]):
        values = encoding.decode(point)
        assert all(SPACE[name]._contains(value) for name, value in values.items())
        assert encoding.encode(values) == pytest.approx(point)


def test_uniform_draws_are_even_over_steps_and_over_decades():
    domain = Domain([Number(1, 3, 1), Number(1e-3, 1, log=True)])
    steps, rates = domain.values(domain.uniform(6000, np.random.default_rng(0))).T
    for thirds in (steps - 1, np.log10(rates) + 3):
        assert np.bincount(thirds.astype(int)) / 6000 == pytest.approx([1 / 3] * 3, abs=0.02)


def test_nested_conditions_are_learnt():
    domain = Domain([Number(0, 1), Choice(2), Choice(3)])
    points = domain.uniform(60, np.random.default_rng(0))
    absent = np.zeros(points.shape, bool)
    absent[:, 1] = points[:, 2] == 0
    absent[:, 0] = absent[:, 1] | (points[:, 1] == 1)
    blanked = Conditions(domain, points[:30], absent[:30]).blank(points[30:])
    assert np.array_equal(blanked == UNKNOWN, absent[30:])


@pytest.mark.parametrize("kind", KINDS)
def test_no_trial_is_spent_on_a_parameter_that_is_not_asked_for(kind):
    def objective(trial):
        if trial.suggest_categorical("kind", ["plain", "tuned"]) == "plain":
            return 0
        return 1 + trial.suggest_float("x", 0, 1)

    trials = minimise(kind(0), objective, 30).get_trials(False)
    assert sum(trial.value == 0 for trial in trials) <= 2


def test_a_range_that_depends_on_another_parameter_is_searched():
    def objective(trial):
        low, high = (1e-6, 1e-2) if trial.suggest_int("sgd", 0, 1) == 0 else (1e-2, 1)
        rate = trial.suggest_float("rate", low, high, log=True)
        return (math.log10(rate) + 1) ** 2 + (trial.suggest_float("x", 0, 1) - 0.3) ** 2

    assert minimise(BUMDASampler(0), objective, 50).best_value < 0.002


def test_changed_ranges_are_joined():
    assert widest(IntDistribution(0, 4, step=2), IntDistribution(6, 8, step=2)).high == 8
    tenths = [FloatDistribution(low, high, step=0.1) for low, high in [(0.1, 0.4), (0.4, 0.7)]]
    assert widest(*tenths) == FloatDistribution(0.1, 0.7, step=0.1)
    assert widest(IntDistribution(0, 4, step=2), IntDistribution(1, 9, step=2)).low == 1


def test_bumda_learns_to_avoid_where_trials_are_pruned():
    def objective(trial):
        loss = bowl(trial)
        if trial.params["rate"] > 1e-5:
            raise optuna.TrialPruned
        return loss

    trials = minimise(BUMDASampler(0), objective, 50).get_trials(False)
    assert sum(trial.value is None for trial in trials[20:]) <= 5  # At random, 19.


@pytest.mark.parametrize("kind", KINDS)
def test_a_loss_that_diverges_does_not_stop_the_search(kind):
    def objective(trial):
        loss = bowl(trial)
        return math.inf if trial.params["rate"] > 1e-5 or trial.params["x"] > 4 else loss

    assert minimise(kind(0), objective, 70).best_value < 0.03
