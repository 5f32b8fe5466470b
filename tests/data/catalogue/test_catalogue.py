import csv
import io
import struct
import zipfile
from collections import Counter

import numpy as np
import pytest
from PIL import Image, ImageDraw

from bitnas.data.catalogue.digits import write_digits
from bitnas.data.catalogue.fetch import fetch_dataset
from bitnas.data.versioning import dvc_hash
from bitnas.errors import UserError


def fetch(name, source, folder):
    """Import from a local source, and return the rows of the table of labels."""
    fetch_dataset(name, folder, downloads=folder.parent, source=str(source), sha256=None)
    with (folder / "labels.csv").open(encoding="utf-8") as stream:
        rows = list(csv.DictReader(stream))
    assert all((folder / row["image"]).is_file() for row in rows)
    return rows


def count(rows, *columns):
    return Counter(" ".join(row[column] for column in columns) for row in rows)


def write_zip(path, members):
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return path


def encoded(image, kind):
    stream = io.BytesIO()
    image.save(stream, kind)
    return stream.getvalue()


def hexadecimal(*points):
    return " ".join(struct.pack(">d", point).hex() for point in points)


def test_digits_are_sorted_into_even_and_odd(tmp_path):
    write_digits(tmp_path)
    assert Counter(file.parent.name for file in tmp_path.glob("*/*")) == {"even": 891, "odd": 906}
    assert all(int(file.stem[-1]) % 2 for file in tmp_path.glob("odd/*"))
    pixels = np.asarray(Image.open(tmp_path / "odd" / "0001_1.bmp"))
    assert (pixels.shape, pixels.min(), pixels.max()) == ((8, 8), 0, 255)


def test_antczak_keeps_the_publishers_split(real_data, tmp_path):
    rows = fetch("stenosis_antczak", real_data / "stenosis_antczak.zip", tmp_path / "out")
    assert count(rows, "label") == {"positive": 122, "negative": 125}
    with zipfile.ZipFile(real_data / "stenosis_antczak.zip") as archive:
        for row in rows:
            assert row["image"].startswith(f"{row['split']}/{row['label']}/")
            original = archive.read("stenosis_data/" + row["image"])
            assert (tmp_path / "out" / row["image"]).read_bytes() == original
    assert "Antczak and Liberadzki" in (tmp_path / "out" / "TERMS.md").read_text()


def test_antczak_is_found_inside_the_repository_archive(tmp_path):
    names = ["stenosis_data/train/positive/1.png", "stenosis_data/test/negative/1.png"]
    others = ["synthetic_data/train/positive/2.png", "figures/1.png"]
    archive = write_zip(tmp_path / "a.zip", {f"Repo-d6b9/{name}": b"x" for name in names + others})
    rows = fetch("stenosis_antczak", archive, tmp_path / "out")
    assert [row["image"] for row in rows] == ["test/negative/1.png", "train/positive/1.png"]


def test_no_pneumonia_patient_crosses_the_split(real_data, tmp_path):
    rows = fetch("pneumonia", real_data / "pneumonia_128.zip", tmp_path / "out")
    assert len(rows) == 5840
    assert count(rows, "split", "label")["test NORMAL"] == 234
    assert len(count(rows, "group")) == len(count(rows, "group", "split", "label"))
    groups = {"chest_xray/" + row["image"]: row["group"] for row in rows}
    with (real_data / "splits" / "pneumonia_official.csv").open() as stream:
        assert all(groups[row["image"]] == row["group"] for row in csv.DictReader(stream))


def test_kaggles_copy_of_pneumonia_gives_each_image_once(tmp_path):
    names = ["val/NORMAL/NORMAL2-IM-1427-0001.jpeg", "test/PNEUMONIA/person1_virus_6.jpeg"]
    members = {
        top + name: b"x" for top in ("chest_xray/", "chest_xray/chest_xray/") for name in names
    }
    members["__MACOSX/chest_xray/test/NORMAL/._IM-0001-0001.jpeg"] = b"x"
    rows = fetch("pneumonia", write_zip(tmp_path / "a.zip", members), tmp_path / "out")
    assert count(rows, "split", "group") == {"train NORMAL2-IM-1427": 1, "test person1_virus": 1}


def test_stenosis608_is_labelled_by_file_name(tmp_path):
    pgm = encoded(Image.new("L", (64, 64)), "PPM")
    names = [f"{n:03}_{'Positive' if n <= 304 else 'Negative'}.pgm" for n in range(1, 609)]
    archive = write_zip(tmp_path / "a.zip", {f"Stenosis608/{name}": pgm for name in names})
    rows = fetch("stenosis608", archive, tmp_path / "out")
    assert count(rows, "label") == {"positive": 304, "negative": 304}
    assert {"image": "positive/304_Positive.pgm", "label": "positive"} in rows


def test_marmot_tables_are_cut_where_the_xml_says(real_data, tmp_path):
    sample = real_data / "marmot_table_pages_sample.zip"
    rows = fetch("marmot_tables", sample, tmp_path / "out")
    assert count(rows, "label") == {"table": 11, "other": 11}
    assert not any("56_13" in row["image"] for row in rows)  # formulas boxed as tables
    with zipfile.ZipFile(sample) as archive:
        folder = "marmot_dataset_v1.0/data/English/Positive/Raw"
        page = Image.open(archive.open(f"{folder}/10.1.1.1.2006_3.bmp")).convert("L")
        negative_pages = [name[:-4] for name in archive.namelist() if "/Negative/Raw/" in name]
    name = "table/english-10.1.1.1.2006_3-0.png"
    assert {"image": name, "label": "table", "group": "english-10.1.1.1.2006"} in rows
    patch = Image.open(tmp_path / "out" / name)
    assert np.array_equal(patch, page.crop((453, 711, 680, 785)))
    for row in rows:
        page_name = row["image"].split("-")[1]
        from_negative_page = any(name.endswith("/" + page_name) for name in negative_pages)
        assert from_negative_page == (row["label"] == "other")


