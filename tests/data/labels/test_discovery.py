"""Datasets in the shapes that people have them. No image is opened, so names are enough."""

# ruff: noqa: E501
import io
import json
from collections import Counter
from pathlib import Path

import pytest

from bitnas.data.labels.discovery import read_source
from bitnas.data.sources.files import ImageFile
from bitnas.data.sources.memory import InMemory
from bitnas.errors import UserError
from bitnas.settings import DataSettings

N = range(24)
FLAT = [f"images/im{n:02}.png" for n in N]
HALVES = {"no": 12, "yes": 12}


def read(names, tables=None, classes=(), **options):
    contents = dict.fromkeys(names, "") | (tables or {})
    files = [ImageFile(n, lambda c=c: io.BytesIO(c.encode())) for n, c in contents.items()]
    return read_source(InMemory("data", files, folder=Path()), DataSettings(**options), classes)


def table(headings, row):
    """`row` gives the cells after the image's."""
    return "\n".join([headings, *(f"im{n:02}.png,{row(n)}" for n in N)])


def cycle(*cells):
    return lambda n: cells[n % len(cells)]


def yes(n):
    return ("no", "yes")[n % 2]


def counts(source, field="label"):
    return Counter(getattr(sample, field) for sample in source.samples)


def of_table(text, **options):
    return read(FLAT, {"t.csv": text}, labels="t.csv", **options)


