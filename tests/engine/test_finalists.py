import math
from dataclasses import replace

from hypothesis import given, settings
from hypothesis import strategies as st

from bitnas.engine.finalists import ENSEMBLE_FLOPS, ensembles, line_up, size_of
from bitnas.space import Shape
from bitnas.space.starts import STARTS

IMAGE = Shape(1, 128, 128)
CHEAP, COSTLY = STARTS[0], replace(STARTS[0], filters=63)


def test_a_finalist_that_does_not_fit_gives_its_turn_to_the_next():
    assert line_up([CHEAP, CHEAP, CHEAP], IMAGE, 4, math.inf) == [0, 1, 2, 0]
    assert line_up([CHEAP, COSTLY, CHEAP], IMAGE, 4, math.inf) == [0, 2, 0, 2]
    assert line_up([COSTLY, CHEAP], IMAGE, 4, math.inf) == [0]


def test_time_is_planned_for_a_costly_finalist_winning_too():
    assert list(ensembles([CHEAP, COSTLY], IMAGE, 4, math.inf)) == [[CHEAP] * 4, [COSTLY]]


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.lists(st.integers(5, 63), min_size=1, max_size=4), st.integers(10**4, 10**6))
def test_an_ensemble_keeps_its_limits_and_has_no_room_left(filters, max_params):
    designs = [replace(CHEAP, filters=count) for count in filters]
    chosen = [designs[index] for index in line_up(designs, IMAGE, 4, max_params)]

    def fits(members):
        parameters, flops = size_of(members, IMAGE)
        return len(members) <= 4 and parameters <= max_params and flops <= ENSEMBLE_FLOPS

    assert chosen[0] == designs[0]
    assert len(chosen) == 1 or fits(chosen)
    assert not any(fits([*chosen, design]) for design in designs)
