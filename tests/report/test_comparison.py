import csv

import pytest
from PIL import Image

from bitnas.report.comparison import RunOutcome, write_comparison


def read(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def test_every_output_of_a_comparison_worked_by_hand(tmp_path):
    outcomes = [
        RunOutcome("bumda", 2, [0.6, 0.9], 0.6),  # ended early
        RunOutcome("bumda", 0, [0.2, 0.4, 0.5], 0.9),
        RunOutcome("bumda", 1, [0.4, 0.5, 0.7], 0.9),
        *(RunOutcome("random", run, [0.1, 0.3, 0.6], 0.7) for run in range(3)),
    ]
    folder = tmp_path / "new"
    comparison = write_comparison(outcomes, folder, title="my_parts", notes=["--trials 3"])

    assert set(comparison.files) == set(folder.iterdir())
    assert (folder / "comparison.md").read_text() == comparison.markdown
    text = " ".join(comparison.markdown.split())
    assert text.startswith("# my_parts **On validation F1.** Too few runs to tell")
    # The last figure is the test score of the best validation run, not the best test score.
    assert (
        "BUMDA | 3 | 0.5000 | 0.9000 | 0.7000 | 0.7000 | 0.2000 | 0.8000 | 0.1732 | 0.6000" in text
    )
    assert "BUMDA against random search | 2-0-1 | +0.1000 |" in text
    assert "- --trials 3" in text
    assert comparison.metrics["bumda_deviation"] == pytest.approx(0.2)
    assert comparison.metrics["bumda_vs_random_test_holm_p"] == 0.5

    assert [row["maximum"] for row in read(folder / "summary.csv")] == ["0.9", "0.6"]
    assert list(read(folder / "runs.csv")[2].values()) == ["bumda", "2", "2", "0.9", "0.6"]
    tests = read(folder / "rank_tests.csv")
    assert [row["measure"] for row in tests] == ["validation_f1", "test_f1"]
    last = read(folder / "convergence.csv")[2]
    band = [float(last[column]) for column in ("trials", "q1", "median", "q3")]
    assert band == pytest.approx([3, 0.6, 0.7, 0.8])
    with Image.open(folder / "convergence.png") as figure:
        assert figure.convert("L").getextrema()[0] < 100


def test_one_untested_run_of_one_trial_and_a_title_that_looks_like_markup(tmp_path):
    comparison = write_comparison(
        [RunOutcome("bumda", 0, [1.0], None)],
        tmp_path,
        title="<b>$a^$</b>\n# _x_",
        notes=["![x](stray.png)"],
    )
    assert comparison.markdown.startswith(r"# \<b\>\$a^\$\</b\> \# \_x\_" + "\n")
    assert r"- !\[x\](stray.png)" in comparison.markdown
    assert "On test F1" not in comparison.markdown
    assert comparison.markdown.count("n/a") == 4
    assert "bumda_deviation" not in comparison.metrics