def table_page(kind, name, *regions):
    composites = "".join(
        f'<Composite Label="{label}" BBox="{hexadecimal(0, height, width, 0)}"/>'
        for label, width, height in regions
    )
    xml = f'<Page CropBox="{hexadecimal(0, 90, 90, 0)}">{composites}</Page>'
    return {
        f"data/chinese/{kind}/labeled/{name}.xml": xml,
        f"data/chinese/{kind}/raw/{name}.bmp": encoded(Image.new("RGB", (120, 120)), "BMP"),
    }


def test_marmot_negatives_match_in_size_and_twin_books_are_one_group(tmp_path, capsys):
    members = {
        **table_page("positive", "7_1", ("TableBody", 60, 30), ("Paragraph", 60, 30)),
        **table_page("negative", "86_2", ("Paragraph", 9, 9), ("List", 57, 30), ("Figure", 30, 60)),
        **table_page("positive", "9_9", ("TableBody", 60, 30)),
        "data/chinese/positive/labeled/9_9.xml": "<Page",
        "data/chinese/positive/labeled/5_5.xml": "<Page/>",
    }
    rows = fetch("marmot_tables", write_zip(tmp_path / "a.zip", members), tmp_path / "out")
    sizes = {row["label"]: Image.open(tmp_path / "out" / row["image"]).size for row in rows}
    assert sizes == {"table": (80, 40), "other": (76, 40)}
    assert count(rows, "group") == {"chinese-7": 2}
    messages = capsys.readouterr().err
    assert "9_9.xml" in messages
    assert "5_5.xml: it has no image" in messages


TEXT, DISPLAYED, INLINE = 0, 60, 120


def formula_page(rng):
    """Lines of blots, whose shade tells text from formulas. Three pixels are one point."""
    image = Image.new("L", (900, 1200), 255)
    formulas = ""
    for line, top in enumerate(range(60, 1140, 45)):
        shade = {0: DISPLAYED, 3: INLINE}.get(line % 8, TEXT)
        end = int(rng.integers(300, 700)) if shade else 840
        for left in range(60, end, 18):
            ImageDraw.Draw(image).rectangle((left, top, left + 11, top + 20), fill=shade)
        if shade:
            tag = "IsolatedFormula" if shade == DISPLAYED else "EmbeddedFormula"
            box = hexadecimal(10 + 17, 410 - top / 3 + 2, 10 + end / 3 + 6, 410 - top / 3 - 9)
            formulas += f'<{tag} BBox="{box}"><Char Text="\x02&#x1;\xe9"/></{tag}>'
    xml = f'<?xml version="1.0" encoding="UTF-8"?><Page BBox="{hexadecimal(10, 410, 310, 10)}">'
    return encoded(image, "TIFF"), f"{xml}{formulas}</Page>".encode("latin-1")


def test_marmot_equations_get_negatives_of_like_size_that_hold_no_formula(tmp_path):
    rng = np.random.default_rng(0)
    members = {}
    for name in ("10.1.1.1.2003_4", "10.1.1.1.2003_5", "10.1.1.6.2215_2"):
        top = "marmot_math_formula_dataset_v1.0/Dataset"
        tiff, xml = formula_page(rng)
        members |= {f"{top}/image/{name}.tif": tiff, f"{top}/ground truth/{name}.xml": xml}
    archive = write_zip(tmp_path / "a.zip", members)
    rows = fetch("marmot_equations", archive, tmp_path / "out")
    assert count(rows, "label") == {"equation": 9, "other": 9}
    assert count(rows, "group") == {"10.1.1.1.2003": 12, "10.1.1.6.2215": 6}
    for file in (tmp_path / "out" / "equation").iterdir():
        equation, other = Image.open(file), Image.open(tmp_path / "out" / "other" / file.name)
        assert set(np.unique(equation)) == {DISPLAYED, 255}
        assert set(np.unique(other)) == {TEXT, 255}
        assert equation.height == 21
        assert other.size == equation.size
    fetch("marmot_equations", archive, tmp_path / "again")
    assert dvc_hash(tmp_path / "again") == dvc_hash(tmp_path / "out")


@pytest.mark.parametrize(
    "name", ["marmot_tables", "marmot_equations", "stenosis_antczak", "stenosis608", "pneumonia"]
)
def test_the_wrong_archive_is_refused_and_leaves_nothing(name, tmp_path):
    archive = write_zip(tmp_path / "a.zip", {"cats/1.png": b"x"})
    with pytest.raises(UserError, match=r"a\.zip does not hold both classes in the layout"):
        fetch(name, archive, tmp_path / "out")
    assert list(tmp_path.iterdir()) == [archive]


def test_mistakes_are_named(tmp_path):
    with pytest.raises(UserError, match=r"no dataset 'lungs'.*pneumonia"):
        fetch("lungs", tmp_path, tmp_path / "out")
    with pytest.raises(UserError, match=r"absent\.zip does not exist"):
        fetch("pneumonia", tmp_path / "absent.zip", tmp_path / "out")
    with pytest.raises(UserError, match="exists already"):
        fetch("pneumonia", tmp_path, tmp_path)
