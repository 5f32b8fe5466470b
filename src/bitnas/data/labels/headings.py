"""What the name of a column, or of a folder, says of its role."""

import re
from functools import lru_cache
from typing import Literal

from bitnas.data.sources.samples import fold

Role = Literal["image", "label", "group", "split", "box", "rater", "bookkeeping"]

FEWEST_GROUPS = 5  # Fewer are sites or cameras, which no split could keep whole.
PEOPLE = "patient|subject|participant|person"
SUBJECTS = (
    f"{PEOPLE}|case|document|study|lesion|exam|series|scan|slide|specimen|video|clip|sequence"
    "|session|visit|animal|individual|plant|wafer|serial|wsi"
)
_ID = "(id|uid|instanceuid|name|no|nr|num|number|code|identifier|key)"

# Patterns in order of preference, for a heading without case, spaces or punctuation.
_PATTERNS: dict[Role, tuple[str, ...]] = {
    "image": (
        r"images?",
        r"(image|img|file|relative)(file)?(path|name|url)s?|paths?|files?|img|fname|picture|photo",
        r"(image|img|file)(id|index)",
        r"name|id",
    ),
    "label": (
        r"labels?",
        r"(class|label|category)(name|label|id)?|target|y",
        r"diagnosis",
        r".+labels|choices?|classes|categories|tags|groundtruth",
    ),
    "group": (
        r"groups?(id|name)?",
        r"(patient|subject)(id|name|no|number)?",
        r"(case|document)id",
        rf"(id)?({SUBJECTS}|subj|pat|accession){_ID}?|pid|mrn",
    ),
    "split": (r"splits?", r"(sub|data)?set|partition|usage|phase|fold"),
    "box": (
        r"(b?box|roi|pos|cent(er|re)|min|max|c)?([xy](min|max|cent(er|re)|coord|pos|px|pixel|[012c])?)"
        r"|(b?box)?([wh]|width|height|left|top)|b?box(es)?",
    ),
    "rater": (r"(annotator|rater|rad|reader|reviewer|labell?er|worker|user)(id|name)?|.+edby",),
    "bookkeeping": (
        r"(annotation|task|project|region|inner|unique)(id|count)|id|index|unnamed\d*|.+edat"
        r"|.*(time|date|timestamp)|notes?|comments?|remarks?|filesize|confidence|licen[cs]e"
        r"|(frame|slice|tile|patch|page|instance)(id|no|nr|number)",
    ),
}
UNRECOGNISED = 9


@lru_cache(maxsize=4096)
def rank(heading: str, role: Role) -> int:
    """0 for the role's most usual heading, up to `UNRECOGNISED`. Of a JSON path, the end counts."""
    if role == "label" and re.search("predict|draft", fold(heading)):
        return UNRECOGNISED
    forms = plain(heading), plain(heading.rpartition(".")[2])
    found = (at for at, p in enumerate(_PATTERNS[role]) if any(re.fullmatch(p, f) for f in forms))
    return next(found, UNRECOGNISED)


def suggests(heading: str, *roles: Role) -> bool:
    return any(rank(heading, role) < UNRECOGNISED for role in roles)


def is_identifier(heading: str) -> bool:
    """Of a thing, and not of a kind of things."""
    is_numbered = re.search(r"(?i:[\W_](u?id|no|number)$|^id[\W_])|[a-z](Id|U?ID)$", heading)
    return bool(is_numbered) and not re.search("species|breed|class|type|category", fold(heading))


def plain(heading: str) -> str:
    return re.sub(r"\(.*\)|\[.*\]|[\W_]", "", fold(heading))
