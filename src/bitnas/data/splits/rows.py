"""Decodes the samples, and finds what ties each to the others."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from bitnas.data.cache.rule import choose_rule
from bitnas.data.cache.scan import Decoded, Surveyed, decode_all, survey
from bitnas.data.cache.store import Cache
from bitnas.data.copies.groups import group_ids
from bitnas.data.copies.search import find_copies
from bitnas.data.labels.classes import Classes
from bitnas.data.sources.samples import Sample, Split, bullets, fold
from bitnas.errors import UserError
from bitnas.images.picture import DECODING, FIRST_DECODING, ImageError
from bitnas.images.preprocessing import Preprocessing
from bitnas.settings import DataSettings


@dataclass(frozen=True)
class Row:
    name: str
    kind: str  # the label as the data has it
    label: int  # the index of its class
    split: Split
    image: Decoded
    group_ids: list[str]
    copy_links: list[str]  # Copies of one picture have one of these in common.

    @property
    def ids(self) -> list[str]:
        return [self.image.image_id, *self.group_ids]

    @property
    def links(self) -> list[str]:
        return self.copy_links + self.group_ids


@dataclass(frozen=True)
class Scan:
    rows: list[Row]
    files: dict[str, Surveyed]  # by name
    rule: Preprocessing  # that of the rows' images
    unreadable: dict[str, str]  # the reason, by name
    look_alikes: int  # images too like many others for their near copies to be told apart
    shared_patient: bool  # One DICOM patient ID on every image was taken for a placeholder.


def scan_samples(
    samples: list[Sample],
    classes: Classes,
    settings: DataSettings,
    cache: Cache,
    *,
    rule: Preprocessing | None = None,
    skip_unreadable: bool = False,
    large: bool = False,
    first_release: bool = False,
) -> Scan:
    """Without a `rule`, one is chosen from the images outside the user's own test split.

    That one is a first guess: `settle_rule` has the last word, once the split is cut.
    """
    unreadable: dict[str, str] = {}

    def readable[Result](
        results: Sequence[Result | ImageError],
    ) -> tuple[list[Sample], list[Result]]:
        good = []
        for sample, result in zip(samples, results, strict=True):
            if isinstance(result, ImageError):
                unreadable[sample.file.name] = str(result)
            else:
                good.append((sample, result))
        if not any(rule or sample.split != "test" for sample, _ in good):
            raise unreadable_error(unreadable)
        return [sample for sample, _ in good], [result for _, result in good]

    decoding = FIRST_DECODING if first_release else DECODING
    samples, surveyed = readable(survey([sample.file for sample in samples], cache, decoding))
    files = {image.file.name: image for image in surveyed}
    headers = {name: image.header for name, image in files.items()}
    training = [headers[sample.file.name] for sample in samples if sample.split != "test"]
    chosen = rule or choose_rule(training, settings.image_size, large=large, decoding=decoding)
    samples, images = readable(decode_all(surveyed, chosen, cache))
    if unreadable and not (skip_unreadable or settings.skip_unreadable):
        raise unreadable_error(unreadable)

    if not rule:
        seen = (image for image, s in zip(images, samples, strict=True) if s.split != "test")
        chosen = _with_channels(chosen, seen)

    patients = [headers[sample.file.name].patient for sample in samples]
    distinct = {header.patient for header in training or headers.values()}
    shared_patient = len(distinct) == 1 and distinct != {""}
    groups = group_ids(
        samples, [""] * len(samples) if shared_patient else patients, settings.group_pattern
    )

    labels = [classes.index[fold(sample.label)] for sample in samples]
    copies = find_copies(samples, images, labels, cache, altered=not first_release)
    links = defaultdict(list)
    for pair in copies.pairs:
        for image_id in pair:
            links[image_id].append("=".join(pair))
    rows = [
        Row(
            sample.file.name,
            sample.label,
            label,
            sample.split or "train",
            image,
            group,
            [image.image_id, *links.get(image.image_id, [])],
        )
        for sample, label, image, group in zip(samples, labels, images, groups, strict=True)
    ]
    unreadable = dict(sorted(unreadable.items()))
    return Scan(rows, files, chosen, unreadable, len(copies.look_alikes), shared_patient)


def settle_rule(
    scan: Scan, rows: list[Row], side: int | None, cache: Cache, *, large: bool
) -> tuple[Scan, list[Row]]:
    """The split rows, at the size, colour and value range that the training rows alone choose."""
    training = [scan.files[row.name].header for row in rows if row.split != "test"]
    rule, unreadable = choose_rule(training, side, large=large), dict(scan.unreadable)
    if replace(rule, channels=scan.rule.channels) != scan.rule:
        images = decode_all([scan.files[row.name] for row in rows], rule, cache)
        pairs = list(zip(rows, images, strict=True))
        unreadable |= {row.name: str(it) for row, it in pairs if isinstance(it, ImageError)}
        rows = [replace(row, image=it) for row, it in pairs if isinstance(it, Decoded)]
    rule = _with_channels(rule, (row.image for row in rows if row.split != "test"))
    return replace(scan, rule=rule, unreadable=unreadable), rows


def _with_channels(rule: Preprocessing, training: Iterable[Decoded]) -> Preprocessing:
    return replace(rule, channels=3 if any(image.has_colour for image in training) else 1)


def unreadable_error(unreadable: dict[str, str]) -> UserError:
    files = [f"{name} {reason}" for name, reason in sorted(unreadable.items())]
    return UserError(
        f"Replace or remove the unusable files ({len(files):,}), or go on without them with "
        f"--skip-unreadable:{bullets(files)}"
    )
