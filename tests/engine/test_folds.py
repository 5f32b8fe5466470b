from types import SimpleNamespace

import numpy as np
from hypothesis import given, settings, strategies

from bitnas.engine.folds import plan_folds
from bitnas.engine.presets import preset_for
from bitnas.settings import SearchSettings

DEFAULT = preset_for(SearchSettings())


def part(count, group_size=1, own_validation=0):
    groups = np.arange(count) // group_size
    labels = (groups % 2).astype(np.uint8)
    return SimpleNamespace(
        labels=labels,
        kinds=labels,
        folds_by_kind=True,
        groups=groups,
        validation=np.arange(count) < own_validation,
    )


@settings(max_examples=40, derandomize=True, deadline=None)
@given(strategies.integers(30, 1500), strategies.integers(1, 5), strategies.integers(0, 99))
def test_no_group_is_on_both_sides_of_a_fold(count, group_size, seed):
    images = part(count, group_size)
    folds = plan_folds(images, DEFAULT, seed, most=99)
    for fold in (*folds.trial, *folds.retry):
        assert not set(images.groups[fold.train]) & set(images.groups[fold.validation])
        assert len(fold.train) + len(fold.validation) == count


def test_small_data_is_cross_validated_and_large_data_is_not():
    small = plan_folds(part(100), DEFAULT, 0, most=99)
    assert sorted(np.concatenate([fold.validation for fold in small.trial])) == [*range(100)]
    large = plan_folds(part(15_000), DEFAULT, 0, most=99)
    ((_, scored),), ((_, scored_again),) = large.trial, large.retry
    assert len(scored) == 1500
    assert not set(scored) & set(scored_again)


def test_the_users_validation_split_comes_first_and_no_trial_trains_on_it():
    folds = plan_folds(part(200, own_validation=16), DEFAULT, 0, most=99)
    assert folds.trial[0].validation[:16].tolist() == [*range(16)]
    assert len(folds.trial[0].validation) > 50
    assert all(fold.train.min() >= 16 for fold in folds.trial)
    assert len(folds.everything.train) == 200


def test_a_large_enough_validation_split_is_used_alone():
    (fold,) = plan_folds(part(900, own_validation=300), DEFAULT, 0, most=99).trial
    assert fold.validation.tolist() == [*range(300)]


def test_a_rare_class_in_a_large_dataset_is_still_validated():
    images = part(12_000)
    images.labels = images.kinds = (np.arange(12_000) < 100).astype(np.uint8)
    (fold,) = plan_folds(images, DEFAULT, 0, most=1).trial
    assert images.labels[fold.validation].sum() == 25


def test_each_merged_label_is_spread_over_the_folds():
    images = part(200)
    images.kinds = np.where(images.labels, 1 + np.arange(200) // 2 % 25, 0)
    folds = plan_folds(images, DEFAULT, 0, most=99).trial
    assert len(folds) == DEFAULT.folds == 4
    for fold in folds:
        assert np.bincount(images.kinds[fold.validation]).tolist() == [25] + [1] * 25
