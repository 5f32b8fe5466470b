"""Keeps each measurement, so that a stopped benchmark goes on where it was."""

import hashlib
import json
import platform
import re
import subprocess
import sys
from contextlib import suppress
from functools import cache
from importlib.metadata import version
from pathlib import Path

import joblib

from bitnas.storage import write_whole

RESULTS = Path(__file__).parent / "results"
CHECKOUT = Path(__file__).resolve().parent.parent
# The code that decides what a search finds.
DECIDING = ("data", "images", "space", "samplers", "training", "engine", "model")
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


def source_digest(checkout=CHECKOUT):
    package = checkout / "src" / "bitnas"
    files = sorted(file for name in DECIDING for file in (package / name).rglob("*.py"))
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()[:16]


def commit(checkout=CHECKOUT):
    command = ["git", "-C", checkout, "describe", "--always", "--dirty"]
    return subprocess.run(command, capture_output=True, text=True).stdout.strip() or "unknown"


def stored(name, folder=RESULTS):
    path = folder / f"{name}.json"
    return json.loads(path.read_text()) if path.exists() else None


def remembered(name, measure, *, of_bitnas=True, checkout=CHECKOUT, folder=RESULTS, refresh=False):
    """The result of `measure()`, which is kept as NAME.json with its machine and its code.

    A kept result stands whatever has changed, unless `refresh` is set and bitnas has.
    """
    setting = {"machine": machine()} | ({"source": source_digest(checkout)} if of_bitnas else {})
    kept = stored(name, folder)
    if kept is None or (refresh and kept.get("source") != setting.get("source")):
        result = setting | {"commit": commit(checkout)} | measure()
        write_whole(folder / f"{name}.json", f"{json.dumps(result)}\n".encode())
        return stored(name, folder)
    if not setting.items() <= kept.items():
        print(f"Keeping {name}, from {origin(kept)}", file=sys.stderr)
    return kept


def origin(result):
    code = [f"{key} {result[key]}" for key in ("commit", "source") if key in result]
    return ", ".join([*code, f"on {result['machine']}"])


def print_table(headings, rows):
    print(f"\n| {' | '.join(headings)} |\n|{'---|' * len(headings)}")
    for row in rows:
        print(f"| {' | '.join(row)} |")
