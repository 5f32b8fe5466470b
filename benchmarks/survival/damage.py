"""Damages each stored file in turn, in every way, and runs the commands that read it.

    python -m benchmarks.survival.damage [PATTERN ...] [--pretrained NAME]

A command must give the result of an undamaged project, or stop with the file's name.
"""

import argparse
import sys
import tempfile
from collections import Counter
from contextlib import nullcontext
from itertools import product
from pathlib import Path
from unittest.mock import patch

from bitnas.engine import resources
from bitnas.space.pretrained import BACKBONES
from bitnas.workers.local import LocalWorkers
from tests.damage import DAMAGES, EXAMINING, READING, RESUMING, Project
from tests.support import write_class_folders


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("patterns", nargs="*", default=["*"])
    parser.add_argument("--pretrained", default=BACKBONES[0].model)
    options, outcomes = parser.parse_args(), Counter()
    with (
        tempfile.TemporaryDirectory() as scratch,
        LocalWorkers(1, "cpu") as workers,
        patch.object(resources, "start_workers", lambda _: nullcontext(workers)),
    ):
        data = write_class_folders(Path(scratch, "data"), per_class=40, size=12)
        project = Project(Path(scratch), data, pretrained=options.pretrained)
        files = [file for file in project.files if any(map(file.match, options.patterns))]
        for (name, damage), file in product(DAMAGES.items(), files):
            try:
                refusals = project.survives([file], damage, READING | EXAMINING | RESUMING)
            except Exception as error:
                outcome, detail = "WRONG", repr(error)[:400]
            else:
                outcome, detail = "named" if refusals else "unharmed", ", ".join(refusals)
            outcomes[outcome] += 1
            print(f"{file}, {name}: {outcome} {detail}", flush=True)
    print(dict(outcomes))
    sys.exit(outcomes["WRONG"] > 0)


if __name__ == "__main__":
    main()
