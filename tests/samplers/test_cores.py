"""One generation of each algorithm against numbers worked out by hand."""

import math

import numpy as np
import pytest

from bitnas.samplers import bumda, sa
from bitnas.samplers.ga import GA
from bitnas.samplers.history import History
from bitnas.samplers.ils import ILS
from bitnas.samplers.smoothing import Smoother, normal_scores


def history(*trials, enqueued=0):
    strings = np.array([list(map(int, string)) for string, _ in trials], dtype=np.int8)
    values = np.array([value for _, value in trials], dtype=float)
    return History(strings, values, np.arange(len(trials)) < enqueued)


def text(strings):
    return {"".join(map(str, string)) for string in strings}


def draws(algorithm, past, count=100):
    rng = np.random.default_rng(0)
    return np.array([algorithm.propose(past, len(past.values) + 1, rng) for _ in range(count)])


FIRST = [("110", 4), ("100", 3), ("010", 2), ("000", 1)]


def test_bumda_mean_and_variance():
    past = history(*FIRST)
    mu, v = bumda.estimate(past.strings, past.values)  # Weights 4, 3, 2, 1.
    assert mu == pytest.approx([0.7, 0.6, 0])
    assert v == pytest.approx([(7 * 0.09 + 3 * 0.49) / 11, (6 * 0.16 + 4 * 0.36) / 11, 0])


def test_bumda_draws_from_that_normal_and_keeps_the_elite():
    past, core = history(*FIRST), bumda.BUMDA(faithful=True, population=4)
    expected = [0.6764, 0.5848, 0]  # Phi(0.2 / 0.4369) and Phi(0.1 / 0.4671).
    assert core.probabilities(past) == pytest.approx(expected, abs=2e-4)
    assert draws(core, past, 1500).mean(axis=0) == pytest.approx(expected, abs=0.04)
    assert core.propose(past, 4, np.random.default_rng(0)).tolist() == [1, 1, 0]


@pytest.mark.parametrize(
    ("later", "selected"),
    [
        ([], {0, 1, 2, 3}),
        ([4, 5, 2, 0], {4, 5}),  # max(rank 2 = 4, least over 1 = 2)
        ([4, 5, 2, 0, 5, 3, 3, 1], {8}),  # max(rank 2 = 3, least over 4 = 5)
        ([4, 5, 2, 0, 1, 3, 2, 0], {9, 10}),  # Noise left nothing over 4.
    ],
)
def test_bumda_threshold(later, selected):
    past = history(*FIRST, *[("111", value) for value in later])
    assert set(bumda.truncate(past, 4)) == selected


def test_bumda_repeats_the_best_once_the_variance_is_gone():
    past = history(("101", 2), ("000", 1), ("101", 2), ("111", 0))
    assert text(draws(bumda.BUMDA(faithful=True, population=2), past)) == {"101"}


def test_default_bumda_weights_are_boltzmanns_and_no_bit_freezes():
    x = history(("1100000000", 0), ("1000000000", 0)).strings
    g = np.array([math.log(3) / bumda.BETA, 0])  # Weights 3 to 1; the floor is 1.5 / 10.
    assert bumda.boltzmann_marginals(x, g)[:3] == pytest.approx([0.85, 0.15 + 0.7 * 0.75, 0.15])


def test_smoother_shrinks_scores_and_doubts_far_strings():
    smoother = Smoother(history(("11", 7), ("00", 3)))
    contrast = 1 - math.exp(-2)
    assert smoother.scores == pytest.approx(np.array([1, -1]) * contrast / (contrast + 0.1))
    mean, deviation = smoother.predict(np.array([[1, 1], [1, 0]], dtype=np.int8))
    assert mean == pytest.approx([smoother.scores[0], 0])
    assert deviation[0] < deviation[1]
    assert normal_scores(np.array([5, 1e300, 5, 1e300])) == pytest.approx([-1, 1, -1, 1])


def test_ga_breeds_the_best_three_of_five():
    past = history(("000", 1), ("110", 5), ("100", 4), ("001", 2), ("100", 3))
    core = GA(faithful=True, population=5)
    # The parents' shares are 1, 1/3 and 0, and mutation makes a share p into 0.1 + 0.8 p.
    assert draws(core, past, 1500).mean(axis=0) == pytest.approx([0.9, 0.367, 0.1], abs=0.035)
    assert core.propose(past, 5, np.random.default_rng(0)).tolist() == [1, 1, 0]


def test_sa_schedule_and_acceptance():
    assert [sa.temperature(n) for n in (0, 1, 2, 4, 999)] == [50, 50, 45, 40.5, 0.0014]
    assert sa.temperature(199) == pytest.approx(0.001476, abs=1e-6)
    assert sa.accepts(-1, 2, 0.60) and not sa.accepts(-1, 2, 0.61)  # exp(-1/2) = 0.6065


def test_sa_chain():
    core = sa.SA(seed=0, faithful=True)
    assert core.luck(4) == pytest.approx([0.363, 0.730, 0.959, 0.983], abs=1e-3)
    # exp(-10/50) = 0.82 accepts, exp(-10/45) = 0.80 rejects, and a failure is no move.
    past = history(("000", 30), ("100", 20), ("110", 10), ("101", math.nan))
    assert text(draws(core, past)) == {"000", "110", "101"}


def test_default_sa_starts_from_the_best_enqueued_string():
    past = history(("000", 1), ("111", 1.001), ("001", 1), enqueued=3)
    assert text(draws(sa.SA(), past)) == {"011", "101", "110"}


def test_ils_takes_the_first_improvement_and_kicks_the_best_at_an_optimum():
    climb = [("0000", 1), ("1000", 0), ("0100", 2), ("0110", 1)]
    assert text(draws(ILS(faithful=True), history(*climb))) == {"0000", "1100", "0101"}
    assert text(draws(ILS(), history(*climb))) == {"1100", "0101"}
    stuck = [*climb, ("0000", 1), ("1100", 0), ("0101", 1)]
    assert text(draws(ILS(faithful=True), history(*stuck))) == {"0011", "1111", "1001", "1010"}
    kicked = history(*stuck, ("1111", -5))
    assert text(draws(ILS(faithful=True), kicked)) == {"0111", "1011", "1101", "1110"}
