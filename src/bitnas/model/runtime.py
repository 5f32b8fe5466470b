"""ONNX Runtime, on one thread, and how quick it is on this machine."""

import os
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bitnas.errors import UserError

# Designs' latencies are estimated for a core that does the product below in this time.
_REFERENCE_MILLISECONDS = 1.4
_PRODUCT = """<ir_version: 8, opset_import: ["": 17]>
product (float[400, 400] image) => (float[400, 400] square) { square = MatMul(image, image) }"""
_TIMING_SECONDS, _LEAST_RUNS, _MOST_RUNS = 0.15, 4, 20
# Processor time leaves other programs out, but on Windows it ticks only every 16 ms.
_clock = time.perf_counter if sys.platform == "win32" else time.thread_time


def open_session(graph: bytes | Path) -> Any:
    # ONNX Runtime reports usage to Microsoft unless this is set before it loads.
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    onnxruntime.disable_telemetry_events()  # in case the caller had loaded it already
    if isinstance(graph, Path) and not str(graph).isprintable():  # It takes only UTF-8 names.
        graph = graph.read_bytes()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    try:
        return onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
    except Exception as error:  # ONNX Runtime's errors share no narrower base class.
        cause = str(error).rpartition(" : ")[2]  # without the error codes
        raise UserError(f"The model is damaged, or is not an ONNX file. {cause}") from None


def measure_latency(session: Any, batch: NDArray[Any]) -> float:
    """Milliseconds for one run. The quickest quarter of the runs has warm caches."""
    times: list[float] = []
    while len(times) < (_MOST_RUNS if sum(times) < _TIMING_SECONDS else _LEAST_RUNS):
        started = _clock()
        session.run(None, {"image": batch})
        times.append(_clock() - started)
    return 1000 * float(np.quantile(times, 0.25))


def core_pace() -> float:
    """Real milliseconds on this machine, for each millisecond of a design's estimated latency."""
    from onnx.parser import parse_model

    session = open_session(parse_model(_PRODUCT).SerializeToString())
    return measure_latency(session, np.ones((400, 400), np.float32)) / _REFERENCE_MILLISECONDS
