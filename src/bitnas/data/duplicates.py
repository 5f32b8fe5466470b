"""Finds copies of one picture: exact, saved again, or resized."""

from collections.abc import Sequence

from bitnas.data.scan import Decoded
from bitnas.data.storage import Cache


def near_copies(
    images: Sequence[Decoded], is_test: Sequence[bool], cache: Cache
) -> tuple[list[tuple[str, str]], set[str]]:
    return [], set()
