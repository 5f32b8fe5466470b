"""The routes of `bitnas serve`."""

import asyncio
import os
import time
from concurrent.futures import ThreadPoolExecutor
from html import escape
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.responses import JSONResponse, RedirectResponse
from fastapi_offline import FastAPIOffline
from prometheus_client import CONTENT_TYPE_LATEST
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Receive, Scope, Send

from bitnas.images.picture import ImageError, TooManyPixelsError
from bitnas.serving.current import CurrentModel, Served
from bitnas.serving.monitoring import Monitor
from bitnas.serving.schema import REFUSALS, REQUEST, Answer, Health, Listed, Unreadable
from bitnas.serving.uploads import Receiver, Upload

_PREDICT, _BATCH = "/predict", "/predict/batch"
_Json = dict[str, Any]


class _Predictor:
    def __init__(self, current: CurrentModel, monitor: Monitor) -> None:
        self._current, self._monitor = current, monitor
        # Off the event loop, so that a large image delays no other route. One thread a core also
        # bounds how many decoded images are in memory.
        self._cores = os.cpu_count() or 1
        self._pool = ThreadPoolExecutor(self._cores)
        self._receiver = Receiver(self._cores)

    async def respond(self, request: Request) -> Response:
        start, answers = time.perf_counter(), []
        try:
            async with self._receiver.uploads(request) as uploads:
                listed = len(uploads) > 1 or request.scope["path"] == _BATCH
                answers = await self._answers(uploads, listed, _wants_probabilities(request))
            response = JSONResponse(answers if listed else answers[0])
        except ImageError as error:
            status = 413 if isinstance(error, TooManyPixelsError) else 400
            response = JSONResponse({"detail": f"The upload {error}."}, status)
        except HTTPException as error:
            response = JSONResponse({"detail": error.detail}, error.status_code, error.headers)
        except asyncio.CancelledError:  # Only a shutdown that has waited long enough cancels.
            response = JSONResponse({"detail": "The server is stopping."}, 503)
        except Exception:
            self._monitor.record(500, time.perf_counter() - start, [])
            raise
        self._monitor.record(response.status_code, time.perf_counter() - start, answers)
        return response

    async def _answers(self, uploads: list[Upload], listed: bool, by_class: bool) -> list[_Json]:
        served, run = self._current.served, asyncio.get_running_loop().run_in_executor
        if not listed:
            return [await run(self._pool, _answer, served, uploads[0], by_class)]
        turns = asyncio.Semaphore(self._cores)  # so that other requests get theirs in between

        async def one(upload: Upload) -> _Json:
            async with turns:
                try:
                    answer = await run(self._pool, _answer, served, upload, by_class)
                except ImageError as error:
                    answer = {"error": f"The upload {error}.", **_identity(served)}
            return {"image": upload.name, **answer}

        return await asyncio.gather(*map(one, uploads))


def create_app(current: CurrentModel, monitor: Monitor) -> ASGIApp:
    # FastAPI's own docs page loads its scripts from a CDN; this one serves them itself.
    app = FastAPIOffline(redoc_url=None)
    predictor = _Predictor(current, monitor)
    several = list[Listed | Unreadable]
    for path, answer, summary in (
        (_PREDICT, Answer | several, "Classify the body, or a form's files; several give a list"),
        (_BATCH, several, "The same, but always answer with a list"),
    ):
        app.post(
            path, response_model=answer, summary=summary, responses=REFUSALS, openapi_extra=REQUEST
        )(predictor.respond)

    @app.get("/health")
    async def health() -> Health:
        """Answers once the model is loaded."""
        served = current.served
        card = served.classifier.card
        threshold = card.threshold if card.task.binary else None
        return Health(**_identity(served), classes=list(card.classes), threshold=threshold)

    @app.get("/metrics", response_class=Response)
    async def metrics() -> Response:
        """Requests, latency, labels and unfamiliar images, for Prometheus."""
        return Response(monitor.metrics(current.served), media_type=CONTENT_TYPE_LATEST)

    @app.get("/", include_in_schema=False)
    async def home() -> RedirectResponse:
        return RedirectResponse("docs")

    async def route(scope: Scope, receive: Receive, send: Send) -> None:
        # FastAPI's routing and middleware take about as long as a small model does.
        if scope.get("method") == "POST" and scope["path"] in (_PREDICT, _BATCH):
            response = await predictor.respond(Request(scope, receive))
            return await response(scope, receive, send)
        _describe(app, current.served)
        await app(scope, receive, send)

    return route


def _describe(app: FastAPI, served: Served) -> None:
    version = str(served.version or "unversioned")
    title = escape(f"{served.name}/{version}" if served.version else served.name)
    if (app.title, app.version) != (title, version):
        app.title, app.version, app.openapi_schema = title, version, None


def _wants_probabilities(request: Request) -> bool:
    if not request.scope["query_string"]:
        return False
    return request.query_params.get("probabilities", "no").lower() in ("", "1", "true", "yes")


def _answer(served: Served, upload: Upload, by_class: bool) -> _Json:
    found = served.classifier.classify(upload.file.read())
    answer = {"label": found.label, "probability": found.probability}
    answer |= {"unfamiliar": found.unfamiliar, **_identity(served)}
    if not by_class:
        return answer
    classes = served.classifier.card.classes
    return {**answer, "probabilities": dict(zip(classes, found.probabilities, strict=True))}


def _identity(served: Served) -> _Json:
    return {"model": served.name, "version": served.version}
