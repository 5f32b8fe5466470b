"""From what the user pointed at to a dataset."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import get_args

import numpy as np

from bitnas.data.audit import Audit, ClassCount, TestSplit
from bitnas.data.cache.scan import write_array
from bitnas.data.cache.store import Cache, open_cache
from bitnas.data.copies.groups import connect
from bitnas.data.dataset import Dataset, Part
from bitnas.data.labels.classes import Classes, choose_classes, model_classes, spellings
from bitnas.data.labels.discovery import read_source
from bitnas.data.labels.source import Source
from bitnas.data.prepared import PreparedCache
from bitnas.data.sources.memory import Data
from bitnas.data.sources.samples import Sample, Split, fold, some
from bitnas.data.splits.first_ids import carry_over_sides
from bitnas.data.splits.holdout import open_ledger
from bitnas.data.splits.rows import Row, Scan, scan_samples, settle_rule, unreadable_error
from bitnas.data.splits.splitting import Leak, check_enough, check_splits, split_rows
from bitnas.errors import UserError
from bitnas.images.preprocessing import Preprocessing
from bitnas.settings import DataSettings
from bitnas.storage import digest


def prepare(
    source: Data,
    settings: DataSettings,
    *,
    state: Path,
    name: str | None,
    skip_unreadable: bool = False,
    large: bool = False,
    first_release: bool = False,
) -> Dataset:
    """Read, audit and split the data.

    `state` holds the cache, and the ledger that keeps the test split of `name` the same as data
    is added. Unreadable files are an error, or with `skip_unreadable` are listed in the audit.
    `large` keeps more pixels, for pretrained networks; the split is the same.
    `first_release` gives the images, groups and size that the searches stored by 0.1.0 ran on.
    """
    found = read_source(source, settings)
    training = [sample.label for sample in found.samples if sample.split != "test"]
    if not training:
        raise UserError(f"Every image of {source} is in the test split; none is left to train on.")
    classes = choose_classes(training, settings)
    if settings.named_classes:  # A kind of defect may be in the test split alone.
        everything = choose_classes([sample.label for sample in found.samples], settings)
        classes = everything if everything.names == classes.names else classes
    samples, strangers = _known(found.samples, classes)
    if strangers and not (settings.positives and settings.negatives):
        raise UserError(
            f"The train split has no image of the test split's class {some(strangers)}. "
            "Move some there, or leave it out with --exclude CLASS."
        )
    has_test = any(sample.split == "test" for sample in samples)
    fraction = 0 if has_test else settings.test_fraction
    name = name if fraction else None

    with open_cache(state) as cache, open_ledger(state, name, fraction) as ledger:
        prepared = PreparedCache(
            cache, found, settings, ledger if name else None, (large, first_release)
        )
        if dataset := prepared.recall():
            return dataset
        scan = scan_samples(
            samples,
            classes,
            settings,
            cache,
            skip_unreadable=skip_unreadable,
            large=large,
            first_release=first_release,
        )
        if first_release:  # It only looks back, so nothing that it decides is recorded.
            ledger = replace(ledger, in_test=dict(ledger.in_test))
        carry_over_sides(ledger, samples, scan, cache)
        try:
            check_enough(scan.rows, classes)
            rows, leaks = split_rows(scan.rows, fraction, ledger)
            if not first_release:
                scan, rows = settle_rule(scan, rows, settings.image_size, cache, large=large)
            if scan.unreadable and not (skip_unreadable or settings.skip_unreadable):
                raise unreadable_error(scan.unreadable)
            check_splits(rows, leaks, classes, derived=fraction > 0)
        except UserError as error:
            is_cause = scan.unreadable and not settings.skip_unreadable
            raise unreadable_error(scan.unreadable) if is_cause else error from None
        test_split: TestSplit = "own" if has_test else "held out" if fraction else "none"
        dataset = _dataset(rows, _audit(found, scan, classes, rows, leaks, test_split), scan, cache)
        prepared.remember(dataset)
        return dataset


def prepare_for_model(
    source: Data,
    settings: DataSettings,
    *,
    state: Path,
    preprocessing: Preprocessing,
    classes: tuple[str, ...],
    skip_unknown: bool = False,
    trace_groups: bool = False,
) -> Dataset:
    """The data as a trained model sees it. `test` is its own test split, else every image.

    `development` is empty: those images are not even decoded. The data may lack some of
    `classes`. A class beyond them is an error, or with `skip_unknown` is counted in the audit.
    With `trace_groups`, the images outside a grouped test split are read for `image_groups`.
    """
    found = read_source(source, settings, classes)
    own = [sample for sample in found.samples if sample.split == "test"]
    others = [sample for sample in found.samples if own and sample.split != "test"]
    found.samples = own or [replace(sample, split="test") for sample in found.samples]
    chosen = model_classes([sample.label for sample in found.samples], settings, classes)
    samples, strangers = _known(found.samples, chosen)
    if strangers and not (samples and (skip_unknown or settings.named_classes)):
        knows, fix = f"knows {some(classes, 30)}", "Rename it, or leave it out with --exclude CLASS"
        if len(classes) == 2:
            knows = f"tells {classes[1]} from {classes[0]}"
            fix = f"Say with --positive which class of the data means {classes[1]}"
        raise UserError(f"The model {knows}, but {source} has the class {some(strangers)}. {fix}.")
    with open_cache(state) as cache:
        scan = scan_samples(samples, chosen, settings, cache, rule=preprocessing)
        audit = _audit(found, scan, chosen, scan.rows, [], "own" if own else "all")
        dataset = _dataset(scan.rows, audit, scan, cache)
        if trace_groups and others and dataset.image_groups:
            every = Classes(classes, {fold(sample.label): 0 for sample in others})
            rest = scan_samples(others, every, settings, cache, rule=preprocessing)
            return replace(dataset, image_groups=_groups(rest.rows + scan.rows))
        return dataset


def _known(samples: list[Sample], classes: Classes) -> tuple[list[Sample], list[str]]:
    """The samples that have a class, and the labels of the others."""
    strangers = {label for label in {s.label for s in samples} if classes.of(label) is None}
    return [sample for sample in samples if sample.label not in strangers], sorted(strangers)


def _dataset(rows: list[Row], audit: Audit, scan: Scan, cache: Cache) -> Dataset:
    kinds = {fold(name): index for index, name in enumerate(audit.classes)}
    development = _part([row for row in rows if row.split != "test"], kinds, scan.rule, cache)
    test = _part([row for row in rows if row.split == "test"], kinds, scan.rule, cache)
    classes = audit.class_names
    content: list[str | bytes] = [*classes, repr(scan.rule)]
    for part in (development, test):
        labels = part.labels.astype("u1" if len(classes) == 2 else "<u2")
        columns = labels, part.groups.astype("<i8"), part.validation
        content += [part.path.stem, *(column.tobytes() for column in columns)]
    return Dataset(
        development, test, classes, scan.rule, digest(*content), audit, _groups(scan.rows)
    )


def _groups(rows: list[Row]) -> dict[str, list[str]]:
    groups: dict[str, list[str]] = defaultdict(list)
    for row in rows:
        if row.group_ids:
            groups[row.image.image_id] += row.group_ids
    return dict(groups)


def _part(rows: list[Row], kinds: dict[str, int], rule: Preprocessing, cache: Cache) -> Part:
    path = write_array([row.image for row in rows], rule, cache)
    return Part(
        path=path,
        images=np.load(path, mmap_mode="r"),
        labels=np.array([row.label for row in rows], np.int64),
        kinds=np.array([kinds[fold(row.kind)] for row in rows], np.int64),
        groups=connect([row.links for row in rows]),
        validation=np.array([row.split == "validation" for row in rows], bool),
        names=[row.name for row in rows],
        image_ids=[row.image.image_id for row in rows],
        wave_signs=[row.image.wave_signs for row in rows],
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
        by_class[fold(row.kind)].append(row.image.image_id)
    names = spellings(row.kind for row in rows)
    counts = Counter((row.split, row.label) for row in kept)
    identical = _sets(rows, (row.image.image_id for row in rows))
    copies = _sets(rows, connect([row.copy_links for row in rows]).tolist())
    group_sizes = np.bincount(connect([row.group_ids for row in rows if row.group_ids]))
    negative, positive = classes.names if len(classes.names) == 2 else (None, None)
    return Audit(
        **found.account(),
        class_names=classes.names,
        positive=positive,
        negative=negative,
        positive_reason=classes.reason,
        classes={
            name: ClassCount(images=len(by_class[key]), distinct=len(set(by_class[key])))
            for key, name in names.items()
        },
        splits={
            split: {name: counts[split, label] for label, name in enumerate(classes.names)}
            for split in get_args(Split)
            if any(row.split == split for row in kept)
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
        conflicts=_names(s for s in copies if len({row.label for row in s}) > 1),
        leaks=leaks,
        unused_labels=Counter(s.label for s in found.samples if classes.of(s.label) is None),
        unreadable=scan.unreadable,
    )


def _sets(rows: list[Row], keys: Iterable[object]) -> list[list[Row]]:
    members = defaultdict(list)
    for row, key in zip(rows, keys, strict=True):
        members[key].append(row)
    return [rows for rows in members.values() if len(rows) > 1]


def _names(sets: Iterable[list[Row]]) -> list[list[str]]:
    return [[row.name for row in rows] for rows in sets]
