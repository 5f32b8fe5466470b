"""The program of a local worker: calls arrive on stdin, and answers leave on stdout.

It is a program of its own because multiprocessing would run the user's script again in it.
"""

import gc
import os
import pickle
import sys
import threading
from queue import SimpleQueue
from typing import Any

from bitnas.errors import BitnasError
from bitnas.training.jobs import TrainingFailed


def _listen(calls: SimpleQueue[Any]) -> None:
    try:
        while True:
            calls.put(pickle.load(sys.stdin.buffer))
    finally:
        # The pipe closes when the coordinator ends, however it ends.
        os._exit(0)


def main() -> None:
    answers = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    calls: SimpleQueue[Any] = SimpleQueue()
    threading.Thread(target=_listen, args=[calls], daemon=True).start()
    # The first call imports torch: millions of objects that will never be garbage.
    gc.disable()
    while True:
        call = calls.get()
        try:
            answer = call()
        except (BitnasError, TrainingFailed) as error:
            answer = error
        except Exception as error:
            # As text, so that the coordinator need not import torch to read it.
            answer = TrainingFailed(f"{type(error).__name__}: {error}")
        if not gc.isenabled():
            gc.freeze()
            gc.enable()
        pickle.dump(answer, answers)
        answers.flush()


if __name__ == "__main__":
    main()
