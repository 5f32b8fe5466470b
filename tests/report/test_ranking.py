import numpy as np
import pytest
from scipy.stats import wilcoxon

from bitnas.report.ranking import hold_contests, holm, runs_needed
from bitnas.report.verdict import verdict

SAMPLERS = ("sa", "ils", "ga", "bumda", "random", "tpe")


def make_scores(runs, samplers=SAMPLERS, **advantages):
    """Runs differ far more than samplers do, so only a paired test can see an advantage."""
    levels = np.random.default_rng(0).uniform(0.5, 0.9, runs).tolist()
    return {
        sampler: {run: level * (1 + advantages.get(sampler, 0)) for run, level in enumerate(levels)}
        for sampler in samplers
    }


def test_holm_worked_by_hand():
    assert holm([0.04, 0.005, 0.03, 0.01]) == pytest.approx([0.06, 0.02, 0.06, 0.03])
    assert holm([0.7, 0.6]) == [1, 1]


def test_signed_ranks_worked_by_hand():
    # Only rank 2 of 6 is lost; 3 of the 64 patterns of signs lose 2 or less, on either side.
    differences = [0.01, -0.02, 0.03, 0.04, 0.05, 0.06, 1e-15]
    bumda = {run: 0.5 + difference for run, difference in enumerate(differences)}
    unordered = dict.fromkeys((99, 6, 5, 4, 3, 2, 1, 0), 0.5)
    (contest,) = hold_contests({"bumda": bumda, "random": unordered})
    assert (contest.wins, contest.ties, contest.losses) == (5, 1, 1)
    assert contest.p == pytest.approx(6 / 64)
    assert contest.better is None


@pytest.mark.parametrize(("runs", "spread"), [(5, 3), (7, 2), (8, 4), (30, 10**8)])
def test_p_agrees_with_scipy_where_scipy_is_exact(runs, spread):
    differences = np.random.default_rng(runs).integers(-spread, 2 * spread, runs)
    bumda = dict(enumerate((differences / spread).tolist()))
    (contest,) = hold_contests({"bumda": bumda, "random": dict.fromkeys(bumda, 0)})
    assert contest.p == pytest.approx(wilcoxon(differences).pvalue)


def test_the_better_sampler_is_the_one_the_ranks_favour_even_if_one_crash_sinks_its_mean():
    scores = make_scores(30, ("bumda", "random"), bumda=0.01)
    scores["bumda"][0] = 0
    (contest,) = hold_contests(scores)
    assert contest.mean_difference < 0
    assert contest.better == "bumda"


@pytest.mark.parametrize("samplers", [SAMPLERS, ("bumda", "random"), ("bumda", "ga", "random")])
def test_runs_needed_is_exactly_where_a_clean_sweep_starts_to_count(samplers):
    needed = runs_needed(2 * len(samplers) - 3)
    for runs, better in ((needed - 1, None), (needed, "bumda")):
        scores = make_scores(runs, samplers, bumda=0.01)
        contests = hold_contests(scores)
        assert contests[0].better == better
        assert verdict(scores, contests).startswith("Too few runs") == (better is None)


def test_equal_samplers_are_seldom_told_apart():
    rng = np.random.default_rng(0)
    studies = ({name: dict(enumerate(rng.random(20))) for name in SAMPLERS} for _ in range(60))
    assert sum(any(each.better for each in hold_contests(study)) for study in studies) <= 6


@pytest.mark.parametrize(
    ("advantages", "expected"),
    [
        (
            {"bumda": 0.02, "ga": 0.01},
            "BUMDA wins: it beats SA, ILS, GA, random search and TPE. "
            "BUMDA and GA beat random search. Highest mean: BUMDA,",
        ),
        (
            {"tpe": 0.01, "sa": -0.01},
            "BUMDA does not win: it loses to TPE; it beats SA; it cannot be told from ILS, GA and "
            "random search. TPE beats random search. Random search beats SA. Highest mean: TPE,",
        ),
        (
            {},
            "BUMDA is not shown to win: it cannot be told from SA, ILS, GA, random search and TPE. "
            "Nothing is shown to beat random search. Highest mean: SA, ILS, GA, BUMDA, random",
        ),
    ],
)
def test_the_verdict_in_plain_words(advantages, expected):
    scores = make_scores(12, **advantages)
    assert verdict(scores, hold_contests(scores)).startswith(expected)


@pytest.mark.parametrize(
    ("samplers", "expected"),
    [
        (("random", "ga"), "GA is not shown to win: it cannot be told from random search."),
        (("ga", "bumda"), "Random search was not compared."),
        (("ga", "sa"), "GA is not shown to win: it cannot be told from SA. Random search was not"),
        (("ga",), "Nothing was tested"),
    ],
)
def test_the_verdict_claims_nothing_about_an_absent_sampler(samplers, expected):
    scores = make_scores(12, samplers)
    assert expected in verdict(scores, hold_contests(scores))
