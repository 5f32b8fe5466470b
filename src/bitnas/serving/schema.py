"""The requests and answers, as /docs describes them."""

from typing import Any

from pydantic import BaseModel, Field

from bitnas.images.picture import MAX_PIXELS
from bitnas.serving.uploads import MAX_UPLOAD_BYTES

_FILE = {"type": "string", "format": "binary"}
_FORM = {"type": "object", "properties": {"file": {"type": "array", "items": _FILE}}}
_PROBABILITIES = {
    "name": "probabilities",
    "in": "query",
    "description": "Add each class's probability.",
    "schema": {"type": "boolean", "default": False},
}
REQUEST = {
    "parameters": [_PROBABILITIES],
    "requestBody": {
        "required": True,
        "content": {
            "multipart/form-data": {"schema": {**_FORM, "required": ["file"]}},
            "application/octet-stream": {"schema": _FILE},
        },
    },
}
REFUSALS: dict[int | str, dict[str, Any]] = {
    400: {"description": "The request holds no image, or its only image cannot be read."},
    408: {"description": "The upload stalled."},
    413: {"description": f"Over {MAX_UPLOAD_BYTES >> 20} MiB, or {MAX_PIXELS:,} pixels."},
    503: {"description": "Too many requests are waiting, or the server is stopping."},
}


class _Named(BaseModel):
    model: str
    version: int | None = Field(description="Null for a file that does not name its version.")


class Answer(_Named):
    label: str
    probability: float = Field(description="Of the positive class; with more classes, the label's.")
    unfamiliar: bool | None = Field(description="Unlike the training images. Null if not known.")
    probabilities: dict[str, float] | None = Field(None, description="By class, if asked for.")


class Listed(Answer):
    image: str = Field(description="The file's name in the form.")


class Unreadable(_Named):
    image: str
    error: str


class Health(_Named):
    status: str = "ok"
    classes: list[str] = Field(description="Of two, the negative class is first.")
    threshold: float | None = Field(description="Null with more than two classes.")
