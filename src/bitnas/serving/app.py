"""The routes of `bitnas serve`."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import version
from typing import Any

from fastapi import FastAPI, HTTPException, Request
from fastapi.responses import RedirectResponse
from fastapi_offline import FastAPIOffline
from pydantic import BaseModel, Field
from starlette.datastructures import UploadFile
from starlette.middleware.body_limit import RequestBodyLimitMiddleware
from starlette.requests import ClientDisconnect

from bitnas.images.picture import MAX_PIXELS, ImageError, TooManyPixelsError
from bitnas.model.classifier import Classifier
from bitnas.threads import THREADS

MAX_UPLOAD_BYTES = 64 * 2**20

_PIXEL_LIMIT = f"{MAX_PIXELS:,} pixels"
_FILE = {"type": "string", "format": "binary"}
_UPLOAD = {
    "required": True,
    "content": {
        "multipart/form-data": {
            "schema": {"type": "object", "properties": {"file": _FILE}, "required": ["file"]}
        },
        "application/octet-stream": {"schema": _FILE},
    },
}
_REFUSALS: dict[int | str, dict[str, Any]] = {
    400: {"description": "The request does not hold exactly one readable image."},
    413: {"description": f"The upload is over {MAX_UPLOAD_BYTES >> 20} MiB or {_PIXEL_LIMIT}."},
}


class Answer(BaseModel):
    label: str
    probability: float = Field(description="Of the positive class, whichever the label is.")


class Health(BaseModel):
    status: str = "ok"
    classes: tuple[str, str] = Field(description="The negative class, then the positive.")
    threshold: float


def create_app(classifier: Classifier) -> FastAPI:
    # FastAPI's own docs page loads its scripts from a CDN; this one serves them itself.
    app = FastAPIOffline(title="bitnas", version=version("bitnas"), redoc_url=None)
    app.add_middleware(RequestBodyLimitMiddleware, max_body_size=MAX_UPLOAD_BYTES)
    # Off the event loop, so that a large image delays no other route. One thread a core also
    # bounds how many decoded images are in memory.
    pool = ThreadPoolExecutor(THREADS)

    @app.post("/predict", responses=_REFUSALS, openapi_extra={"requestBody": _UPLOAD})
    async def predict(request: Request) -> Answer:
        """Classify one image, sent as the request's body or as a file in a multipart form."""
        try:
            content = await _uploaded_file(request)
            loop = asyncio.get_running_loop()
            answer = await loop.run_in_executor(pool, classifier.classify, content)
            label, probability = answer.label, answer.probability
        except ImageError as error:
            status = 413 if isinstance(error, TooManyPixelsError) else 400
            raise HTTPException(status, f"The upload {error}.") from None
        except ClientDisconnect:
            raise HTTPException(400, "The upload was cut short.") from None
        return Answer(label=label, probability=probability)

    @app.get("/health")
    async def health() -> Health:
        """Answers once the model is loaded."""
        return Health(classes=classifier.card.classes, threshold=classifier.card.threshold)

    @app.get("/", include_in_schema=False)
    async def home() -> RedirectResponse:
        return RedirectResponse("docs")

    return app


async def _uploaded_file(request: Request) -> bytes:
    # Any other content type is the image itself: `curl --data-binary` calls it a URL-encoded form.
    if not request.headers.get("content-type", "").lower().startswith("multipart/form-data"):
        return await request.body()
    async with request.form() as form:
        files = [value for _, value in form.multi_items() if isinstance(value, UploadFile)]
        if len(files) != 1:
            raise HTTPException(
                400, f"The form holds {len(files)} files. Send one, as `curl -F file=@x.png` does."
            )
        return await files[0].read()
