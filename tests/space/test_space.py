from dataclasses import replace

import pytest
from hypothesis import given, settings

from bitnas.space import Cost, Shape, Signature, shrink
from bitnas.space.scratch import EXTENDED_SPACE, PAPER_SPACE, STARTS, lay_out
from tests.designs import designs, shapes


def decode(string):
    digits = map(int, string.replace(" ", ""))
    return PAPER_SPACE.decode(dict(zip(PAPER_SPACE.bit_names, digits, strict=True)))


def table_1(design):
    return [getattr(design, name) for name in PAPER_SPACE.fields]


@pytest.mark.parametrize(
    ("string", "fields"),
    [
        ("0" * 29, [3, 1, 0, 0, 8, 5, 1, 4, 1, 0.001]),
        ("1" * 29, [5, 2, 3, 7, 32, 63, 15, 31, 7, 0.02]),
        ("0 1 10 011 01 100000 0110 10100 010 10", [3, 2, 2, 3, 16, 32, 6, 20, 2, 0.1]),
    ],
)
def test_bits_decode_to_table_1(string, fields):
    assert table_1(decode(string)) == fields


def test_the_extended_space_starts_with_the_papers_bits():
    assert EXTENDED_SPACE.bit_names[:29] == PAPER_SPACE.bit_names


@pytest.mark.parametrize("design", STARTS)
def test_starting_designs_are_points_of_the_space(design):
    assert EXTENDED_SPACE.decode(EXTENDED_SPACE.encode(design)) == design


def test_cost_of_a_network_worked_by_hand():
    # A 3x3 convolution of 5 filters on 8x8, a pool to 4x4, a dense layer of 4, the output.
    layout = lay_out(decode("0 1 00 001" + "0" * 22), Signature(Shape(1, 8, 8)))
    assert layout.parameters == (45 + 10) + (80 * 4 + 4) + 5
    assert layout.flops == 2 * (45 * 64 + 80 * 4 + 4)


def test_only_the_default_search_rounds_filters_to_whole_vectors():
    def filters(design):
        layers = lay_out(design, Signature(Shape(1, 64, 64))).layers
        return sorted({layer.shape.channels for layer in layers if layer.kind == "convolution"})

    design = replace(STARTS[0], filters=16, widening=1.5, pool_layers=3, conv_layers=7)
    assert filters(design) == [16, 24, 40, 56]
    assert filters(replace(design, filter_multiple=1)) == [16, 24, 36, 54]
    assert filters(decode("1" * 29)) == [63]


def test_a_design_just_over_a_limit_loses_little():
    image = Signature(Shape(1, 64, 64))
    limit = 0.99 * STARTS[0].cost(image).seconds
    small = shrink(STARTS[0], image, Cost(seconds=limit), keep_resolution=False)
    assert 0.85 * limit < small.cost(image).seconds <= limit
    assert sum(value != vars(STARTS[0])[field] for field, value in vars(small).items()) == 1


def test_pools_that_no_longer_fit_are_dropped():
    layers = lay_out(decode("1" * 29), Signature(Shape(1, 8, 8))).layers
    assert [layer.shape.height for layer in layers if layer.kind == "pool"] == [4, 2, 1]


def test_a_text_line_keeps_its_shape_or_is_squashed():
    line = Signature(Shape(1, 20, 180))
    assert lay_out(replace(STARTS[0], resolution=48, aspect="kept"), line).input == (1, 16, 144)
    assert lay_out(replace(STARTS[0], resolution=48, aspect="square"), line).input == (1, 20, 48)


@settings(max_examples=50, derandomize=True, deadline=None)
@given(designs(EXTENDED_SPACE), shapes(128).map(Signature))
def test_any_design_shrinks_under_the_smallest_size_limit(design, image):
    small = shrink(design, image, Cost(parameters=200), keep_resolution=True)
    assert lay_out(small, image).parameters <= 200
    assert small.resolution == design.resolution


@settings(max_examples=50, derandomize=True, deadline=None)
@given(designs(EXTENDED_SPACE), shapes(128).map(Signature))
def test_only_designs_over_the_time_limit_are_shrunk(design, image):
    small = shrink(design, image, Cost(seconds=2e-3), keep_resolution=False)
    assert small.cost(image).seconds <= 2e-3
    assert (small == design) == (design.cost(image).seconds <= 2e-3)
