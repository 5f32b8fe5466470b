"""Keeps the split of images that release 0.1.0 misread, and so recorded under other IDs."""

from dataclasses import replace

from bitnas.data.cache.scan import Decoded, Surveyed, decode_all, survey
from bitnas.data.cache.store import Cache
from bitnas.data.sources.samples import Sample
from bitnas.data.splits.holdout import Ledger, file_id
from bitnas.data.splits.rows import Scan
from bitnas.images.picture import FIRST_DECODING


def carry_over_sides(ledger: Ledger, samples: list[Sample], scan: Scan, cache: Cache) -> None:
    """Give a deep image that the ledger does not know the side that its earlier ID has."""
    known = ledger.in_test
    new = {row.name: row for row in scan.rows if known and row.image.image_id not in known}
    surveyed = survey([sample.file for sample in samples if sample.file.name in new], cache)
    deep = [each for each in surveyed if isinstance(each, Surveyed) and each.header.is_deep]
    as_first = decode_all(deep, replace(scan.rule, decoding=FIRST_DECODING), cache)
    for each, image in zip(deep, as_first, strict=True):
        if isinstance(image, Decoded) and image.image_id in known:
            row = new[each.file.name]
            known.setdefault(row.image.image_id, known[image.image_id])
            if (earlier := file_id(replace(row, image=image))) in known:
                known[file_id(row)] = known[earlier]
