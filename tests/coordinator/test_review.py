import csv
import io
import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import sync_playwright

import bitnas
from bitnas.data.labels.discovery import read_source
from bitnas.data.prepare import prepare
from bitnas.errors import UserError
from bitnas.model.out_of_fold import OUT_OF_FOLD_FILE, OutOfFold, named_copy
from bitnas.settings import DataSettings
from bitnas.storage import write_whole
from bitnas.tracking.provenance import Provenance
from bitnas.tracking.store import state_folder
from tests.tracking.tools import add_version, open_run, run_here

MARKUP = '<img src=x onerror="alert(1)">'
# Each of these would be run, dropped or cut in two if it were written plainly.
CLASSES = ("=1+1", "NA", "cat", "cat and dog", "dog", MARKUP)
STEMS = ("-a,b", '"q";', "<!--<script>", "é 猫", "x'y", "\u200eshot")


def read(data, **options):
    source = read_source(Path(data), DataSettings(**options))
    return {s.file.name: (s.label, s.group, s.split) for s in source.samples}


@pytest.fixture
def doubted(tmp_path, monkeypatch):
    """Registers a model that doubts one training label, and finds another image strange."""
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    for at, name in enumerate(CLASSES):
        for number in range(15):
            path = Path("data", name, f"patient{at}{number // 3}", f"{STEMS[at]}{number}.png")
            path.parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(rng.integers(0, 255, (16, 16), np.uint8)).save(path)
    dataset = prepare(Path("data"), DataSettings(), state=state_folder(), name="xray")
    part = dataset.development
    probabilities = np.eye(6, dtype=np.float32)[part.labels] * 0.94 + 0.01
    probabilities[-1] = np.eye(6)[dataset.classes.index("=1+1")]
    strangeness = np.float32([2, np.nan, *[0.5] * (len(part.names) - 2)])
    numbers = part.labels, part.groups, probabilities, strangeness
    held = OutOfFold(list(dataset.classes), part.image_ids, *numbers, part.names)
    registered = held.anonymous().to_bytes()
    write_whole(named_copy(state_folder(), registered), held.to_bytes())
    record = Provenance(part.image_ids, [], dataset.test.image_ids, [], [], [])
    add_version(open_run(), "one", record, {OUT_OF_FOLD_FILE: registered}, classes=dataset.classes)
    return dataset


def test_the_saved_file_keeps_every_image_group_and_split(doubted):
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if not chromium:
        pytest.skip("Chromium is not on PATH")
    training, tested = doubted.development.names, doubted.test.names
    found = bitnas.review("xray", "data")
    assert sorted(each.image for each in found.suspects) == sorted(training)
    assert [each.image for each in found.outliers] == training[:1]
    requests, complaints = [], []
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium).new_page(offline=True)
        page.on("request", lambda request: requests.append(request.url))
        page.on("console", lambda message: complaints.append(message.text))
        page.on("pageerror", lambda error: complaints.append(error))
        page.goto(found.page.as_uri())
        assert MARKUP in page.inner_text("#cards") and not page.locator("[onerror]").count()
        page.locator("#cards button").click()
        page.click("#next")
        shown = page.locator("#cards code").all_inner_texts()
        assert shown == [each.image for each in found.suspects[48:]]
        page.click("[data-list=outliers]")
        page.select_option("#cards select", label="(leave it out)")
        assert page.inner_text("#changed") == "2 changed"
        for saved in ("xray-1-reviewed.csv", "xray-1-reviewed.2.csv"):
            with page.expect_download() as download:
                page.click("#save")
            download.value.save_as(download.value.suggested_filename)
            command = shlex.split(page.inner_text("#command"))
            assert command == ["bitnas", "search", "data", "--labels", saved, "--name", "xray"]
    assert (requests, complaints) == ([found.page.as_uri()], [])

    expected = {
        name: ("=1+1" if name == training[-1] else label, group, ("train", "test")[name in tested])
        for name, (label, group, _) in read("data").items()
        if name != training[0]
    }
    assert read("data", labels=saved) == expected and all(g for _, g, _ in expected.values())
    rows = list(csv.reader(io.StringIO(Path(saved).read_text("utf-8-sig"))))
    assert len(rows) == 91 and not any(cell[0] in "=+-@" for row in rows for cell in row)
    again = prepare(Path("data"), DataSettings(labels=saved), state=state_folder(), name="other")
    assert again.test.names == tested
    mended = bitnas.review("xray", "data", labels=saved).suspects
    assert (mended[-1].image, mended[-1].score) == (training[-1], 0)


def test_without_the_data_there_is_still_a_ranking(doubted, capsys):
    assert run_here("review", "xray") == 0
    output = capsys.readouterr()
    header, first, *rest = csv.reader(io.StringIO(output.out))
    assert header == ["image", "label", "suggested", "score"]
    assert first == [doubted.development.names[-1], "dog", "'=1+1", "1.0000"]
    assert not any(cell[0] in "=+-@" for row in rest for cell in row)
    assert "disagrees with 1 of" in output.err and "no page" in output.err
    shutil.rmtree("mlruns/out_of_fold")
    with pytest.raises(UserError, match="--data"):
        bitnas.review("xray")
    add_version(open_run(), "old")
    with pytest.raises(UserError, match="no out-of-fold predictions"):
        bitnas.review("xray/2")


def test_a_search_can_be_reviewed_and_explained(project, search, capsys):
    result = search(group_pattern=r"_(\d\d\d)", min_recall=0.5, max_params=90_000)
    (link,) = re.findall('href="(.*?)"', result.report.read_text())
    assert f"bitnas review {result.model}" in result.report.with_name(link).read_text()
    found = bitnas.review(result.model)
    assert found.suspects and len(found.suspects) <= found.training_images
    assert not {each.image for each in found.suspects} & set(
        bitnas.evaluate(result.model, "data", group_pattern=r"_(\d\d\d)").names
    )
    assert found.page == result.report.with_name(link)
    for kept in ("--group-pattern", "--min-recall 0.5", "--max-params 90000", "--pretrained none"):
        assert kept in found.page.read_text()

    image, mine = "data/positive/s0_0001.png", project / "maps" / "s0_0001-heat.png"
    write_whole(mine, b"mine")
    for _ in range(2):
        capsys.readouterr()
        assert run_here("explain", result.model, image, "absent.png", "--out", "maps") == 2
        output = capsys.readouterr()
        (row,) = csv.DictReader(io.StringIO(output.out))
        assert row["heat_map"] == "maps/s0_0001-heat-2.png" and "absent.png" in output.err
    assert mine.read_bytes() == b"mine" and Image.open(row["heat_map"]).size == (512, 256)
    assert row["label"] == bitnas.load(result.model).predict(image)[0].label
    bitnas.load(result.model).export("file.onnx")
    assert run_here("explain", "file.onnx", image) == 2
    assert result.model in capsys.readouterr().err
