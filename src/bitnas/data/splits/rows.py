"""Decodes the samples, and finds what ties each to the others."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

from bitnas.data.cache.rule import choose_rule
from bitnas.data.cache.scan import Decoded, decode_all, survey
from bitnas.data.cache.store import Cache
from bitnas.data.copies.groups import group_ids
from bitnas.data.copies.search import near_copies
from bitnas.data.labels.classes import Classes
from bitnas.data.sources.samples import Sample, Split, bullets, fold
from bitnas.errors import UserError
from bitnas.images.picture import ImageError
from bitnas.images.preprocessing import Preprocessing
from bitnas.settings import DataSettings

Result = TypeVar("Result")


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
    rule: Preprocessing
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
) -> Scan:
    """Without a `rule`, one is chosen from the images outside the user's own test split."""
    unreadable: dict[str, str] = {}

    def readable(results: Sequence[Result | ImageError]) -> tuple[list[Sample], list[Result]]:
        good = []
        for sample, result in zip(samples, results, strict=True):
            if isinstance(result, ImageError):
                unreadable[sample.file.name] = str(result)
            else:
                good.append((sample, result))
        if not any(rule or sample.split != "test" for sample, _ in good):
            raise unreadable_error(unreadable)
        return [sample for sample, _ in good], [result for _, result in good]

    samples, surveyed = readable(survey([sample.file for sample in samples], cache))
    headers = {image.file.name: image.header for image in surveyed}
    training = [headers[sample.file.name] for sample in samples if sample.split != "test"]
    chosen = rule or choose_rule(training, settings.image_size, large=large)
    samples, images = readable(decode_all(surveyed, chosen, cache))
    if unreadable and not (skip_unreadable or settings.skip_unreadable):
        raise unreadable_error(unreadable)

    is_test = [sample.split == "test" for sample in samples]
    if not rule and not any(
        i.has_colour for i, test in zip(images, is_test, strict=True) if not test
    ):
        chosen = replace(chosen, channels=1)

    patients = [headers[sample.file.name].patient for sample in samples]
    distinct = {header.patient for header in training or headers.values()}
    shared_patient = len(distinct) == 1 and distinct != {""}
    groups = group_ids(
        samples, [""] * len(samples) if shared_patient else patients, settings.group_pattern
    )

    pairs, look_alikes = near_copies(images, is_test, cache)
    links = defaultdict(list)
    for pair in pairs:
        for image_id in pair:
            links[image_id].append("=".join(pair))
    rows = [
        Row(
            sample.file.name,
            sample.label,
            classes.index[fold(sample.label)],
            sample.split or "train",
            image,
            group,
            [image.image_id, *links.get(image.image_id, [])],
        )
        for sample, image, group in zip(samples, images, groups, strict=True)
    ]
    return Scan(rows, chosen, dict(sorted(unreadable.items())), len(look_alikes), shared_patient)


def unreadable_error(unreadable: dict[str, str]) -> UserError:
    files = [f"{name} {reason}" for name, reason in sorted(unreadable.items())]
    return UserError(
        f"Replace or remove the unusable files ({len(files):,}), or go on without them with "
        f"--skip-unreadable:{bullets(files)}"
    )
