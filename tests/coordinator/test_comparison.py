import csv

import pytest

from bitnas.coordinator.comparison import compare, parse_samplers
from bitnas.engine.progress import Observer
from bitnas.errors import UserError
from bitnas.settings import SearchSettings
from tests.searches import all_runs, finished_trials, local_client

SETTINGS = SearchSettings(name="contest", trials=2, epochs=1, image_size=8)


class Interrupting(Observer):
    def show(self, progress):
        if progress.trials >= 5:
            raise KeyboardInterrupt


def test_a_comparison_resumes_and_reports_every_sampler(project, search):
    with pytest.raises(KeyboardInterrupt):
        compare(project / "data", SETTINGS, 2, Interrupting())
    before = finished_trials(project, "contest")
    comparison = compare(project / "data", SETTINGS, 2, Observer())
    after = finished_trials(project, "contest")
    assert 5 <= len(before) < len(after) == 24
    assert all(trial in after for trial in before)

    with (comparison.files[0].parent / "runs.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert [row["sampler"] for row in rows[::2]] == ["bumda", "ga", "sa", "ils", "random", "tpe"]
    alone = search(protocol="paper", sampler="sa", seed=1, image_size=8)
    assert float(rows[5]["validation_f1"]) == pytest.approx(alone.validation_f1)
    assert float(rows[5]["test_f1"]) == pytest.approx(alone.test["test_f1"])

    client = local_client(project)
    runs = all_runs(client, "contest")
    assert [run.info.status for run in runs] == ["FINISHED"] * (24 + 12 + 1)
    (summary,) = (run for run in runs if run.info.run_name == "comparison")
    logged = {each.path for each in client.list_artifacts(summary.info.run_id)}
    assert logged == {"command.txt", *(file.name for file in comparison.files)}
    assert not client.search_model_versions("name = 'contest'")

    pair = compare(project / "data", SETTINGS, 2, Observer(), parse_samplers(["TPE, ga"]))
    assert finished_trials(project, "contest") == after
    assert "GA against TPE" in pair.markdown
    assert "BUMDA" not in pair.markdown


@pytest.mark.parametrize("names", ["", ",", "bumda,cmaes"])
def test_an_unknown_sampler_is_refused(names):
    with pytest.raises(UserError, match=r"--samplers .* choose from bumda, ga"):
        parse_samplers([names])