def tasks(result):
    return json.dumps(
        [
            {
                "id": n,
                "annotations": [{"id": n, "completed_by": n % 3, "result": [result(n)]}],
                "predictions": [{"result": [result(n // 2)]}],
                "data": {"image": f"/data/upload/1/0a1b2c3d-im{n:02}.png"},
            }
            for n in N
        ],
        indent=1,
    )


COCO = {
    "images": [{"id": n, "file_name": FLAT[n], "width": 9} for n in N],
    "annotations": [{"image_id": n, "category_id": 7} for n in N if n % 2] * 2,
    "categories": [{"id": 7, "name": "dent"}],
}
FINDINGS = {"a": 12, "b": 6, "ok": 6}
LABELLED = {
    "boxes": (table("file,x,y,w,h,Target", lambda n: f"{n},{n % 3},5,5,{yes(n)}"), {}, HALVES),
    "y alone": (table("file,age,y", lambda n: f"{n % 3},{yes(n)}"), {}, HALVES),
    "y beside the size": (table("file,width,height,y", lambda n: f"{n},{n},{yes(n)}"), {}, HALVES),
    "own heading": (table("f,score,notes,dx", lambda n: f"0.{n},{n % 3},{yes(n)}"), {}, HALVES),
    "told by --positive": (table("f,sex,dx", lambda n: f"{n % 3},{yes(n)}"), {"positive": "yes"}, HALVES),
    "told by name": (table("f,label,D x", lambda n: f"{n % 3},{yes(n)}"), {"label_column": "dx"}, HALVES),
    "image last": ("id,q,where\n" + "\n".join(f"{n},{yes(n)},s3://b/{FLAT[n]}?v=1" for n in N), {}, HALVES),
    "decimal commas": ("q;mm;path\n" + "\n".join(f"{yes(n)};1,{n};{FLAT[n]}" for n in N), {}, HALVES),
    "converted": (table("image,label", yes).replace(".png", ".dcm"), {}, HALVES),
    "units and total": (table("image,label,area\n-,-,mm2", lambda n: f"{yes(n)},2") + "\nSum,,48", {}, HALVES),
    "quoted note": (table("image,label,notes", lambda n: f'{yes(n)},"like,\nim01.png, too"'), {}, HALVES),
    "signs": (table("image,label", cycle("-", "+")), {}, {"-": 12, "+": 12}),
    "typeset signs": (table("image,label", cycle("\u2212", "+", "+/-")), {}, {"-": 8, "+": 8, "+/-": 8}),
    "bars": (table("image,Finding Labels", cycle("a", "b|a", "ok", "b")), {"positive": "a"}, FINDINGS),
    "commas": (table("image,tags", cycle("a", '"b, a"', "ok", "b")), {"positive": "a"}, FINDINGS),
    "spaces": (table("image,labels", cycle("a", "b a", "ok", "b")), {"positive": "a"}, FINDINGS),
    "lists": (table("image,labels", cycle("['a']", "\"['b', 'a']\"", "[ok]", "['b']")), {"positive": "a"}, FINDINGS),
    "all but one": (table("image,labels", cycle("a", "a;ok", "ok", "b")), {"negative": "ok"}, FINDINGS),
    "words": (table("image,label", cycle("dent", "no dent", '"big, old"')), {"positive": "dent"}, {"dent": 8, "no dent": 8, "big, old": 8}),
    "one-hot": (table("image,a,b,c,d", cycle("1.0,0,0,0", "0,1,0,0", "0,0,1,0")), {}, {"a": 8, "b": 8, "c": 8}),
    "a class called train": (table("image,car,train", cycle("1,0", "0,1")), {}, {"car": 12, "train": 12}),
    "an identifier alone": (table("image,species_id", lambda n: n % 12), {}, dict.fromkeys(map(str, range(12)), 2)),
    "classes called like a box": (table("image,left,top,patient", cycle("1,0,0", "0,1,0", "0,0,1")), {}, {"left": 8, "top": 8, "patient": 8}),
    "one column of ticks": (table("image,dent", cycle("x", "")), {}, {"1": 12, "0": 12}),
    "a box's centre": (table("image,cx,y,q", lambda n: f"{n},{n % 3},{yes(n)}"), {}, HALVES),
    "tuples": (table("image,labels", cycle("\"('a',)\"", "\"{'b', 'a'}\"", "('ok')", "{'b'}")), {"positive": "a"}, FINDINGS),
    "mixed separators": (table("image,label", cycle("a|c", "b;a", "ok", "b")), {"positive": "a"}, FINDINGS),
    "slashes": (table("image,label", cycle("a", "c / a", "ok", "b")), {"positive": "a"}, FINDINGS),
    "tags that never stand alone": (table("image,tags", cycle("c a", "d a", "ok", "b")), {"positive": "a"}, FINDINGS),
    "unquoted commas": (table("image,labels", cycle("a", "b,a", "ok", "b")), {"positive": "a"}, FINDINGS),
    "names of two words": (table("image,label", cycle("tiger", "cat", "tiger cat", "red fox", "sea lion", "cat")), {}, {"tiger": 4, "cat": 8, "tiger cat": 4, "red fox": 4, "sea lion": 4}),
    "no heading over the names": ("b a\n" + "\n".join(f"{FLAT[n]} -1 {n % 2 or -1}" for n in N), {"positive": "a"}, {"a": 12, "not a": 12}),
    "skipped tasks": (table("image,label", cycle("no", "yes", "")), {"skip_unreadable": True}, {"no": 8, "yes": 8}),
    "pandas JSON": (json.dumps({"image": dict(enumerate(FLAT)), "q": {n: yes(n) for n in N}}), {}, HALVES),
    "JSON columns": (json.dumps({"image": FLAT, "q": [yes(n) for n in N]}), {}, HALVES),
    "JSON classes": (json.dumps({"no": FLAT[:12], "yes": FLAT[12:]}), {}, HALVES),
    "JSON splits": (json.dumps({s: [[FLAT[n], yes(n)] for n in part] for s, part in (("train", N[:18]), ("test", N[18:]))}), {}, HALVES),
    "CVAT": ("<annotations>" + "".join(f'<image id="{n}" name="{FLAT[n]}"><tag label="{yes(n)}"/></image>' for n in N) + "</annotations>", {}, HALVES),
    "ticks": (table("image,no,yes", cycle("x,", ",x")), {}, HALVES),
    "uncertain": (table("Path,Sex,a,b", cycle("M,1,1", "F,-1,0", "M,,-1", "F,0,")), {"positive": "a"}, {"a": 6, "not a": 12}),
    "uncertain by name": (table("Path,a,b,c", cycle("1,1,0", "-1,0,1", ",-1,1", "0,,")), {"label_column": "a"}, {"1": 6, "0": 12}),
    "minus is absent": (table("image,a,b", cycle("1,1", "-1,-1")), {"positive": "a"}, {"a": 12, "not a": 12}),
    "a row a box": (table("filename,class,xmin,ymin", cycle("b,1,2", ",,")) + "\nim00.png,a,3,4", {"positive": "a"}, {"a": 1, "b": 11, "none": 12}),
    "a row a finding": (table("image,label", cycle("b", "ok")) + "".join(f"\n{f},a" for f in FLAT[::4]), {"positive": "a"}, {"a": 6, "b": 6, "ok": 12}),
    "JSON in cells": (table("filename,file_size,file_attributes", lambda n: f'{n},"{{""q"":""{yes(n)}""}}"'), {}, HALVES),
    "choices in cells": (table("image,annotator,q", cycle("1,a", '2,"{""choices"":[""b"",""a""]}"', "1,ok", "1,b")), {"positive": "a"}, FINDINGS),
    "tasks": (tasks(lambda n: {"type": "choices", "value": {"choices": [yes(n)]}}), {}, HALVES),
    "lines": ("\n".join(json.dumps({"file_name": FLAT[n], "q": yes(n)}) for n in N), {}, HALVES),
    "mapping": (json.dumps({"labels": {FLAT[n]: yes(n) for n in N}}), {}, HALVES),
    "COCO": (json.dumps(COCO), {}, {"dent": 12, "none": 12}),
    "no headings": ("\n".join(f"TRAIN,gs://b/{FLAT[n]},{yes(n)}" for n in N).replace("TRAIN", "TEST", 4), {}, HALVES),
    "missing": (table("image,label", yes) + "\ngone.png,no", {"skip_unreadable": True}, HALVES),
    "excluded": (table("image,label", cycle("no", "yes", "odd")), {"exclude": ["ODD", "im00*"]}, {"no": 7, "yes": 8}),
}  # fmt: skip


@pytest.mark.parametrize("form", LABELLED)
def test_a_table_gives_its_labels(form):
    text, options, expected = LABELLED[form]
    assert counts(of_table(text, **options)) == expected


REFUSED = {
    "dx: no, yes\n  sex: f, m": table("image,dx,sex", lambda n: f"{yes(n)},{'fm'[n // 12]}"),
    "--image-column:\n  left: im00": table("left,right,label", lambda n: f"im{23 - n:02}.png,{yes(n)}"),
    "several labels, such as b, a for images/im01.png.*--positive": LABELLED["bars"][0],
    "several labels.*The labels are: a, b": LABELLED["minus is absent"][0],
    "line 7: a quote": table("image,label,notes", lambda n: yes(n) + ',"x'[: 3 if n == 5 else 1]),
    "line 26: im99 is not in the data": table("image,label", yes).replace(".png", "") + "\nim99,",
    "line 2: the column a holds 'l'": table("image,a,b", cycle("1,0", "0,1")).replace(",1,", ",l,", 1),
    "line 26: lost is not in the data": table("image,a,b", cycle("1,0", "0,1")) + "\nlost,1,0\nSum,13,12",
    "line 2: im00.png has no label": table("image,a,b", cycle("1,0", "0,1")).replace("1,0", ",", 1),
    "line 3: im01.png has no label": table("image,class,x,y", lambda n: f"{yes(n) * (n != 1)},5,{n}"),
    "several labels, such as 7, 2": table("image,Target", cycle("7 2", "1", "3")),
    "line 26: im00.png is listed earlier": table("image,class,present", cycle("a,1", "b,1")) + "".join(f"\nim{n:02}.png,c,0" for n in N),
    "line 2: Expecting": '{"image": "im00.png"}\n{"image": \n',
    "needs a column of labels": table("image,weight,age", lambda n: f"0.{n},{n}"),
}  # fmt: skip


@pytest.mark.parametrize("message", REFUSED)
def test_a_table_in_doubt_is_refused_with_the_cause(message):
    with pytest.raises(UserError, match=message):
        of_table(REFUSED[message])


@pytest.mark.parametrize(
    ("heading", "cells", "expected"),
    [
        ("is_valid", ("False", "False", "True"), {"train": 16, "validation": 8}),
        ("is_training_image", (1, 1, 0), {"train": 16, "test": 8}),
        ("isVal,isTest", ("0,0", "1,0", "0,1"), {"train": 8, "validation": 8, "test": 8}),
        ("purpose", ("Training", "", "Test"), {"train": 8, None: 8, "test": 8}),
        ("stage", ("", "", "val"), {None: 16, "validation": 8}),
        ("notes", ("", "", "test"), {None: 24}),
        ("valid", (1, 1, 0), {None: 24}),
        ("fold", (0, 1, 2), {None: 24}),
    ],
)
def test_a_column_splits_by_its_content(heading, cells, expected):
    text = table(f"image,label,{heading}", lambda n: f"{yes(n)},{cells[n % 3]}")
    assert counts(of_table(text), "split") == expected
    assert counts(of_table(text, split_column="none"), "split") == {None: 24}


@pytest.mark.parametrize(
    "heading", ["lesion_id", "Study", "pid", "ID_patient", "StudyInstanceUID", "board_no"]
)
def test_a_column_of_subjects_groups_and_the_account_names_every_column(heading):
    source = of_table(table(f"image,q,{heading},weight", lambda n: f"{yes(n)},s{n // 2},0.{n}"))
    assert list(counts(source, "group").values()) == [2] * 12
    assert source.tables[0].used == {"image": ["image"], "label": ["q"], "group": [heading]}
    assert source.tables[0].left == ["weight"]


def test_every_column_of_subjects_ties_images():
    row = lambda n: f"{yes(n)},{n // 4 if n < 12 else ''},{n // 2}"  # noqa: E731
    source = of_table(table("image,label,patient,lesion_id", row))
    assert list(counts(source, "group").values()) == [4] * 3 + [2] * 6


@pytest.mark.parametrize("heading", ["slice_no", "camera_id"])
def test_an_identifier_that_crosses_the_patients_does_not_tie_them(heading):
    text = table(f"image,label,patient,{heading}", lambda n: f"{yes(n)},{n // 4},{n % 11}")
    assert list(counts(of_table(text), "group").values()) == [4] * 6


@pytest.mark.parametrize("name", ["labels.csv", "Training_truth.csv"])
def test_a_second_table_gives_the_groups_and_splits(name):
    about = lambda n: f"{n // 2},{'test' if n > 17 else 'train'},{n % 3},{n % 5}"  # noqa: E731
    tables = {
        name: table("image,a,b", cycle("1,0", "0,1")),
        "Training_meta.csv": table("image,lesion_id,split,site,age", about),
    }
    source = read(FLAT, tables, positive="a")
    assert (counts(source), len(counts(source, "group"))) == ({"a": 12, "b": 12}, 12)
    assert counts(source, "split") == {"train": 18, "test": 6}


def test_a_cell_tells_images_of_one_name_apart():
    names = [f"{yes(n)}/{n // 2}.png" for n in N]
    text = "image,label\n" + "\n".join(f"{n // 2}.png,{yes(n)}" for n in N)
    source = read(names, {"labels.csv": text})
    assert [s.file.name for s in source.samples if s.label == "no"] == sorted(names[::2])


def test_saved_predictions_do_not_overrule_the_folders():
    names = [f"{'abc'[n % 3]}/im{n:02}.png" for n in N]
    source = read(names, {"out.csv": table("image,label", cycle(*"abcc"))})
    assert counts(source) == {"a": 8, "b": 8, "c": 8}


@pytest.mark.parametrize(
    ("suffix", "form", "box"),
    [
        ("xml", "<annotation>{}</annotation>", "<object><name>dent</name></object>"),
        ("json", '{{"flags": {{}}, "shapes": [{}]}}', '{"label": "dent"}'),
        ("txt", "{}", "1 0.5 0.5 0.1 2e-2\r\n"),
    ],
)
def test_each_image_may_have_a_file_of_boxes(suffix, form, box):
    paths = [f"{('train', 'test')[n // 12]}/{n % 12}_jpg.rf.{'abc'[n % 3]}" for n in N]
    files = {f"labels/{paths[n]}.{suffix}": form.format(box * (n % 3 == n // 12)) for n in N}
    source = read([f"images/{p}.jpg" for p in paths], files | {"data.yaml": "names: [no, dent]"})
    assert counts(source) == {"dent": 8, "none": 16}
    dented = {s.file.name for s in source.samples if s.label == "dent"}
    assert dented == {f"images/{paths[n]}.jpg" for n in N if n % 3 == n // 12}
    assert (counts(source, "split"), source.other_files) == (
        {"train": 12, "test": 12},
        ["data.yaml"],
    )


@pytest.mark.parametrize(
    "classes", [("1 euro", "2 euro", "1 cent", "2 cent"), ("cat", "dog", "unknown")]
)
def test_folders_that_are_classes_stay_classes(classes):
    assert set(counts(read([f"{name}/1.png" for name in classes]))) == set(classes)


@pytest.mark.parametrize("classes", [("unknown", "known"), ("no_label", "label")])
def test_a_models_own_class_is_never_unlabelled(classes):
    assert set(counts(read([f"{name}/1.png" for name in classes], None, classes))) == set(classes)


def test_the_parts_of_an_archive_are_no_classes():
    names = [f"skin_images_part_{n // 12}/im{n:02}.png" for n in N]
    assert counts(read(names, {"meta.csv": table("image,dx", cycle(*"abc"))})).keys() == set("abc")
    with pytest.raises(UserError, match="--label-column folder1"):
        read(names)


def test_a_set_that_trains_on_good_images_alone_can_be_pooled():
    names = ["train/good/1.png", "test/good/1.png", "test/cut/1.png", "test/hole/1.png"]
    with pytest.raises(UserError, match=r"only one class, good.*--split-column none"):
        read(names, negative="good")
    source = read(names, negative="good", split_column="none")
    assert (len(counts(source)), counts(source, "split")) == (3, {None: 4})


def test_each_split_folder_has_its_table_and_a_submission_is_none():
    names = [f"{split}/im{n:02}.png" for split in ("train", "test") for n in N]
    tables = {f"{s}/metadata.csv": table("file_name,q", yes) for s in ("train", "test")}
    source = read(names, tables | {"sample_submission.csv": table("id,label", cycle(0, 1))})
    assert counts(source, "split") == {"train": 24, "test": 24}
    assert source.other_files == ["sample_submission.csv"]
    tables["test/metadata.csv"] = table("file_name,sex", cycle("f", "m"))
    assert (counts(source := read(names, tables)), len(source.unlisted)) == (HALVES, 24)


def test_a_table_groups_images_that_folders_label():
    names = [f"{'abc'[n % 3]}/im{n:02}.png" for n in N]
    text = table("image,lesion_id,sex,site", lambda n: f"{n // 2},{yes(n)},{n % 5}")
    source = read(names, {"metadata.csv": text, "camera.json": '{"broken'})
    assert (len(counts(source)), len(counts(source, "group"))) == (3, 12)
    with pytest.raises(UserError, match="line 2: a quote"):
        read(names, {"metadata.csv": text.replace(",no", ',"no', 1)})


def test_a_folder_named_like_a_models_class_does_not_overrule_labels():
    table_there = {"metadata.csv": table("image,q", yes)}
    assert counts(read([f"yes/{name}" for name in FLAT], table_there, ("no", "yes"))) == HALVES
    assert counts(read([f"yes/{yes(n)}.{n}.png" for n in N], None, ("no", "yes"))) == HALVES


@pytest.mark.parametrize(
    ("path", "options", "labels", "groups"),
    [
        ("patient{half}/study1_{pair}/{n}.png", {}, ["no", "yes"], 12),
        ("patient{half}/study{index}_{site}/{n}.png", {}, ["0", "1"], 12),
        ("2020-01-{half:02}_{three}/{n}.png", {}, ["a", "b", "c"], 1),
        ("p/case{half}-{three}/{n}.png", {}, ["a", "b", "c"], 12),
        ("x{n} left {pair}/1.png", {}, ["no", "yes"], 1),
        ("site{site}/{three}/{n}.png", {}, ["a", "b", "c"], 1),
        ("{three}/patient{half}/{n}.png", {}, ["a", "b", "c"], 12),
        ("0{index}_{three}/{n}.png", {}, ["00_a", "01_b", "02_c"], 1),
        ("{colour}/{three}/{n}.png", {"label_column": "folder2"}, ["a", "b", "c"], 1),
        ("{colour}/{three}/{n}.png", {"classes": ("a", "b", "c")}, ["a", "b", "c"], 1),
        ("batch{index}/{three}_{n}.png", {}, ["a", "b", "c"], 1),
        ("new/b/{n}.png", {"classes": ("a", "b", "c")}, ["b"], 1),
    ],
)
def test_a_path_gives_the_label_and_the_group(path, options, labels, groups):
    names = [
        path.format(
            n=n,
            half=n // 2,
            pair=yes(n // 2),
            three="abc"[n // 2 % 3],
            index=n // 2 % 3,
            site=n % 2,
            colour=("red", "grey")[n % 2],
        )
        for n in N
    ]
    source = read(names, **options)
    assert (sorted(counts(source)), len(counts(source, "group"))) == (labels, groups)


def test_levels_of_folders_that_cross_are_listed():
    with pytest.raises(UserError, match="folder1: grey, red\n  folder2: a, b, c"):
        read([f"{colour}/{label}/1.png" for colour in ("red", "grey") for label in "abc"])


@pytest.mark.parametrize(
    "folder", ["no_label", "Unsorted", "unlabeled images", "to-label", "unknown"]
)
def test_unlabelled_images_are_no_class_unless_named(folder):
    names = [f"{name}/{n}.png" for name in ("dent", "good", folder) for n in range(4)]
    for options in ({}, {"positive": "dent"}, {"negative": "good"}):
        source = read(names, **options)
        assert (list(counts(source)), source.left_out) == (
            ["dent", "good"],
            {"Unlabelled": names[8:]},
        )
    assert len(counts(read(names, negative=["good", folder]))) == 3


def test_unlabelled_images_never_stand_in_for_a_class():
    names = [f"{folder}/1.png" for folder in ("sorted/a", "sorted/b", "sorted/c", "unsorted/x")]
    assert list(counts(read(names))) == ["a", "b", "c"]
    assert list(counts(read(["label/1.png", "no_label/1.png"]))) == ["label", "no_label"]
    with pytest.raises(UserError, match="--negative no_label"):
        read(["defect/1.png", "no_label/1.png"])


@pytest.mark.parametrize("train", ["train/{}/{}.jpg", "train/{}.{}.jpg"])
def test_a_test_folder_without_labels_is_left_out(train):
    names = [train.format(yes(n), n) for n in N] + [f"test1/{n}.jpg" for n in N]
    source = read(names)
    assert (counts(source), len(source.left_out["Unlabelled"])) == (HALVES, 24)


@pytest.mark.parametrize("glob", ["old", "data/no/old/", "**/old/**", "*/OLD/*.png", "x*"])
def test_exclude_matches_any_part_of_a_path(glob):
    names = [f"{yes(n)}/{n}.png" for n in N]
    source = read([*names, "no/old/x1.png"], exclude=glob)
    assert source.left_out == {"Matched by --exclude": ["no/old/x1.png"]}
