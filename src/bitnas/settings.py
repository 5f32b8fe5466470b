"""The one settings model behind the command line, the Python API and params.yaml."""

import os
import re
from collections.abc import Collection
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, field_validator

from bitnas.errors import UserError

SamplerName = Literal["bumda", "ga", "sa", "ils", "random", "tpe"]

_UNITS = {"time": "s", "max_latency": "ms"}
_UNIT_SECONDS = {"h": 3600, "m": 60, "s": 1}
_DURATION_TERM = (
    r"(\d+(?:\.\d+)?)\s*(?:(h)(?:ours?|rs?)?|(m)(?:inutes?|ins?)?|(s)(?:econds?|ecs?)?)\s*"
)
NAME_BYTES = 240
_NAME = re.compile(r"\w[\w.-]{0,99}")


def _seconds(duration: object) -> object:
    if not isinstance(duration, str):
        return duration
    text = duration.strip().lower()
    if re.fullmatch(r"\d+(\.\d+)?", text):
        return float(text)
    if not re.fullmatch(f"({_DURATION_TERM})+", text):
        raise ValueError("write a duration such as 90s, 10m or 1h30m")
    terms = re.findall(_DURATION_TERM, text)
    return sum(float(amount) * _UNIT_SECONDS["".join(unit)] for amount, *unit in terms)


def _milliseconds(latency: object) -> object:
    if not isinstance(latency, str):
        return latency
    if not (parts := re.fullmatch(r"(\d*\.?\d+)\s*(ms|s)?", latency.strip().lower())):
        raise ValueError("write a time such as 5ms or 0.2s")
    return float(parts[1]) * (1000 if parts[2] == "s" else 1)


Duration = Annotated[float, BeforeValidator(_seconds), Field(gt=0, allow_inf_nan=False)]
Latency = Annotated[float, BeforeValidator(_milliseconds), Field(gt=0, allow_inf_nan=False)]


def _one_or_several(given: object) -> object:
    if isinstance(given, list | tuple | set):
        items = [_one_or_several(item) for item in given]
        return tuple(items) if len(items) > 1 else next(iter(items), None)
    return given if given is None else str(given)


Repeatable = Annotated[str | tuple[str, ...] | None, BeforeValidator(_one_or_several)]


class DataSettings(BaseModel):
    """How a user's files become a labelled, split dataset."""

    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True)

    labels: Path | None = None
    positive: Repeatable = None
    negative: Repeatable = None
    group_pattern: str | None = None
    exclude: Repeatable = None
    skip_unreadable: bool = False
    image_column: str | None = None
    label_column: str | None = None
    group_column: str | None = None
    split_column: str | None = None
    test_fraction: float = Field(default=0.2, ge=0, le=0.9)
    image_size: int | None = Field(default=None, ge=8, le=512)

    @classmethod
    def parse(cls, **options: Any) -> Self:
        """Validate a user's options, where None means "not given"."""
        try:
            return cls(**{key: value for key, value in options.items() if value is not None})
        except ValidationError as error:
            raise UserError("\n".join(map(_describe, error.errors()))) from None

    @property
    def positives(self) -> tuple[str, ...]:
        return _each(self.positive)

    @property
    def negatives(self) -> tuple[str, ...]:
        return _each(self.negative)

    @property
    def excludes(self) -> tuple[str, ...]:
        return _each(self.exclude)

    @property
    def named_classes(self) -> tuple[str, ...]:
        return self.positives + self.negatives

    def arguments(self, *, without: Collection[str] = (), private: bool = False) -> list[str]:
        """The options as on a command line. `private` hides those that tell of file names."""
        words = []
        given = self.model_dump(exclude_defaults=True)
        if given.get("protocol") == "paper":  # Its default is another.
            given["test_fraction"] = self.test_fraction
        for name, value in given.items():
            if name in without:
                continue
            option = "--" + name.replace("_", "-")
            if private and name in ("labels", "group_pattern", "exclude"):
                value = name.upper()
            if private and name == "pretrained" and Path(value).exists():
                value = "WEIGHTS"
            for item in value if isinstance(value, tuple) else [value]:
                text = f"{item:g}{_UNITS[name]}" if name in _UNITS else str(item)
                words += [option] if item is True else [option, text]
        return words

    @field_validator("group_pattern")
    @classmethod
    def _is_regular_expression(cls, pattern: str | None) -> str | None:
        try:
            re.compile(pattern or "")
        except re.error as error:
            raise ValueError(f"not a regular expression ({error})") from None
        return pattern


class SearchSettings(DataSettings):
    """What to search for, for how long, and where."""

    name: str | None = None
    time: Duration | None = None
    trials: int | None = Field(default=None, ge=1)
    seed: int = Field(default=0, ge=0, lt=2**32)
    sampler: SamplerName = "bumda"
    protocol: Literal["default", "paper"] = "default"
    epochs: int | None = Field(default=None, ge=1)
    max_params: int | None = Field(default=None, ge=200)
    max_latency: Latency | None = None  # milliseconds
    pretrained: str = Field(default="auto", min_length=1)
    min_recall: float | None = Field(default=None, gt=0, le=1)
    share_images: bool = False
    workers: int | None = Field(default=None, ge=1)
    device: str = Field(default="auto", pattern=r"^(auto|cpu|mps|cuda(:\d+)?)$")
    scheduler: str | None = None

    @property
    def wants_pretrained(self) -> bool:
        return self.protocol != "paper" and self.pretrained != "none"

    @field_validator("pretrained", mode="before")
    @classmethod
    def _is_word_or_path(cls, given: object) -> object:
        text = os.fspath(given) if isinstance(given, os.PathLike) else given
        return text.lower() if isinstance(text, str) and text.lower() in ("auto", "none") else text

    @field_validator("name")
    @classmethod
    def _is_plain_name(cls, name: str | None) -> str | None:
        if name is not None and not _NAME.fullmatch(name):
            raise ValueError("use up to 100 letters, digits, '_', '-' and '.'")
        if name and len(name.encode()) > NAME_BYTES:
            raise ValueError(f"too long to name a folder: use up to {NAME_BYTES} bytes of UTF-8")
        if name and name.lower().endswith(".onnx"):
            raise ValueError("a name that ends in .onnx would be taken for an exported file")
        return name


def _each(given: str | tuple[str, ...] | None) -> tuple[str, ...]:
    return (given,) if isinstance(given, str) else given or ()


def _describe(problem: Any) -> str:
    option = "--" + str(problem["loc"][0]).replace("_", "-")
    if problem["type"] == "extra_forbidden":
        return f"There is no option {option}."
    return f"{option} {problem['input']!r}: {problem['msg'].removeprefix('Value error, ')}."
