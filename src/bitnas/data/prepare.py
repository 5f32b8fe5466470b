"""From what the user pointed at to a dataset."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import get_args

import numpy as np

from bitnas.data.audit import Audit, ClassCount, TestSplit
from bitnas.data.cache.scan import write_array
from bitnas.data.cache.store import Cache, open_cache
from bitnas.data.copies.groups import connect
from bitnas.data.dataset import Dataset, Part
from bitnas.data.labels.classes import Classes, choose_classes, rest_name, spellings
from bitnas.data.labels.discovery import Source, read_source
from bitnas.data.prepared import PreparedCache
from bitnas.data.sources.samples import Sample, Split, fold, some
from bitnas.data.splits.holdout import open_ledger
from bitnas.data.splits.rows import Row, Scan, scan_samples, unreadable_error
from bitnas.data.splits.splitting import Leak, check_enough, check_splits, split_rows
from bitnas.errors import UserError
from bitnas.images.preprocessing import Preprocessing
from bitnas.settings import DataSettings
from bitnas.storage import digest


def prepare(
    source: Path,
    settings: DataSettings,
    *,
    state: Path,
    name: str | None,
    skip_unreadable: bool = False,
    large: bool = False,
) -> Dataset:
    """Read, audit and split the data.

    `state` holds the cache, and the ledger that keeps the test split of `name` the same as data
    is added. Unreadable files are an error, or with `skip_unreadable` are listed in the audit.
    `large` keeps more pixels, for pretrained networks; the split is the same.
    """
    found = read_source(source, settings.labels, settings.positive)
    training = [sample.label for sample in found.samples if sample.split != "test"]
    if not training:
        raise UserError(f"Every image of {source} is in the test split; none is left to train on.")
    classes = choose_classes(training, settings.positive)
    if strangers := _strangers(found.samples, classes):
        raise UserError(f"The train split has no image of the test split's class {strangers}.")
    has_test = len(training) < len(found.samples)
    fraction = 0 if has_test else settings.test_fraction
    name = name if fraction else None

    with open_cache(state) as cache, open_ledger(state, name, fraction) as ledger:
        prepared = PreparedCache(cache, found, settings, ledger if name else None, large)
        if dataset := prepared.recall():
            return dataset
        scan = scan_samples(
            found.samples,
            classes.positive,
            settings,
            cache,
            skip_unreadable=skip_unreadable,
            large=large,
        )
        try:
            check_enough(scan.rows, classes)
            rows, leaks = split_rows(scan.rows, fraction, ledger)
            check_splits(rows, leaks, classes, derived=fraction > 0)
        except UserError as error:
            raise unreadable_error(scan.unreadable) if scan.unreadable else error from None
        test_split: TestSplit = "own" if has_test else "held out" if fraction else "none"
        dataset = _dataset(rows, _audit(found, scan, classes, rows, leaks, test_split), scan, cache)
        prepared.remember(dataset)
        return dataset


def prepare_for_model(
    source: Path,
    settings: DataSettings,
    *,
    state: Path,
    preprocessing: Preprocessing,
    classes: tuple[str, str],
) -> Dataset:
    """The data as a trained model sees it. `test` is its own test split, else every image.

    `development` is empty: those images are not even decoded.
    """
    found = read_source(source, settings.labels, settings.positive or classes[1])
    own = [sample for sample in found.samples if sample.split == "test"]
    samples = own or [Sample(s.file, s.label, "test", s.group) for s in found.samples]
    chosen = Classes(*classes, reason="the model's")
    if settings.positive is None and (strangers := _strangers(samples, chosen)):
        raise UserError(
            f"The model tells {classes[1]} from {classes[0]}, but {source} has the class "
            f"{strangers}. Say with --positive which class of the data means {classes[1]}."
        )
    labels = (sample.label for sample in samples)
    positive = choose_classes(labels, settings.positive or classes[1]).positive
    with open_cache(state) as cache:
        scan = scan_samples(samples, positive, settings, cache, rule=preprocessing)
        audit = _audit(found, scan, chosen, scan.rows, [], "own" if own else "all")
        return _dataset(scan.rows, audit, scan, cache)


def _strangers(samples: list[Sample], classes: Classes) -> str:
    """The labels that belong to neither class."""
    if classes.negative == rest_name(classes.positive):
        return ""
    known = fold(classes.negative), fold(classes.positive)
    return some(sorted(name for name in {s.label for s in samples} if fold(name) not in known))


def _dataset(rows: list[Row], audit: Audit, scan: Scan, cache: Cache) -> Dataset:
    development = _part([row for row in rows if row.split != "test"], scan.rule, cache)
    test = _part([row for row in rows if row.split == "test"], scan.rule, cache)
    classes = audit.negative, audit.positive
    content: list[str | bytes] = [*classes, repr(scan.rule)]
    for part in (development, test):
        columns = part.labels, part.groups.astype("<i8"), part.validation
        content += [part.path.stem, *(column.tobytes() for column in columns)]
    return Dataset(development, test, classes, scan.rule, digest(*content), audit)


def _part(rows: list[Row], rule: Preprocessing, cache: Cache) -> Part:
    path = write_array([row.image for row in rows], rule, cache)
    return Part(
        path=path,
        images=np.load(path, mmap_mode="r"),
        labels=np.array([row.is_positive for row in rows], np.uint8),
        groups=connect([row.links for row in rows]),
        validation=np.array([row.split == "validation" for row in rows], bool),
        names=[row.name for row in rows],
        image_ids=[row.image.image_id for row in rows],
        group_ids=[row.group_ids for row in rows],
    )


def _audit(
    found: Source,
    scan: Scan,
    classes: Classes,
    kept: list[Row],
    leaks: list[Leak],
    test_split: TestSplit,
) -> Audit:
    rows = scan.rows
    by_class = defaultdict(list)
    for row in rows:
        by_class[fold(row.label)].append(row.image.image_id)
    names = spellings(row.label for row in rows)
    counts = Counter((row.split, row.is_positive) for row in kept)
    identical = _sets(rows, (row.image.image_id for row in rows))
    copies = _sets(rows, connect([row.copy_links for row in rows]).tolist())
    group_sizes = np.bincount(connect([row.group_ids for row in rows if row.group_ids]))
    return Audit(
        labelled_by=found.labelled_by,
        positive=classes.positive,
        negative=classes.negative,
        positive_reason=classes.reason,
        classes={
            names[key]: ClassCount(images=len(ids), distinct=len(set(ids)))
            for key, ids in sorted(by_class.items())
        },
        splits={
            split: {classes.negative: counts[split, False], classes.positive: counts[split, True]}
            for split in get_args(Split)
            if counts[split, True]
        },
        test_split=test_split,
        **vars(scan.rule),
        groups=len(group_sizes),
        largest_group=int(group_sizes.max(initial=0)),
        ungrouped=[row.name for row in rows if not row.group_ids] if len(group_sizes) else [],
        shared_patient=scan.shared_patient,
        duplicates=_names(identical),
        near_duplicates=_names(s for s in copies if len({row.image.image_id for row in s}) > 1),
        look_alikes=scan.look_alikes,
        conflicts=_names(s for s in copies if len({row.is_positive for row in s}) > 1),
        leaks=leaks,
        unlisted=found.unlisted,
        other_files=found.other_files,
        unreadable=scan.unreadable,
    )


def _sets(rows: list[Row], keys: Iterable[object]) -> list[list[Row]]:
    members = defaultdict(list)
    for row, key in zip(rows, keys, strict=True):
        members[key].append(row)
    return [rows for rows in members.values() if len(rows) > 1]


def _names(sets: Iterable[list[Row]]) -> list[list[str]]:
    return [[row.name for row in rows] for rows in sets]
