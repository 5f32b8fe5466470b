import io

import openpyxl
import pytest

from bitnas.data.labels.classes import Wanted
from bitnas.data.labels.table_files import TableFiles
from bitnas.data.sources.files import ImageFile
from bitnas.errors import UserError
from bitnas.settings import DataSettings

IMAGES = [ImageFile(f"scans/{name}.png", None) for name in ("a/007", "a/José", "b/x", "c/x")]
TABLE = "image,label,group,split\na/007.png,0,Müller,train\na/José.png,1,12,val\nb/x.png,1,,test\n"
EXPECTED = [
    ("scans/a/007.png", "0", "Müller", "train"),
    ("scans/a/José.png", "1", "12", "validation"),
    ("scans/b/x.png", "1", "", "test"),
]


def source_of(content, images, **options):
    content = content.encode() if isinstance(content, str) else content
    settings = DataSettings(labels="table", **options)
    file = ImageFile("table", lambda: io.BytesIO(content))
    return TableFiles(images, [file], set(), set(), settings).labelled(Wanted.of(settings))


def read(content):
    return [(s.file.name, s.label, s.group, s.split) for s in source_of(content, IMAGES).samples]


def workbook(**sheets):
    book = openpyxl.Workbook()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    file = io.BytesIO()
    book.save(file)
    return file.getvalue()


FORMS = {
    "plain": TABLE,
    "byte-order mark": TABLE.replace("\n", "\r\n").encode("utf-8-sig"),
    "old Mac": TABLE.replace("\n", "\r"),
    "Windows semicolons": ("sep=;\n" + TABLE.replace(",", ";")).encode("cp1252"),
    "Unicode text": TABLE.replace(",", "\t").encode("utf-16"),
    "spaces": TABLE.replace(",", " , "),
    "title and blanks": "Study 4, May\n\n" + TABLE.replace("\nb", "\n,,,\n# checked\nb"),
    "other headings": TABLE.replace("image,label,group,split", "File Name,Class,Patient ID,Set"),
    "Windows paths": TABLE.replace("\na/", "\nC:\\My data\\A\\").replace("b/", ".\\b\\"),
    "bare names": TABLE.replace("a/007.png", "7").replace("a/José.png", "Jose\u0301"),
    "data frame": TABLE.replace(",1,12", ",1.0,12.0").replace(",,", ",nan,"),
    "exponents": TABLE.replace(",0,", ",0.000e+00,"),
    "split spellings": TABLE.replace("train", "Training").replace("test", "TEST set"),
    "repeated row": TABLE + "b/x.png,1,,test\n",
    "xlsx": workbook(
        notes=[["Read me"]],
        labels=[
            ["image", "label", "group", "split"],
            [7, 0, "Müller", "train"],
            ["José", 1.0, 12, "val"],
            ["b/x", 1, None, "test"],
        ],
    ),
}


@pytest.mark.parametrize("form", FORMS)
def test_tables_are_read_as_people_save_them(form):
    assert read(FORMS[form]) == EXPECTED


@pytest.mark.parametrize("table", ["007.png,yes\n", "007.png yes\n", "pic,has_crack\n007.png,yes"])
def test_two_columns_need_no_particular_heading(table):
    assert read(table) == [("scans/a/007.png", "yes", "", None)]


def test_the_one_column_left_is_the_label():
    assert read(TABLE.replace("label", "stenosis")) == EXPECTED
    with pytest.raises(UserError, match=r"line 1: gone\.png is not"):
        read("gone.png,1\n007.png,0")


def test_sheets_can_name_the_splits():
    content = workbook(Train=[["image", "label"], [7, 0]], Test=[["image", "label"], ["b/x", 1]])
    assert [row[3] for row in read(content)] == ["train", "test"]


def test_all_bad_rows_are_reported_with_their_lines():
    rows = "x.png,1\nd/x.png,1\nc/x.png,#DIV/0!\nc/x.png,1,,fold2\nb/x.png,0,,test\n"
    with pytest.raises(UserError) as error:
        read(TABLE + rows)
    assert str(error.value).splitlines()[1:] == [
        "  line 5: x.png could be scans/b/x.png or scans/c/x.png; give its whole path",
        "  line 6: d/x.png is not in the data",
        "  line 7: c/x.png has no label",
        "  line 8: c/x.png has the split 'fold2'; use train, val or test",
        "  line 9: b/x.png is listed earlier with another label, group or split",
    ]


@pytest.mark.parametrize("table", ["", "image,label\n", "image,group\n007.png,p1\n"])
def test_a_table_without_labels_says_what_it_needs(table):
    with pytest.raises(UserError, match="needs a column"):
        read(table)
