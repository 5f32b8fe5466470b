"""MLflow's UI on the local store, served from this one process."""

import json
import logging
import os
import socket
import sys
import warnings
import webbrowser
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import quote, urlencode

import uvicorn
from mlflow.entities import RunInfo
from mlflow.exceptions import MlflowException
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import HTMLResponse, PlainTextResponse, Response
from starlette.routing import Mount, Route

from bitnas.errors import BitnasError
from bitnas.tracking import internals
from bitnas.tracking.liveness import end_killed_searches
from bitnas.tracking.loading import INTERACTIVE_PATIENCE_SECONDS
from bitnas.tracking.runs import KEY_TAG, REPORT_FILE
from bitnas.tracking.store import Store, state_folder

_STYLE = "<style>[data-assistant-ui] { display: none !important }</style>"
_SERVER_SETTINGS = {
    "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "MLFLOW_ENABLE_AI_GATEWAY": "false",
    "MLFLOW_MODEL_CATALOG_URI": "",  # or it is fetched from GitHub
}


def run_ui(listen: Callable[[], socket.socket]) -> None:
    """Serve until interrupted. A tracking server has its own UI, which is opened."""
    store = Store.open(INTERACTIVE_PATIENCE_SECONDS)
    if store.address.startswith(("http://", "https://")):
        _show(f"{store.address.rstrip('/')}/{_route(_latest_search(store))}")
        return
    with listen() as listener:
        # Without the lifespan, MLflow starts no job runners and tidies up after no other server.
        config = uvicorn.Config(
            _application(store), lifespan="off", log_level="error", timeout_graceful_shutdown=1
        )
        _show("http://{}:{}/".format(*listener.getsockname()))
        print("Ctrl-C stops the UI.", file=sys.stderr)
        uvicorn.Server(config).run([listener])


def _application(store: Store) -> Starlette:
    with warnings.catch_warnings(action="ignore"):  # MLflow's own use of deprecated libraries
        os.environ.update(_SERVER_SETTINGS, MLFLOW_TRACKING_URI=store.uri)
        application, page = internals.server_application(store.uri, state_folder().as_uri())

    # The page tries out optional features, and each refusal would be logged here as an error.
    logging.getLogger("mlflow.server.handlers").setLevel(logging.CRITICAL)
    script = Path(__file__).with_name("first_view.js").read_text(encoding="utf-8")

    def index(request: Request) -> HTMLResponse:
        run = _latest_search(store)
        view = {"route": _route(run)}
        if run:
            view |= {"experiment": run.experiment_id, "search": run.run_id}
        opening = (
            f"{_STYLE}<script>{script}putTheBestFirst();firstView({json.dumps(view)})</script>"
        )
        return HTMLResponse(page.replace("<head>", f"<head>{opening}", 1))

    def report(request: Request) -> Response:
        with suppress(BitnasError), TemporaryDirectory() as scratch:
            run = store.call(lambda: store.client.get_run(request.path_params["run"]))
            files = store.artifacts(run.info.artifact_uri)
            file = Path(store.call(lambda: files.download_artifacts(REPORT_FILE, scratch)))
            return HTMLResponse(file.read_bytes(), headers={"Content-Security-Policy": "sandbox"})
        return PlainTextResponse("This run has no report.", status_code=404)

    application.router.routes[:0] = [
        Route("/", index),
        Route("/reports/{run}", report),
        # The assistant looks for language models to send the runs to.
        Mount("/ajax-api/3.0/mlflow/assistant", Response(status_code=404)),
    ]
    return application


def _latest_search(store: Store) -> RunInfo | None:
    def find() -> RunInfo | None:
        experiments = [each.experiment_id for each in store.client.search_experiments()]
        with suppress(OSError, MlflowException):  # A read-only store can still be browsed.
            end_killed_searches(store, experiments)
        runs = store.client.search_runs(experiments, f"tags.`{KEY_TAG}` != ''", max_results=1)
        return runs[0].info if runs else None

    return store.call(find)


def _route(search: RunInfo | None) -> str:
    """The UI's page of that search's trials, with the best first."""
    if search is None:
        return "#/experiments"
    view = {"workflowType": "machine_learning", "orderByKey": "metrics.`f1`", "orderByAsc": "false"}
    view["searchFilter"] = f"tags.`mlflow.parentRunId` = '{search.run_id}'"
    return f"#/experiments/{search.experiment_id}/runs?{urlencode(view, quote_via=quote)}"


def _show(url: str) -> None:
    print(url, flush=True)
    # Without a desktop, Python would start a text browser in this terminal.
    desktop = sys.platform != "linux" or {"DISPLAY", "WAYLAND_DISPLAY"} & os.environ.keys()
    if desktop and sys.stdout.isatty():
        webbrowser.open(url)
