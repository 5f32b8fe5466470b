import numpy as np
import pytest

from bitnas.model.familiarity import fit_familiarity
from bitnas.space import View

PICTURES = np.random.default_rng(0).integers(0, 256, (20, 4, 4, 1), np.uint8)


def parts(count, seed, in_a_group=1, stray=0.0):
    """Features near a plane, in groups of near copies. Positives vary more."""
    rng = np.random.default_rng(seed)
    groups = np.arange(count) // in_a_group
    labels = (groups % 5 == 0).astype(int)
    plane = np.random.default_rng(0).normal(size=(6, 80))
    own = rng.normal(size=(count, 80)) * (0.3 + stray + 0.15 * labels[groups * in_a_group, None])
    features = (rng.normal(size=(count, 6)) @ plane)[groups] + own[groups]
    return (features + rng.normal(0, 0.02, features.shape)).astype(np.float32), labels, groups


def fit(features, labels, groups, pictures=PICTURES):
    return fit_familiarity(0, features, [View([*range(80)])], labels, groups, 2, pictures)


@pytest.mark.parametrize("in_a_group", [1, 8])
def test_new_parts_are_seldom_flagged_defects_no_more_and_other_things_always(in_a_group):
    rule, _ = fit(*parts(1600, 1, in_a_group))

    def flagged(features, labels, _):
        return rule.subspaces[0].residuals(features) > rule.limits[labels], labels

    flags, labels = flagged(*parts(4000, 2))
    assert flags[labels == 1].mean() <= flags[labels == 0].mean() < 0.03
    assert flagged(*parts(200, 3, stray=0.6))[0].mean() > 0.95


def test_an_outlier_stands_out_and_leaves_no_axis_of_its_own():
    features, labels, groups = parts(200, 1)
    features[7] += np.random.default_rng(5).normal(0, 6, 80)
    rule, strangeness = fit(features, labels, groups)
    assert strangeness.argmax() == 7
    assert rule.subspaces[0].residuals(features[7:8])[0] > 5 * rule.limits.max()


def test_blank_frames_are_familiar_only_where_training_has_them():
    assert fit(*parts(40, 1))[0].blank_below == 8
    assert (
        fit(*parts(40, 1), pictures=PICTURES * (np.arange(20) > 3)[:, None, None, None])[
            0
        ].blank_below
        == 0
    )
