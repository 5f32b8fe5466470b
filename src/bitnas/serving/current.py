"""The model being served, which a promotion or a rollback replaces between two requests."""

import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import PurePath
from typing import NoReturn

from bitnas.model.classifier import Classifier

_CHECK_SECONDS = 1.0
_RETRY_SECONDS = 5.0


@dataclass(frozen=True)
class Served:
    title: str  # what was loaded: NAME/3, a file or a URI
    classifier: Classifier

    @property
    def name(self) -> str:
        """For clients, who are not told the server's paths."""
        return self.classifier.name or PurePath(self.title).name

    @property
    def version(self) -> int | None:
        return self.classifier.version


class CurrentModel:
    """A request reads `served` once, so all its images get one version's answers."""

    def __init__(self, find: Callable[[], str], load: Callable[[str], Classifier]) -> None:
        self._find, self._load = find, load
        title = find()
        self.served = Served(title, load(title))

    def follow(self) -> NoReturn:
        """Keep up with the registry. While it cannot be read, the loaded version serves on."""
        problem = ""
        while True:
            time.sleep(_RETRY_SECONDS if problem else _CHECK_SECONDS)
            try:
                if (title := self._find()) != self.served.title:
                    self.served = Served(title, self._load(title))
                    print(f"Now serving {title}.", file=sys.stderr)
                problem = ""
            except Exception as error:  # No failure of the registry may end the following.
                if problem != (problem := repr(error)):
                    print(f"Still serving {self.served.title}. {error}", file=sys.stderr)
