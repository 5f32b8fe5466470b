from dataclasses import replace

from hypothesis import assume, given, settings
from hypothesis import strategies as st

from bitnas.engine.presets import preset_for
from bitnas.settings import SearchSettings
from bitnas.space import Cost, Shape, Signature, shrink
from bitnas.space.pretrained import BACKBONES, pretrained_family
from tests.designs import designs, shapes

FAMILY = pretrained_family(BACKBONES)
SPACE = FAMILY.space


@settings(max_examples=150, derandomize=True, deadline=None)
@given(designs(SPACE), shapes(400).map(Signature), st.floats(0.5, 200))
def test_a_design_cut_down_reads_its_extractors_columns_and_has_neighbours_in_the_space(
    design, signature, latency
):
    small = shrink(
        design.suited(signature), signature, Cost(latency=latency), keep_resolution=False
    )
    extractor = small.extractor(signature)
    assert extractor.input(signature) == small.input(signature)
    assert {(b.start, b.stop) for b, _ in small.blocks()} <= {
        (b.start, b.stop) for b, _ in extractor.blocks()
    }
    assert sum(b.stop - b.start for b, _ in small.blocks()) == small.width
    assert all(max(view.columns) < small.width for view in small.telling())
    for neighbour in extractor.neighbours():
        assert SPACE.decode(SPACE.encode(neighbour)) == neighbour


def test_any_number_of_backbones_can_all_be_proposed():
    for count in range(1, len(BACKBONES) + 1):
        family = pretrained_family(BACKBONES[:count])
        decoded = [family.space.decode(family.space.encode(each)) for each in family.starts]
        assert {each.backbone for each in decoded} == set(BACKBONES[:count])


@settings(max_examples=150, derandomize=True, deadline=None)
@given(designs(SPACE), shapes(400).map(Signature), st.floats(0.5, 200))
def test_a_design_keeps_its_layers_if_fewer_pixels_are_enough(design, signature, latency):
    limit = Cost(latency=latency)
    assume(replace(design, resolution=64).cost(signature).within(limit))
    small = shrink(design, signature, limit, keep_resolution=False)
    assert small.cost(signature).within(limit)
    assert (small.taps, small.tuning) == (design.taps, design.tuning)


def test_under_a_limit_on_parameters_no_features_come_from_levels_beyond_it():
    signature = Signature(Shape(3, 224, 224))
    family = preset_for(SearchSettings(max_params=1_500_000), BACKBONES[:3]).families[0]
    assert [start.extractor(signature).cut for start in family.starts] == [4, 3, 3]
