"""The arithmetic and the bookkeeping behind the manual's figures."""

import json
import math

import numpy as np
import pytest
from scipy import stats

from benchmarks.datasets import SPLITS, SUMMED
from benchmarks.quality.standings import print_standings
from benchmarks.quality.worth import interval
from benchmarks.results import remembered


@pytest.mark.parametrize("name", SPLITS)
def test_no_group_is_on_both_sides_of_a_split(name):
    train, test = ({row["group"] for row in SPLITS[name].rows(side)} for side in ("train", "test"))
    assert train
    assert test
    assert not train & test


def test_a_result_from_elsewhere_is_kept_and_named(tmp_path, capsys):
    kept = {"machine": "an abacus", "source": "old", "f1": 0.5}
    (tmp_path / "run.json").write_text(json.dumps(kept))

    assert remembered("run", lambda: {"f1": 0.9}, folder=tmp_path) == kept
    assert "source old, on an abacus" in capsys.readouterr().err
    assert remembered("run", lambda: {"f1": 0.9}, folder=tmp_path, refresh=True)["f1"] == 0.9
    assert remembered("run", lambda: {"f1": 0.1}, folder=tmp_path, refresh=True)["f1"] == 0.9


def test_ratios_rest_on_the_splits_that_both_sides_have(capsys):
    def runs(f1, seconds):
        test = {"test_f1": f1, "test_f1_low": f1 - 0.01, "test_f1_high": f1 + 0.01}
        cost = {"seconds": seconds, "parameters": 1, "peak_megabytes": 1}
        return [{"machine": "an abacus", "test": test} | cost]

    print_standings(
        {
            "resnet-10m": {name: runs(0.8, 600) for name in SUMMED[:2]},
            "resnet-2m": {name: runs(0.85, 120) for name in SUMMED[:2]},
            "30s": {name: runs(0.9, 30) for name in SUMMED},
        }
    )
    text = capsys.readouterr().out
    assert "| 30s | 0.700 | 0.50 (2 of 7 splits) |" in text
    assert "| resnet-2m: 0.300 in 120 s | 30s: 0.200 in 30 s | 4.0x | 2 of 8 |" in text


def test_the_interval_of_one_split_is_students():
    gaps = np.array([0.01, -0.03, 0.04, 0.06])
    low, high = stats.ttest_1samp(gaps, 0).confidence_interval()
    assert interval(gaps[:, None]) == f"+0.020 ({low:+.3f} to {high:+.3f})"


@pytest.mark.parametrize("best", [3e-5, 3e-4, 1e-3, 1e-2])
def test_the_resnets_grid_grows_until_its_best_rate_is_inside(best):
    from benchmarks.quality.peers.resnet import search_rates

    losses = search_rates(lambda rate: abs(math.log(rate / best)))
    assert min(losses, key=losses.get) == best
    assert min(losses) < best < max(losses)
