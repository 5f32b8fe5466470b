import shutil

import pytest
import yaml
from dvc.repo import Repo

from bitnas.data.versioning import dvc_hash

NAMES = ["a/b.png", "a.png", "a-b/c.png", "Z/ü 肺.png", "a/deep/er/x", ".hidden", "Thumbs.db"]


@pytest.fixture
def project(tmp_path, monkeypatch):
    root = tmp_path / "project"
    for index, name in enumerate([*NAMES, ".hg/store"]):
        file = root / "images" / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(b"line\r\n" * index)
    (root / "images" / "empty").mkdir()
    monkeypatch.chdir(root)
    Repo.init(str(root), no_scm=True).close()
    return root


def added_hash(path):
    with Repo() as repo:
        repo.add(str(path))
    return yaml.safe_load(path.with_name(path.name + ".dvc").read_text())["outs"][0]["md5"]


def test_a_folder_hashes_as_dvc_add_does_inside_and_outside_a_project(project, tmp_path):
    outside = shutil.copytree(project / "images", tmp_path / "outside")
    expected = added_hash(project / "images")
    assert expected.endswith(".dir")
    assert dvc_hash(project / "images") == dvc_hash(outside) == expected


def test_a_file_hashes_as_dvc_add_does(project):
    file = project / "images" / "a.png"
    assert dvc_hash(file) == added_hash(file)


def test_dvcignore_is_honoured(project):
    before = dvc_hash(project / "images")
    (project / ".dvcignore").write_text("Thumbs.db\ndeep/\n")
    assert before != dvc_hash(project / "images") == added_hash(project / "images")


def test_what_is_behind_a_link_counts_as_in_a_copy(project, tmp_path):
    expected = dvc_hash(project / "images")
    (project / "images/a").rename(tmp_path / "a")
    (project / "images/a").symlink_to(tmp_path / "a")
    (tmp_path / "a/loop").symlink_to(project / "images")
    assert dvc_hash(project / "images") == expected


def test_a_search_of_the_working_folder_does_not_hash_its_own_state(project):
    before = dvc_hash(project)
    for folder in ("mlruns", ".bitnas"):
        (project / folder).mkdir()
        (project / folder / "file").touch()
    assert dvc_hash(project) == before
