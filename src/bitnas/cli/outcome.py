"""The last lines of a search: what was found, and what to type next."""

import json
import os
import shlex
from dataclasses import asdict

from bitnas.engine.result import SearchResult


def print_result(result: SearchResult, *, as_json: bool, example: str = "IMAGES") -> None:
    if as_json:
        record = asdict(result) | {"model": result.model, "test": result.test}
        del record["evaluation"]
        tested = result.evaluation
        record |= tested.details(result.classes) if tested else {"beats_guessing": None}
        print(json.dumps(record | {"warnings": result.warnings()}, default=str))
        return

    print("", *result.verdict(), sep="\n")
    print(f"\nReport: {os.path.relpath(str(result.report))}")

    model = result.name if result.champion else result.model
    steps = {
        f"bitnas predict {model} {example}": "classify images",
        f"bitnas review {model}": "find wrong labels",
        "bitnas ui": "browse the runs",
    }
    if result.shows_skill and not result.champion:
        promote = shlex.join(["bitnas", "promote", result.name, "--version", str(result.version)])
        steps[promote] = "make it the champion, if it is as good"
    print("\nNext:")
    for command, purpose in steps.items():
        print(f"  {command:<{max(map(len, steps))}}  # {purpose}")
