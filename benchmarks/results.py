"""Keeps each measurement, so that a stopped benchmark goes on where it was."""

import json
import platform
import re
from contextlib import suppress
from functools import cache
from importlib.metadata import version
from pathlib import Path

import joblib

RESULTS = Path(__file__).parent / "results"
LIBRARIES = ("torch", "lightning", "optuna", "mlflow", "onnxruntime")


@cache
def machine():
    processor = platform.processor() or platform.machine()
    with suppress(OSError, TypeError):
        text = Path("/proc/cpuinfo").read_text()
        name, family = (
            re.search(rf"{key}\s*: (.*)", text)[1] for key in ("model name", "cpu family")
        )
        processor = f"{name}, family {family}, {'with' if 'avx512_bf16' in text else 'no'} bfloat16"
    versions = ", ".join(f"{name} {version(name)}" for name in LIBRARIES)
    return f"{joblib.cpu_count()} cores of {processor}; {versions}"


def remembered(name, measure):
    """The result of `measure()` on this machine with these libraries, from results/NAME.json."""
    path = RESULTS / f"{name}.json"
    if not path.exists() or json.loads(path.read_text())["machine"] != machine():
        result = {"machine": machine()} | measure()
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(result) + "\n")
    return json.loads(path.read_text())
