from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bitnas.engine.folds import Folds
from bitnas.engine.plan.trainings import (
    ENSEMBLE_FLOPS,
    Planner,
    ensembles,
    finishing_seconds,
    line_up,
    trial_seconds,
)
from bitnas.engine.presets import preset_for
from bitnas.settings import SearchSettings
from bitnas.space import Cost, Shape, Signature, total_cost
from bitnas.space.scratch import EXTENDED_SPACE, STARTS
from bitnas.training.jobs import Fold
from tests.designs import designs

IMAGE = Signature(Shape(1, 128, 128))
CHEAP, COSTLY = STARTS[0], replace(STARTS[0], filters=63)


def test_a_finalist_that_does_not_fit_gives_its_turn_to_the_next():
    assert line_up([CHEAP, CHEAP, CHEAP], IMAGE, 4, Cost()) == [0, 1, 2, 0]
    assert line_up([CHEAP, COSTLY, CHEAP], IMAGE, 4, Cost()) == [0, 2, 0, 2]
    assert line_up([COSTLY, CHEAP], IMAGE, 4, Cost()) == [0]


def test_time_is_planned_for_a_costly_finalist_winning_too():
    assert list(ensembles([CHEAP, COSTLY], IMAGE, 4, Cost())) == [[CHEAP] * 4, [COSTLY]]


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.lists(st.integers(5, 63), min_size=1, max_size=4), st.integers(10**4, 10**6))
def test_an_ensemble_keeps_its_limits_and_has_no_room_left(filters, max_params):
    designs = [replace(CHEAP, filters=count) for count in filters]
    chosen = [designs[index] for index in line_up(designs, IMAGE, 4, Cost(max_params))]

    def fits(members):
        parameters, flops, *_ = total_cost(members, IMAGE)
        return len(members) <= 4 and parameters <= max_params and flops <= ENSEMBLE_FLOPS

    assert chosen[0] == designs[0]
    assert len(chosen) == 1 or fits(chosen)
    assert not any(fits([*chosen, design]) for design in designs)


def test_a_short_search_has_fewer_trials_rather_than_useless_ones():
    assert trial_seconds(30, workers=2, trials=None) == 4
    assert trial_seconds(30, workers=2, trials=None, least=6) == 6
    assert trial_seconds(30, workers=2, trials=None, least=600) == 12


def test_a_short_search_on_many_images_keeps_little_time_for_its_test():
    assert finishing_seconds(60, development_images=40_000, test_images=10_000) < 9
    assert finishing_seconds(3600, development_images=40_000, test_images=10_000) > 20


def plan(seconds, images=1000, **options):
    rows = np.arange(images)
    fold = Fold(rows[images // 4 :], rows[: images // 4])
    folds = Folds((fold,), (fold,), Fold(rows, rows[:0]))
    return Planner(preset_for(SearchSettings(**options)), IMAGE, folds, seconds, None, workers=2)


@settings(max_examples=30, derandomize=True, deadline=None)
@given(designs(EXTENDED_SPACE), st.sampled_from([10, 300, 3600]))
def test_a_design_is_fitted_to_the_size_limit_and_its_finals_to_their_share(design, seconds):
    planner = plan(seconds, max_params=20_000)
    fitted = planner.fit(design)
    assert fitted.cost(IMAGE).parameters <= 20_000
    assert 0 < planner.seconds_for_finals([fitted]) <= 0.6 * seconds + 1e-9


def test_a_slow_machine_gets_cheaper_designs_only_under_a_time_limit():
    def fitted(seconds, pace):
        return plan(seconds).knowing(2, [("scratch", pace)]).fit(COSTLY).cost(IMAGE).seconds

    assert fitted(3600, pace=10) < fitted(3600, pace=1)
    assert fitted(None, pace=10) == fitted(None, pace=1)


def test_the_latest_trainings_set_the_pace():
    paces = [("scratch", 9.0)] * 20 + [("scratch", 2.0)] * 5
    assert plan(300).knowing(2, paces).paces == {"scratch": pytest.approx(2.0)}
