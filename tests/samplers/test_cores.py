"""One generation of each algorithm against numbers worked out by hand."""

import math

import numpy as np
import pytest

from bitnas.samplers import bumda, marginals, sa
from bitnas.samplers.domain import Choice, Domain, Number
from bitnas.samplers.ga import GA
from bitnas.samplers.history import History
from bitnas.samplers.ils import ILS
from bitnas.samplers.kernel import Matern, fit
from bitnas.samplers.smoothing import Smoother, gap_scores, normal_scores


def history(*trials, enqueued=0):
    strings = np.array([list(map(int, string)) for string, _ in trials], dtype=float)
    values = np.array([value for _, value in trials], dtype=float)
    return History.of(Domain([Choice(2)] * strings.shape[1]), strings, values, enqueued)


def text(strings):
    return {"".join(map(str, string)) for string in strings.astype(int)}


def draws(algorithm, past, count=100):
    rng = np.random.default_rng(0)
    return np.array([algorithm.propose(past, len(past.values) + 1, rng) for _ in range(count)])


FIRST = [("110", 4), ("100", 3), ("010", 2), ("000", 1)]


def test_bumda_mean_and_variance():
    past = history(*FIRST)
    mu, v = bumda.estimate(past.points, past.values)  # Weights 4, 3, 2, 1.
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
    past = history(("1100000000", 0), ("1000000000", 0))
    g = np.array([math.log(3) / marginals.BETA, 0])  # Weights 3 to 1; the floor is 1.5 / 10.
    model = marginals.Marginals.estimate(past.domain, past.points, g, past.absent)
    assert model.chances[:3] == pytest.approx([0.85, 0.15 + 0.7 * 0.75, 0.15])


def test_default_bumda_has_a_normal_for_each_number_and_a_chance_for_each_category():
    domain = Domain([Number(0, 1), Number(0, 1), Choice(3)])
    points, g = np.array([[0.2, 0.9, 2], [0.6, 0.1, 0]]), np.array([math.log(3) / 3, 0])
    absent = np.array([[False, True, False], [False] * 3])
    model = marginals.Marginals.estimate(domain, points, g, absent)
    assert model.mean[:2] == pytest.approx([0.3, 0.1])
    assert model.deviation[:2] ** 2 - 0.04**2 == pytest.approx([0.03, 0], abs=1e-6)
    drawn = model.draw(4000, np.random.default_rng(0))[:, 2].astype(int)
    assert np.bincount(drawn) / 4000 == pytest.approx(np.array([7, 4, 13]) / 24, abs=0.02)


def test_faithful_bumda_draws_a_float_from_the_published_normal():
    past = History.of(Domain([Number(0, 1)]), np.array([[0.4], [0.6]]), np.array([3.0, 1.0]))
    drawn = draws(bumda.BUMDA(faithful=True, population=2), past, 1000)
    assert drawn.mean() == pytest.approx(0.45, abs=0.01)  # Weights 3 and 1.
    assert drawn.var() == pytest.approx((3 * 0.05**2 + 0.15**2) / 5, rel=0.12)


def test_the_kernels_gradient_is_that_of_the_likelihood():
    rng = np.random.default_rng(0)
    x, scores, logs = rng.random((12, 3)), rng.normal(size=12), rng.normal(size=5)

    def kernel(logs):
        return Matern(np.exp(logs[:3]), *np.exp(logs[3:]))

    def likelihood(logs):
        covariance = kernel(logs)(x, x) + kernel(logs).noise * np.eye(12)
        return (
            -(scores @ np.linalg.solve(covariance, scores) + np.linalg.slogdet(covariance)[1]) / 2
        )

    slopes = [(likelihood(logs + h) - likelihood(logs - h)) / 2e-5 for h in 1e-5 * np.eye(5)]
    assert kernel(logs).gradient(x, scores) == pytest.approx(slopes, rel=1e-4)


def test_the_fitted_kernel_finds_what_matters_and_how_noisy_it_is():
    rng, domain = np.random.default_rng(0), Domain([Number(0, 1)] * 2)
    x = rng.random((60, 2))
    clean, noisy = (fit(domain, x, np.sin(6 * x[:, 0]) + rng.normal(0, s, 60)) for s in (0, 0.5))
    assert clean.weights[0] > 10 * clean.weights[1]
    assert clean.noise < 0.001 and 0.12 < noisy.noise < 0.5


def test_gap_scores_ignore_scale_and_survive_a_common_penalty():
    values = np.array([4.0, 3, 1, 0, *[-1e300] * 9])
    scores = gap_scores(values)
    assert np.all(np.diff(scores[:5]) < -0.1)
    assert gap_scores(1e-9 * values + 1e-7) == pytest.approx(scores)


def test_smoother_shrinks_scores_and_doubts_far_strings():
    smoother = Smoother(history(("11", 7), ("00", 3)))
    contrast = 1 - math.exp(-2)
    assert smoother.scores == pytest.approx(np.array([1, -1]) * contrast / (contrast + 0.1))
    mean, deviation = smoother.predict(np.array([[1, 1], [1, 0]], dtype=float))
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


def test_ils_shortens_its_step_at_an_optimum_but_leaves_a_plateau():
    def left(*values):
        points = np.array([[0.5], [0.25], [0.75], [-1]])
        past = History.of(Domain([Number(0, 1)]), points, np.array([*values, math.nan]))
        return np.ravel(ILS().neighbours_left(past)).tolist()

    assert left(2, 1, 1) == pytest.approx([0.4, 0.6])
    assert left(1, 1, 1) == []
