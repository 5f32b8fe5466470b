import json
import os
import shutil
import subprocess
import sys
import threading

import numpy as np
import pytest
from PIL import Image

from bitnas.data.cache import scan
from bitnas.data.contact_sheet import write_contact_sheet
from bitnas.data.prepare import prepare, prepare_for_model
from bitnas.data.sources import files
from bitnas.data.splits import rows
from bitnas.errors import UserError
from bitnas.images.preprocessing import Preprocessing, preprocess
from bitnas.settings import DataSettings
from tests.data.pictures import encode, fill, picture, prepared, put
from tests.support import run_bitnas

SCRIPT = """
import os, resource, signal, sys
from pathlib import Path
from bitnas.data.contact_sheet import write_contact_sheet
from bitnas.data.prepare import prepare
from bitnas.settings import DataSettings
exec(sys.argv[1])
print(prepare(Path("data"), DataSettings(), state=Path("state"), name="x").digest)
"""


@pytest.fixture
def data(tmp_path):
    return fill(tmp_path / "data", "no", "yes")


def start_script(data, trouble=""):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen([sys.executable, "-c", SCRIPT, trouble], cwd=data.parent, **pipes)


@pytest.mark.parametrize(("mode", "channels"), [("L", 1), ("RGB", 3)])
def test_stored_pixels_are_exactly_what_predict_computes(data, mode, channels):
    put(data / "no/large.jpg", picture(20, (700, 300), mode))
    put(data / "no/grey_as_rgb.webp", picture(21).convert("RGB"))
    put(data / "yes/twelve.png", encode(np.asarray(picture(22)).astype(np.uint16) * 16))
    put(data / "yes/float.tif", picture(23).convert("F"))
    dataset = prepared(data)
    assert dataset.preprocessing == Preprocessing(24, 24, channels, (0, 4095), (0, 255), 1 / 16)
    for part in (dataset.development, dataset.test):
        expected = [preprocess((data / n).read_bytes(), dataset.preprocessing) for n in part.names]
        assert np.array_equal(part.images, expected)
        assert np.array_equal(np.load(part.path), expected)


@pytest.mark.parametrize(
    ("size", "stored"), [((400, 100), (256, 64)), ((50, 30), (50, 30)), ((20, 4), (20, 8))]
)
def test_the_stored_size_keeps_the_shape_within_limits(tmp_path, size, stored):
    for n in range(10):
        put(tmp_path / "data" / ("no", "yes")[n % 2] / f"{n}.png", picture(n, size))
    natural, square = prepared(tmp_path / "data"), prepared(tmp_path / "data", image_size=9)
    assert (natural.preprocessing.width, natural.preprocessing.height) == stored
    assert square.test.images.shape == (2, 9, 9, 1)
    assert square.test.image_ids == natural.test.image_ids


def test_only_changed_images_are_decoded_again_even_after_a_move(data, tmp_path, monkeypatch):
    monkeypatch.setattr(files, "_SETTLING_SECONDS", 0)
    edited = put(data / "no/edited.bmp", 50)
    first = prepared(data, name="x", test_fraction=0)
    decoded, decode = [], scan.decode
    monkeypatch.setattr(scan, "decode", lambda *given: decoded.append(1) or decode(*given))
    assert (prepared(data, name="x", test_fraction=0).digest, decoded) == (first.digest, [])

    status = edited.stat()
    put(edited, 51)
    os.utime(edited, ns=(status.st_atime_ns, status.st_mtime_ns))
    second = prepared(data, name="x", test_fraction=0)
    assert np.array_equal(second.development.images[6, ..., 0], picture(51))
    assert second.digest != first.digest

    for name in ("data", "state"):
        shutil.move(tmp_path / name, tmp_path / "moved" / name)
    assert prepared(tmp_path / "moved/data", name="x", test_fraction=0).digest == second.digest
    assert decoded == [1]


def test_many_images_are_decoded_in_processes_with_the_same_result(data, tmp_path, monkeypatch):
    (data / "no/cut.jpg").write_bytes(encode(picture(7), "jpeg")[:-40])
    settings = DataSettings(skip_unreadable=True)
    in_threads = prepare(data, settings, state=tmp_path / "first", name="x")
    monkeypatch.setattr(scan, "MANY_IMAGES", 1)
    monkeypatch.setattr(scan, "decode", None)  # Only other processes can decode now.
    in_processes = prepare(data, settings, state=tmp_path / "second", name="x")
    assert list(in_processes.audit.unreadable) == ["no/cut.jpg"]
    assert (in_processes.digest, in_processes.audit) == (in_threads.digest, in_threads.audit)


def test_the_decoding_processes_end_when_their_parent_is_killed(data):
    fill(data, "no", count=200, start=100)
    trouble = """
from bitnas.data.cache import scan, store
scan.MANY_IMAGES, scan._COMMIT_BYTES, put = 1, 0, store.Cache.put
def put_or_die(cache, entries):
    if any(key.endswith("pixels") for key in entries):
        os.kill(os.getpid(), signal.SIGKILL)
    put(cache, entries)
store.Cache.put = put_or_die
"""
    script = start_script(data, trouble)
    script.communicate(timeout=30)  # Any process left over would hold the pipes open.
    assert script.returncode == -9


def test_two_processes_at_once_agree_and_print_nothing_else(data):
    outputs = [script.communicate() for script in [start_script(data), start_script(data)]]
    assert outputs == [(prepared(data, name="x").digest + "\n", "")] * 2


