from itertools import chain

import numpy as np
import pytest

from bitnas.data.cache.scan import Decoded
from bitnas.data.copies.groups import connect
from bitnas.data.prepare import prepare
from bitnas.data.splits.folds import assign_folds
from bitnas.data.splits.holdout import Ledger
from bitnas.data.splits.rows import Row
from bitnas.data.splits.splitting import split_rows
from bitnas.errors import UserError
from bitnas.settings import SearchSettings
from tests.data.pictures import fill, prepared, put


@pytest.fixture
def data(tmp_path):
    return fill(tmp_path / "data", "no", "yes", count=10)


def test_the_split_is_stratified_and_ignores_the_seed(data, tmp_path):
    fill(data, "no", count=30, start=100)
    first, second = (
        prepare(data, SearchSettings(seed=seed), state=tmp_path / f"{seed}", name=f"n{seed}")
        for seed in (1, 2)
    )
    assert first.digest == second.digest == prepared(data).digest
    assert np.bincount(first.test.labels).tolist() == [8, 2]
    assert not (tmp_path / "state/splits").exists()


def test_fraction_zero_trains_on_everything_and_keeps_the_names_split(data):
    before = prepared(data, name="x")
    everything = prepared(data, name="x", test_fraction=0)
    assert (len(everything.development.names), everything.test.images.shape) == (20, (0, 24, 24, 1))
    assert len(prepared(data, name="x", test_fraction=0.5).test.names) == 10
    assert prepared(data, name="x").digest == before.digest


def test_the_test_split_is_cut_from_train_when_there_is_only_a_val_folder(tmp_path):
    dataset = prepared(fill(tmp_path / "d", "train/no", "train/yes", "val/no", "val/yes"))
    assert dataset.development.validation.sum() == 12
    assert {name[:5] for name in dataset.test.names} == {"train"}


def test_adding_and_renaming_moves_no_image(data):
    before = prepared(data, name="x")
    for path in list(data.rglob("*.png")):
        path.rename(path.with_stem(f"renamed{path.stem}"))
    after = prepared(fill(data, "no", "yes", count=20, start=100), name="x")
    assert set(before.test.image_ids) < set(after.test.image_ids)
    assert set(before.development.image_ids) < set(after.development.image_ids)
    assert np.bincount(after.test.labels).tolist() == [6, 6]


@pytest.mark.parametrize("suffix", [".png", ".jpg"])
def test_a_new_image_that_joins_the_two_sides_is_left_out(data, suffix):
    before = prepared(data, name="x", group_pattern=r"\d+")
    bridge = before.development.names[0].replace(".png", f"_again{suffix}")
    put(data / bridge, int(before.test.names[0][-7:-4]))
    for _ in range(2):
        after = prepared(data, name="x", group_pattern=r"\d+")
        assert after.digest == before.digest
        assert [leak.name for leak in after.audit.leaks] == [bridge]


def test_groups_given_later_drop_training_images_and_move_none(data):
    before = prepared(data, name="x")
    after = prepared(data, name="x", group_pattern=before.test.names[0][-5] + r"\.png")
    assert after.test.names == before.test.names
    assert len(after.development.names) == len(before.development.names) - len(after.audit.leaks)
    assert set(chain(*after.test.group_ids)).isdisjoint(chain(*after.development.group_ids))


@pytest.mark.parametrize(("content", "message"), [('{"version": 2}', "newer"), ("{", "damaged")])
def test_an_unusable_ledger_is_never_replaced(data, content, message):
    path = put(data.parent / "state/splits/x/0.2.json", content)
    with pytest.raises(UserError, match=message):
        prepared(data, name="x")
    assert path.read_text() == content


@pytest.mark.parametrize("seed", range(40))
def test_whatever_is_added_nothing_moves_and_nothing_straddles(seed):
    rng = np.random.default_rng(seed)
    ledger, rows, sides, before = Ledger(), [], {}, set()
    for _ in range(6):
        for _ in range(rng.integers(1, 25)):
            image_id, group, likeness = (f"{kind}{rng.integers(150)}" for kind in "igl")
            image = Decoded("", image_id, "", False, False, "")
            links = [image_id] + [likeness] * bool(rng.random() < 0.3)
            groups = [group] * bool(rng.random() < 0.7)
            rows.append(Row(str(len(rows)), "", rng.random() < 0.4, "train", image, groups, links))
        kept, _ = split_rows(rows, 0.3, ledger)
        assert before <= {row.name for row in kept}
        before = {row.name for row in kept}
        for row in kept:
            assert all(
                sides.setdefault(key, row.split) == row.split for key in [row.name, *row.ids]
            )
        groups = connect([row.links for row in kept])
        assert len(set(zip(groups, (row.split for row in kept), strict=True))) == len(set(groups))


@pytest.mark.parametrize("seed", range(40))
def test_folds_keep_groups_whole_and_hold_both_classes(seed):
    rng = np.random.default_rng(seed)
    groups = np.concatenate([[0, 1, 2, 3], rng.zipf(1.6, rng.integers(1, 40)) % 12])
    labels = np.concatenate([[0, 0, 1, 1], rng.random(len(groups) - 4) < 0.2]).astype(np.uint8)
    folds = assign_folds(labels, groups, 5, seed)
    count = min(5, *(len(set(groups[labels == label])) for label in (0, 1)))
    assert set(zip(folds, labels, strict=True)) == {(f, y) for f in range(count) for y in (0, 1)}
    assert len(set(zip(groups, folds, strict=True))) == len(set(groups))


def test_folds_are_stratified_and_follow_the_seed():
    labels, groups = (np.arange(100) < 20).astype(np.uint8), np.arange(100)
    first, again, other = (assign_folds(labels, groups, 5, seed) for seed in (0, 0, 1))
    assert np.bincount(first * 2 + labels).tolist() == [16, 4] * 5
    assert first.tolist() == again.tolist() != other.tolist()
