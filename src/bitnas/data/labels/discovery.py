"""Finds the labelled images in whatever the user pointed at."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath

from bitnas.data.labels.folders import samples_from_folders, samples_from_names, split_folders
from bitnas.data.labels.tables import NoLabelsError, samples_from_table
from bitnas.data.sources import sheets
from bitnas.data.sources.arrays import samples_from_npz
from bitnas.data.sources.files import ImageFile, list_files
from bitnas.data.sources.samples import Sample, Split, fold, some, split_named
from bitnas.errors import UserError
from bitnas.images.picture import ImageError


@dataclass
class Source:
    samples: list[Sample]  # sorted by name
    labelled_by: str
    unlisted: list[str] = field(default_factory=list)  # images that the labels file omits
    other_files: list[str] = field(default_factory=list)


def read_source(
    path: Path, labels: Path | None, positive: str | None, known: Sequence[str] = ()
) -> Source:
    """Data that is all of one class can be read only if that is among the `known` classes."""
    images: list[ImageFile] = []
    others: list[ImageFile] = []
    for file in list_files(path):
        (images if file.is_image() else others).append(file)
    archives = [file for file in others if file.suffix == ".npz"]
    if images:
        samples, labelled_by, used = _label(path, images, others, labels, positive, known)
    elif len(archives) == 1:
        if labels:
            raise UserError(f"{archives[0].name} holds its own labels. Leave out --labels.")
        samples, labelled_by, used = samples_from_npz(archives[0]), "the .npz", archives
    else:
        held = f", only {some([file.name for file in others])}" if others else ""
        raise UserError(f"{path} holds no images{held}. Give a folder, a zip or one .npz.")
    listed = {sample.file.name for sample in samples}
    return Source(
        sorted(samples, key=lambda sample: sample.file.name),
        labelled_by,
        [image.name for image in images if image.name not in listed],
        [file.name for file in others if file not in used],
    )


def _label(
    path: Path,
    images: list[ImageFile],
    others: list[ImageFile],
    labels: Path | None,
    positive: str | None,
    known: Sequence[str],
) -> tuple[list[Sample], str, list[ImageFile]]:
    """The samples, where their labels came from, and the data's own tables that were read."""
    if labels:
        return _from_given_table(labels, images, others)
    tables = [file for file in others if file.suffix in sheets.SUFFIXES]
    evident = [file for file in tables if _stem(file) == "labels"]
    if len(evident) == 1:
        return _from_tables(evident, images)
    by_folder = samples_from_folders(images, positive)
    if by_folder and _has_class(by_folder, positive):
        return by_folder, "folder names", []
    by_split = [file for file in evident or tables if _split_of(file)]
    if by_split or len(tables) == 1:
        with suppress(UserError if by_folder else NoLabelsError):
            by_table = _from_tables(by_split or tables, images)
            if not by_folder or _has_class(by_table[0], positive):
                return by_table
    if alone := _of_one_class(path, images, known):
        return alone, "folder names", []
    by_name = samples_from_names(images, positive)
    if by_name and (not by_folder or _has_class(by_name, positive)):
        return by_name, "file names", []
    if by_folder:
        return by_folder, "folder names", []
    held = f" It holds {some([file.name for file in tables])}." if tables else ""
    raise UserError(
        f"{path} has only one class, or no labels, for images such as {images[0].name}. Put each "
        f"class in its own folder, or give --labels with a table of image and label.{held}"
    )


def _of_one_class(path: Path, images: list[ImageFile], known: Sequence[str]) -> list[Sample]:
    """The samples, if every image is under a folder of one known class, and none under another."""
    names, own = {fold(name): name for name in known}, path.resolve().stem
    found = {
        tuple(
            names[part] for part in map(fold, [own, *image.name.split("/")[:-1]]) if part in names
        )
        for image in images
    }
    if len(found) > 1 or not (label := found.pop()):
        return []
    splits = split_folders(images)[0]
    return [Sample(image, label[-1], split) for image, split in zip(images, splits, strict=True)]


def _from_given_table(
    labels: Path, images: list[ImageFile], others: list[ImageFile]
) -> tuple[list[Sample], str, list[ImageFile]]:
    inside = [file for file in others if f"/{file.name}".endswith(f"/{labels.as_posix()}")]
    if len(inside) == 1 and not labels.exists():
        return _from_tables(inside, images)
    try:
        content = labels.read_bytes()
    except OSError as error:
        raise UserError(f"--labels {labels} cannot be read: {error.strerror}.") from None
    itself = [file for file in others if PurePosixPath(file.name).name == labels.name]
    samples = samples_from_table(str(labels), content, images, split_named(labels.stem))
    return samples, "the labels file", itself


def _from_tables(
    tables: list[ImageFile], images: list[ImageFile]
) -> tuple[list[Sample], str, list[ImageFile]]:
    """Read the data's own tables. Of several, each is named for its split."""
    read: dict[ImageFile, list[Sample]] = {}
    for table in tables:
        try:
            read[table] = samples_from_table(table.name, table.read(), images, _split_of(table))
        except ImageError as error:
            raise UserError(f"{table.name} {error}.") from None
        except NoLabelsError:
            # A competition's test table has no labels. Its images are reported as unlisted.
            if _split_of(table) != "test" or all(_split_of(t) == "test" for t in tables):
                raise
    samples: dict[tuple[str, Split | None], Sample] = {}
    for table, rows in read.items():
        split = _split_of(table) if len(read) > 1 else None
        for row in rows:
            sample = replace(row, split=split or row.split)
            if samples.setdefault((row.file.name, sample.split), sample) != sample:
                raise UserError(
                    f"{table.name} and another table differ on {row.file.name}. "
                    "Give the right one with --labels."
                )
    return list(samples.values()), "the labels file in the data", list(read)


def _split_of(table: ImageFile) -> Split | None:
    """The split that a table such as train.csv or train/labels.csv is for."""
    folder = PurePosixPath(table.name).parent.name if _stem(table) == "labels" else ""
    return split_named(_stem(table)) or split_named(folder)


def _stem(file: ImageFile) -> str:
    return fold(PurePosixPath(file.name).stem)


def _has_class(samples: list[Sample], name: str | None) -> bool:
    return name is None or fold(name) in map(fold, {sample.label for sample in samples})
