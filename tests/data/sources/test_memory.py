from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import bitnas
from tests.data.pictures import picture, put

IMAGES = np.stack([picture(n, mode="RGB") for n in range(12)])
LABELS = np.arange(12) % 2
PATHS = [f"data/{n:02}.png" for n in range(12)]
FRAME = pd.DataFrame({"where": PATHS, "target": LABELS})


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for path, image in zip(PATHS, IMAGES, strict=True):
        put(Path(path), Image.fromarray(image))
    FRAME.to_csv("labels.csv")


def test_data_in_memory_is_the_same_dataset_as_its_files():
    pictures = list(map(Image.fromarray, IMAGES))
    found = [
        bitnas.inspect("data", labels="labels.csv"),
        bitnas.inspect("data", labels=FRAME.replace("data/", "", regex=True)),
        bitnas.inspect(FRAME),
        bitnas.inspect(FRAME.set_index("where")),
        bitnas.inspect(FRAME[["where"]], labels=FRAME["target"]),
        bitnas.inspect({"image": pictures, "label": LABELS}),
        bitnas.inspect(FRAME.to_dict("records")),
        bitnas.inspect(FRAME.set_index("where")["target"]),
        bitnas.inspect("data", labels=dict(zip(PATHS, LABELS, strict=True))),
        bitnas.inspect(FRAME.assign(label=0), labels="target"),
        bitnas.inspect({"x": [{"bytes": None, "path": path} for path in PATHS], "y": LABELS}),
        bitnas.inspect(IMAGES, labels=LABELS.astype(float)),
        bitnas.inspect(IMAGES, labels=LABELS.astype("S")),
        bitnas.inspect((PATHS, LABELS[:, None])),
        bitnas.inspect(zip(pictures, LABELS, strict=True)),
    ]
    assert [each.digest for each in found] == [found[0].digest] * len(found)
    assert bitnas.inspect(IMAGES, labels=LABELS, groups=np.arange(12) // 2).groups == 6
    assert bitnas.inspect(FRAME.set_index(pd.Index(np.arange(12) // 2, name="patient"))).groups == 6


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (IMAGES, {}, "images with `labels=`"),
        (IMAGES, {"labels": LABELS[1:]}, "12 images and 11 labels"),
        (IMAGES, {"labels": np.eye(2)[LABELS]}, "argmax"),
        (IMAGES, {"labels": [0, 1, np.nan] * 4}, "position 2 has no label"),
        (FRAME[["where", "target", "target"]], {}, "two columns called target"),
        ("data", {"labels": LABELS}, "have no order"),
        (FRAME.replace("data/", "", regex=True), {}, "00.png is not in"),
        (FRAME.assign(target=[0, 1, pd.NA] * 4), {}, "row 2: 02.png has no label"),
    ],
)
def test_data_that_is_not_understood_says_why(data, options, message):
    with pytest.raises(bitnas.UserError, match=message):
        bitnas.inspect(data, **options)
