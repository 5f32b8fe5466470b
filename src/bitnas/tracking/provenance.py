"""What a model version saw: the record that keeps `evaluate` and `promote` fair.

Images and groups appear as hashes, never by name. A guessed patient ID could be checked against
its hash, so a tracking server gets the groups encrypted.
"""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from bitnas.data.splits.records import seal, unseal
from bitnas.storage import parse_versioned

PROVENANCE_FILE = "provenance.json"
FORMAT_VERSION = 2
KEY_ADVICE = "the key to them is in .bitnas/splits or mlruns/splits of the project that made it"


@dataclass
class Provenance:
    trained_image_ids: Sequence[str]
    trained_group_ids: Sequence[str]
    test_image_ids: Sequence[str]
    test_labels: NDArray[np.integer[Any]]
    test_probabilities: NDArray[np.float32]
    test_groups: NDArray[np.int64]
    # The groups of every image that the search read, those it dropped as leaks too.
    image_groups: Mapping[str, list[str]] = field(default_factory=dict)
    shows_skill: bool = True  # False if nothing showed the model to be better than guessing
    sealed_groups: str | None = None  # If set, the groups above are empty: they are in here.
    fingerprints: Sequence[
        Sequence[str]
    ] = ()  # of the training images; none can be drawn from them

    def sealed(self, state: Path, name: str) -> Self:
        if not (self.trained_group_ids or any(self.image_groups.values())):
            return self
        groups = json.dumps([sorted(set(self.trained_group_ids)), dict(self.image_groups)])
        sealed = seal(groups, state, name)
        return replace(self, trained_group_ids=[], image_groups={}, sealed_groups=sealed)

    def unsealed(self, state: Path) -> Self:
        """With its groups, if this project has the key."""
        if not (groups := self.sealed_groups and unseal(self.sealed_groups, state)):
            return self
        trained, by_image = json.loads(groups)
        return replace(self, trained_group_ids=trained, image_groups=by_image, sealed_groups=None)

    def save(self, folder: Path) -> None:
        content = {
            "format": FORMAT_VERSION if self.sealed_groups else 1,
            "trained_image_ids": sorted(set(self.trained_image_ids)),
            "trained_group_ids": sorted(set(self.trained_group_ids)),
            "test_image_ids": list(self.test_image_ids),
            "test_labels": np.asarray(self.test_labels).tolist(),
            "test_probabilities": np.asarray(self.test_probabilities).tolist(),
            "test_groups": np.asarray(self.test_groups).tolist(),
            "image_groups": dict(self.image_groups),
            "shows_skill": self.shows_skill,
            "sealed_groups": self.sealed_groups,
            "fingerprints": self.fingerprints,
        }
        (folder / PROVENANCE_FILE).write_text(json.dumps(content))

    @classmethod
    def parse(cls, text: bytes, model: str) -> Self:
        fix = "It says which images that model has seen. Restore it, or use another version."
        title = f"{PROVENANCE_FILE} of {model}"
        return parse_versioned(text, title, FORMAT_VERSION, cls._from_json, fix)

    @classmethod
    def _from_json(cls, content: dict[str, Any]) -> Self:
        return cls(
            trained_image_ids=content["trained_image_ids"],
            trained_group_ids=content["trained_group_ids"],
            test_image_ids=content["test_image_ids"],
            test_labels=np.array(content["test_labels"], np.int64),
            test_probabilities=np.array(content["test_probabilities"], np.float32),
            test_groups=np.array(content["test_groups"], np.int64),
            image_groups=content.get("image_groups", {}),
            shows_skill=content.get("shows_skill", True),
            sealed_groups=content.get("sealed_groups"),
            fingerprints=content.get("fingerprints", ()),
        )

    def knowing(self, image_groups: Mapping[str, list[str]]) -> Self:
        """This record, with the groups that its training images have since been put in."""
        found = [group for image in self.trained_image_ids for group in image_groups.get(image, ())]
        return replace(self, trained_group_ids=[*self.trained_group_ids, *found])

    def unseen(
        self,
        image_ids: Sequence[str],
        groups: NDArray[np.int64],
        group_ids: Sequence[list[str]] = (),
    ) -> NDArray[np.bool_]:
        """Which images share no group with anything that the model trained on."""
        trained_images = set(self.trained_image_ids)
        trained_groups = set(self.trained_group_ids)
        seen = [row for row, image in enumerate(image_ids) if image in trained_images]
        seen += [row for row, own in enumerate(group_ids) if trained_groups.intersection(own)]
        return ~np.isin(groups, groups[seen])
