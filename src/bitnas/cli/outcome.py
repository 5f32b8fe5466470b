"""The last lines of a search: what was found, and what to type next."""

import json
import os
import shlex
from dataclasses import asdict

from bitnas.engine.result import SearchResult


def print_result(result: SearchResult, *, as_json: bool, example: str = "IMAGES") -> None:
    if as_json:
        record = asdict(result) | {"test": result.test}
        del record["evaluation"]
        record["beats_guessing"] = result.evaluation and result.evaluation.beats_guessing
        print(json.dumps(record, default=str))
        return

    networks = f"{result.members} networks" if result.members > 1 else "one network"
    print(f"\nThe best of {result.trials} trials is {result.name} version {result.version}:")
    print(
        f"{networks}, {result.parameters:,} parameters, {result.flops / 1e6:.1f} MFLOPs an image."
    )
    if result.evaluation:
        print(f"\nOn the test images, with {result.classes[1]} as the positive class:")
        print(*(f"  {line}" for line in result.evaluation.lines()), sep="\n")
    else:
        print("\nThere is no test split, so there is no test score.")
    print(f"\nReport: {os.path.relpath(str(result.report))}")

    model = result.name if result.champion else f"{result.name}/{result.version}"
    steps = {f"bitnas predict {model} {example}": "classify images", "bitnas ui": "browse the runs"}
    if not result.champion:
        promote = shlex.join(["bitnas", "promote", result.name, "--version", str(result.version)])
        steps[promote] = "make it the champion, if it is as good"
    print("\nNext:")
    for command, purpose in steps.items():
        print(f"  {command:<{max(map(len, steps))}}  # {purpose}")
