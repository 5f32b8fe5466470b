"""Draws where in an image a version's network found the evidence for its answer."""

import json
import math
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from io import BytesIO
from itertools import count
from pathlib import Path, PurePosixPath

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from bitnas.coordinator.evaluation import out_of_fold_of
from bitnas.engine.ensemble import stored_members
from bitnas.engine.weights import weights_of
from bitnas.errors import UserError
from bitnas.images.decoding import decode
from bitnas.images.preprocessing import ImageError, Preprocessing, preprocess, stretch
from bitnas.model.card import WEIGHTS_FILE
from bitnas.model.classifier import Classifier, Prediction
from bitnas.model.inputs import NamedInput, named_inputs
from bitnas.report.thumbnails import under_heat
from bitnas.space import Signature
from bitnas.tracking.loading import load_to_run, title_of, version_file
from bitnas.tracking.store import state_folder

_SIDES = 256, 768  # the least and the most for a picture's longer side
_NAME_BYTES = 200

Attention = Callable[[NDArray[np.uint8], NDArray[np.int64]], NDArray[np.float32]]


@dataclass(frozen=True)
class Explained:
    prediction: Prediction
    file: Path | None  # None where the prediction has an error


def explain(
    model: str,
    inputs: Sequence[Path],
    folder: Path | None,
    pretrained: Path | None,
    say: Callable[[str], None],
) -> Iterator[Explained]:
    """Write each image beside its heat map. `pretrained` is the user's own file of weights."""
    title = title_of(model)
    classifier = load_to_run(title)
    name, version = classifier.name, classifier.version
    if (weights := version_file(title, WEIGHTS_FILE)) is None:
        registered = f"{name}/{version}" if name else "NAME/3"
        raise UserError(
            f"{model} holds only the graph that predicts, and heat maps need {WEIGHTS_FILE}. "
            f"Give the registered version, {registered}, in the project that made it."
        )
    member = stored_members(weights, title)[0]
    if source := member.design.source:
        base = weights_of(source, pretrained or _searched_weights(title), say)
        member = replace(member, base=str(base))
    folder = folder or state_folder() / "heat_maps" / (f"{name}-{version}" if name else "model")
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UserError(f"--out {folder} cannot be made a folder: {error.strerror}.") from None

    from bitnas.training.attention import attention_of  # torch takes seconds to import.

    rule = classifier.card.preprocessing
    shape = 1, rule.height, rule.width, rule.channels
    attention = attention_of(member, Signature.of(shape, classifier.card.task.outputs))
    return (_explain(each, classifier, attention, folder) for each in named_inputs(inputs))


def _searched_weights(title: str) -> Path | None:
    """The file that the search was given, if it is still there."""
    options = json.loads(out_of_fold_of(title).reading or "{}").get("options", {})
    given = Path(options.get("pretrained", "auto"))
    return given if given.exists() else None


def _explain(source: NamedInput, model: Classifier, attention: Attention, into: Path) -> Explained:
    try:
        content = source.read()
        prediction = model.classify(content, source.name)
    except (ImageError, UserError) as error:
        problem = f"{source.name} {error}." if isinstance(error, ImageError) else str(error)
        return Explained(Prediction(source.name, None, None, problem), None)
    rule, called = model.card.preprocessing, model.card.classes.index(prediction.label)
    (heat,) = attention(preprocess(content, rule)[None], np.array([called]))
    shown = _in_own_shape(content, rule)
    is_wide = shown.width > 2 * shown.height
    halves = [np.asarray(each) for each in (shown, under_heat(shown, heat))]
    both = np.concatenate(halves, axis=0 if is_wide else 1)
    picture = BytesIO()
    Image.fromarray(both).save(picture, "png", compress_level=3)
    return Explained(prediction, _write_new(into, source.name, picture.getvalue()))


def _in_own_shape(content: bytes, rule: Preprocessing) -> Image.Image:
    picture = decode(content, rule.decoding)
    scale = float(np.clip(max(picture.size), *_SIDES)) / max(picture.size)
    width, height = (math.ceil(side * scale) for side in picture.size)
    return stretch(picture, replace(rule, width=width, height=height)).convert("RGB")


def _write_new(folder: Path, image: str, content: bytes) -> Path:
    """No file is replaced: a name that is taken by another picture gets a number."""
    stem = re.sub(r"[^\w.-]+", "_", PurePosixPath(image).stem).lstrip(".-") or "image"
    stem = stem.encode()[:_NAME_BYTES].decode(errors="ignore")
    for number in count(1):
        path = folder / f"{stem}-heat{f'-{number}' * (number > 1)}.png"
        try:
            with path.open("xb") as file:
                file.write(content)
        except FileExistsError:
            if not (path.is_file() and path.read_bytes() == content):
                continue
        break
    return path
