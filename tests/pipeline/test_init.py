import tarfile
from pathlib import Path

import pytest

from bitnas.engine.resources import default_name
from bitnas.errors import UserError
from bitnas.pipeline.params import dataset_params
from bitnas.pipeline.project import create_project, template
from bitnas.settings import DataSettings
from tests.fixtures.first_release import ARCHIVE
from tests.pipeline.tools import opened, read_yaml, run
from tests.support import write_class_folders
from tests.tracking.tools import run_here


@pytest.fixture
def folder(tmp_path, monkeypatch):
    folder = tmp_path / "chest x.rays"
    folder.mkdir()
    monkeypatch.chdir(folder)
    return folder


def init(data=None, name=None, labels=None, positive=None, **more):
    said = create_project(data and Path(data), name=name, labels=labels, positive=positive, **more)
    return "\n".join(said)


def snapshot(folder):
    files = (file for file in folder.rglob("*") if file.is_file() and ".dvc" not in file.parts)
    return {file: file.read_bytes() for file in files}


@pytest.mark.parametrize("git", ["none", "here", "above", "above and ignoring"])
def test_init_works_with_or_without_git_and_turns_analytics_off(folder, git):
    if git != "none":
        run("git", "init", folder if git == "here" else folder.parent, cwd=folder)
    if git == "above and ignoring":
        (folder.parent / ".gitignore").write_text(f"{folder.name}/\n")
    write_class_folders(folder / "data", per_class=2)
    init()
    with opened(folder) as repo:
        assert repo.root_dir == str(folder)
        assert (repo.config["core"]["analytics"], repo.config["core"]["check_update"]) == (0, 0)
        assert {stage.addressing for stage in repo.index.stages} == {
            "data.dvc",
            *(f"{verb}@data" for verb in ("prepare", "search", "evaluate", "promote")),
        }
    if git in ("here", "above"):
        assert "analytics = False" in run("git", "show", ":./.dvc/config", cwd=folder)
        assert run("git", "check-ignore", "mlruns/x", "data", cwd=folder) == "mlruns/x\ndata\n"


def test_an_empty_folder_is_told_where_the_images_go(folder):
    assert "Put your images in data/" in init()


def test_awkward_text_reaches_the_settings_as_it_was_typed(folder):
    write_class_folders(folder / "röntgen: #1", per_class=2)
    (folder / "labels [v2].csv").write_text("image,label\n")
    init("röntgen: #1", "2024", "labels [v2].csv", 'no "$x"')
    params = dataset_params("2024")
    assert (params.images, params.settings.labels) == (Path("röntgen: #1"), Path("labels [v2].csv"))
    assert params.settings.positive == 'no "$x"'
    with opened(folder) as repo:
        [stage] = repo.stage.collect("prepare@2024")
        assert all(dependency.exists for dependency in stage.deps)
        assert stage.params[0].read_params()["datasets.2024.prepare"]["positive"] == 'no "$x"'


@pytest.mark.parametrize("data", ["chest x.rays", "m.onnx", "肺" * 70])
def test_init_and_search_give_a_folder_one_name(folder, data):
    write_class_folders(folder / data, per_class=2)
    init(data)
    (key,) = read_yaml(folder / "params.yaml")["datasets"]
    assert dataset_params(key).settings.name == default_name(Path(data))
    with opened(folder) as repo:
        assert repo.stage.collect(f"prepare@{key}")[0].params[0].read_params()


def test_every_data_option_reaches_the_settings(folder):
    write_class_folders(folder / "data", per_class=2)
    given = "--negative a --negative b --group-pattern ^p\\d+ --test-fraction 0.3 --image-size 16"
    assert run_here("init", *given.split()) == 0
    assert dataset_params("data").settings.arguments(without=["name"]) == given.split()
    written = read_yaml(folder / "params.yaml")["datasets"]["data"]["prepare"]
    assert {"labels", *written} == set(DataSettings.model_fields)


def test_class_folders_that_are_links_are_refused(folder):
    elsewhere = write_class_folders(folder.parent / "elsewhere", per_class=2)
    (folder / "data").mkdir()
    (folder / "data/positive").symlink_to(elsewhere / "positive")
    with pytest.raises(UserError, match="data/positive is a link to a folder"):
        init()
    assert list(folder.iterdir()) == [folder / "data"]


def test_init_brings_a_project_of_the_first_release_up_to_date(folder):
    with tarfile.open(ARCHIVE) as archive:
        archive.extractall(folder, filter="data")
    assert "Updated dvc.yaml" in init()
    assert (folder / "dvc.yaml").read_text() == template("dvc.yaml")
    old, new = (folder / root / "splits/digits/0.2.json" for root in ("mlruns", ".bitnas"))
    assert old.read_bytes() == new.read_bytes()


def test_a_second_init_changes_nothing(folder):
    write_class_folders(folder / "scans", per_class=2)
    (folder / ".dvcignore").write_text("mine\n")
    init("scans")
    for name in ("dvc.yaml", "params.yaml"):
        (folder / name).write_text((folder / name).read_text() + "# my edit\n")
    before = snapshot(folder)
    assert "Kept your params.yaml" in init("scans")
    assert snapshot(folder) == before
    assert (folder / ".dvcignore").read_text() == "mine\n"


@pytest.mark.parametrize("options", [{"data": "more"}, {"name": "other"}, {"positive": "yes"}])
def test_options_that_would_need_an_edit_are_shown_as_an_entry_to_paste(folder, options):
    write_class_folders(folder / "more", per_class=2)
    init()
    with pytest.raises(UserError, match="exists already") as refusal:
        init(**options)
    with (folder / "params.yaml").open("a") as stream:
        entry = str(refusal.value).partition("\n")[2]
        stream.write(entry.replace('"data"', "again"))
    assert len(read_yaml(folder / "params.yaml")["datasets"]) == 2


@pytest.mark.parametrize("file", ["dvc.yaml", "params.yaml"])
def test_another_pipelines_files_stop_init_before_it_writes(folder, file):
    (folder / file).write_text("stages: {}\n")
    with pytest.raises(UserError, match=f"{file} here is not one that bitnas wrote"):
        init()
    assert list(folder.iterdir()) == [folder / file]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"data": "absent"}, "absent does not exist"),
        ({"data": "."}, "holds the project itself"),
        ({"name": "a; b"}, "--name 'a; b'"),
    ],
)
def test_bad_arguments_write_nothing(folder, options, message):
    with pytest.raises(UserError, match=message):
        init(**options)
    assert not list(folder.iterdir())


def test_data_that_dvc_cannot_hold_is_used_where_it_is(folder):
    outside = write_class_folders(folder.parent / "outside", per_class=2)
    (folder / "labels.csv").write_text("image,label\n")
    run("git", "init", cwd=folder)
    run("git", "add", "labels.csv", cwd=folder)
    said = init("../outside", labels="labels.csv")
    assert "is outside the project" in said
    assert "DVC keeps no versions of labels.csv" in said
    assert dataset_params("outside").images == outside
