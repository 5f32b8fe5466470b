"""How often a test split has been consulted. Each choice made on it flatters the one chosen."""

from collections.abc import Iterable, Sequence

from bitnas.errors import DamagedFile
from bitnas.tracking.loading import version_file
from bitnas.tracking.provenance import PROVENANCE_FILE, Provenance


def versions_judged(name: str, numbers: Iterable[int], test_image_ids: Sequence[str]) -> int:
    """A test split grows with the data, so it is the same one if half of the smaller is shared."""
    ours, count = set(test_image_ids), 0
    for number in numbers:
        record = version_file(f"{name}/{number}", PROVENANCE_FILE) or b""
        try:
            theirs = set(Provenance.parse(record, f"{name}/{number}").test_image_ids)
        except DamagedFile:  # Losing a version's record does not undo its look at the split.
            theirs = ours
        count += 2 * len(ours & theirs) >= min(len(ours), len(theirs)) > 0
    return count


def judged_lines(count: int) -> list[str]:
    if count == 1:
        return ["This test split has judged 1 version."]
    optimism = "The score of one that is picked from them is optimistic."
    return [f"This test split has now judged {count} versions. {optimism}"] if count else []