@pytest.mark.parametrize(
    ("trouble", "message"),
    [
        ("os.fsync = lambda _: os.kill(os.getpid(), signal.SIGKILL)", ""),
        ("resource.setrlimit(resource.RLIMIT_FSIZE, (16_000, 16_000))", "disk has room"),
    ],
    ids=["killed", "full disk"],
)
def test_a_run_cut_short_leaves_nothing_broken(data, tmp_path, trouble, message):
    script = start_script(data, trouble)
    assert message in script.communicate()[1]
    assert script.returncode != 0
    fresh = prepare(data, DataSettings(), state=tmp_path / "fresh", name="x")
    again = prepared(data, name="x")
    assert again.digest == fresh.digest
    assert np.array_equal(again.development.images, fresh.development.images)
    assert not list(tmp_path.rglob("*.partial"))


def test_an_interrupt_stops_the_threads(data, monkeypatch):
    fill(data, "no", count=400, start=100)
    calls = []

    def interrupt(*given):
        calls.append(1)
        raise KeyboardInterrupt

    monkeypatch.setattr(scan, "decode", interrupt)
    threads = threading.active_count()
    with pytest.raises(KeyboardInterrupt):
        prepared(data)
    assert len(calls) < 40
    assert threading.active_count() == threads


def test_a_model_sees_all_images_or_the_test_split_in_its_own_way(data, tmp_path):
    rule = Preprocessing(9, 11, 3)

    def load(source, classes=("NO", "YES"), **settings):
        options = {"state": tmp_path / "state", "preprocessing": rule, "classes": classes}
        return prepare_for_model(source, DataSettings(**settings), **options)

    dataset = load(data)
    assert (dataset.test.images.shape, dataset.classes) == ((12, 9, 11, 3), ("NO", "YES"))
    assert dataset.test.labels.tolist() == [0] * 6 + [1] * 6
    assert set(prepared(data).test.image_ids) < set(dataset.test.image_ids)
    with pytest.raises(UserError, match="--positive"):
        load(data, ("cat", "dog"))
    assert load(data, ("cat", "dog"), positive="no").test.labels.tolist() == [1] * 6 + [0] * 6
    split = fill(tmp_path / "split", "train/no", "train/yes", "test/no", "test/yes", count=2)
    assert [name[:4] for name in load(split).test.names] == ["test"] * 4
    assert dataset.preprocessing == rule


def test_all_bad_files_are_listed_at_once_and_inspect_still_reports(data, tmp_path):
    bad = [f"no/bad{n}.png" for n in range(15)]
    for name in bad:
        put(data / name, b"not an image")
    put(data / "yes/cut.jpg", encode(picture(50, (99, 99)), "JPEG")[:-300])
    with pytest.raises(UserError) as error:
        prepared(data)
    assert all(name in str(error.value) for name in [*bad, "yes/cut.jpg"])
    done = run_bitnas("inspect", "data", "--json", cwd=tmp_path, expect=2)
    assert set(json.loads(done.stdout)["unreadable"]) == {*bad, "yes/cut.jpg"}
    assert "yes/cut.jpg" in done.stderr


def test_inspect_prints_the_audit_and_draws_a_sheet(data, tmp_path):
    put(data / "yes/copy.png", 6)
    done = run_bitnas("inspect", "data", "--sheet", "sheet.png", cwd=tmp_path)
    assert "no 6, yes 7 (6 distinct)" in done.stdout
    assert "The positive class is yes" in done.stdout
    assert done.stderr == ""
    with Image.open(tmp_path / "sheet.png") as sheet:
        first = prepared(data).development
        cell = np.asarray(sheet.convert("L"))[28:124:4, 6:102:4]
    assert np.array_equal(cell, first.images[first.labels.argmax(), ..., 0])


def test_unchanged_data_is_recalled_whole_and_any_change_is_seen(data, tmp_path, monkeypatch):
    monkeypatch.setattr(files, "_SETTLING_SECONDS", 0)
    put(data / "yes/deep.png", encode(np.asarray(picture(22)).astype(np.uint16) * 16))
    surveys, survey = [], rows.survey
    monkeypatch.setattr(rows, "survey", lambda *given: surveys.append(1) or survey(*given))

    def facts(dataset):
        parts = [vars(part) for part in (dataset.development, dataset.test)]
        arrays = [(np.asarray(v).dtype, np.asarray(v).tolist()) for p in parts for v in p.values()]
        return arrays, dataset.classes, dataset.preprocessing, dataset.digest, dataset.audit

    first = prepared(data, name="x")
    expected = facts(first)
    assert (facts(prepared(data, name="x")), len(surveys)) == (expected, 1)
    first.test.path.unlink()
    assert facts(prepared(data, name="x")) == expected
    assert prepared(data, name="x", positive="no").classes == ("yes", "no")
    assert prepared(data, name="x", image_size=8).preprocessing.width == 8
    prepared(data, name="y")
    ledger = tmp_path / "state/splits/y/0.2.json"
    put(ledger, ledger.read_text().replace("true", "false"))
    with pytest.raises(UserError, match="too few independent"):
        prepared(data, name="y")


def test_inspect_shows_any_file_name_in_the_c_locale(tmp_path):
    data = fill(tmp_path / "data", "正常", "größe")
    put(data / "größe/é.png", 6)
    environment = os.environ | {"LC_ALL": "C"}
    done = run_bitnas("inspect", "data", "--positive", "größe", cwd=tmp_path, env=environment)
    assert "größe/006.png, größe/é.png" in done.stdout


def test_the_contact_sheet_draws_accented_class_names(tmp_path):
    captions = []
    for name in ("ä", "ö"):  # A font without them would draw the same box for both.
        data = fill(tmp_path / name / "data", "no", name)
        write_contact_sheet(prepared(data, positive=name), tmp_path / "sheet.png")
        with Image.open(tmp_path / "sheet.png") as sheet:
            captions.append(sheet.crop((0, 0, 16, 28)).tobytes())
    assert captions[0] != captions[1]
