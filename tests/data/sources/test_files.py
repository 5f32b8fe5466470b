import zipfile

import numpy as np
import pytest

from bitnas.data.sources import files
from bitnas.data.sources.files import list_images
from bitnas.errors import UserError
from bitnas.images.preprocessing import ImageError
from tests.data.pictures import dicom, encode, picture, put


def zipped(path, members):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return path


def test_folders_and_zips_list_the_same_images_without_litter(tmp_path):
    scan = dicom(np.zeros((8, 8), np.uint8), 8)
    images = {"a/1.2.840.7": scan, "a/IM0001": scan, "a/z.PNG": b"z", "b/x.heic": b"x"}
    litter = ["__MACOSX/a/z.png", "a/._z.png", ".git/x.png", "a/Thumbs.db", "LICENSE", "a/n.txt"]
    members = dict.fromkeys(litter, b"?") | dict(reversed(images.items()))
    for name, content in members.items():
        put(tmp_path / "data" / name, content)
    (tmp_path / "data/a/loop").symlink_to(tmp_path / "data")
    for source in (tmp_path / "data", zipped(tmp_path / "data.zip", members)):
        assert [(file.name, file.read()) for file in list_images(source)] == list(images.items())


def test_an_archive_is_never_unpacked_whatever_its_names(tmp_path):
    archive = zipped(tmp_path / "a.zip", {"../up.png": b"1", "/root.png": b"2", "w\\x.png": b"3"})
    listed = {file.name: file.read() for file in list_images(archive)}
    assert listed == {"up.png": b"1", "root.png": b"2", "w/x.png": b"3"}
    assert list(tmp_path.iterdir()) == [archive]


@pytest.mark.parametrize("limit", ["MAX_FILES", "MAX_UNPACKED_BYTES"])
def test_limits_refuse_an_archive_before_it_is_read(tmp_path, monkeypatch, limit):
    monkeypatch.setattr(files, limit, 1)
    with pytest.raises(UserError, match="limit"):
        list_images(zipped(tmp_path / "a.zip", {"a.png": b"1", "b.png": b"2"}))


def test_a_bad_file_fails_alone_when_it_is_read(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "MAX_FILE_BYTES", 3)
    put(tmp_path / "big.png", b"1234")
    put(tmp_path / "good.png", b"1")
    (tmp_path / "link.png").symlink_to("gone")
    big, good, link = list_images(tmp_path)
    assert good.read() == b"1"
    for file, reason in ((big, "limit"), (link, "No such file")):
        with pytest.raises(ImageError, match=reason):
            file.read()


def test_a_missing_empty_or_cut_source_says_so(tmp_path):
    (tmp_path / "empty").mkdir()
    put(tmp_path / "cut.zip", zipped(tmp_path / "a.zip", {"a.png": b"1"}).read_bytes()[:-9])
    for name, reason in (
        ("gone", "does not exist"),
        ("empty", "no images"),
        ("cut.zip", "damaged"),
    ):
        with pytest.raises(UserError, match=reason):
            list_images(tmp_path / name)


@pytest.mark.parametrize(
    ("name", "encoding"), [("não", "utf-8"), ("正常", "utf-8"), ("é", "utf-8"), ("größe", "cp437")]
)
def test_a_zips_names_are_read_as_macos_and_windows_write_them(tmp_path, name, encoding):
    raw = name.encode(encoding)
    archive = zipped(tmp_path / "a.zip", {f"{'@' * len(raw)}/x.png": b"1", "b/y.png": b"2"})
    put(archive, archive.read_bytes().replace(b"@" * len(raw) + b"/x", raw + b"/x"))
    listed = {file.name: file.read() for file in list_images(archive)}
    assert listed == {f"{name}/x.png": b"1", "b/y.png": b"2"}


def test_an_image_needs_no_suffix(tmp_path):
    for kind in ("JPEG", "PNG"):
        put(tmp_path / kind, encode(picture(0), kind))
    assert [file.name for file in list_images(tmp_path)] == ["JPEG", "PNG"]
