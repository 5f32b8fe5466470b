"""Keeps each measurement, so that a stopped benchmark goes on where it was."""

import hashlib
import json
import platform
import re
from contextlib import suppress
from functools import cache
from importlib.metadata import version
from pathlib import Path

import joblib

RESULTS = Path(__file__).parent / "results"
SOURCE = Path(__file__).parent.parent / "src" / "bitnas"
# The code that decides what a search finds.
DECIDING = ("space", "samplers", "training", "engine")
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


@cache
def source_digest():
    files = sorted(file for name in DECIDING for file in (SOURCE / name).rglob("*.py"))
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()[:16]


def remembered(name, measure, *, of_bitnas=True):
    """The result of `measure()`, from results/NAME.json unless what it measured has changed."""
    path = RESULTS / f"{name}.json"
    setting = {"machine": machine()} | ({"source": source_digest()} if of_bitnas else {})
    if not (path.exists() and setting.items() <= json.loads(path.read_text()).items()):
        result = setting | measure()
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(result) + "\n")
    return json.loads(path.read_text())
