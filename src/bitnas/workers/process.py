"""The program of a local worker: calls arrive on stdin, and answers leave on stdout.

It is a program of its own because multiprocessing would run the user's script again in it.
"""

import ctypes
import gc
import os
import pickle
import signal
import socket
import sys
import threading
from contextlib import suppress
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


def fork_workers() -> None:
    """Import torch, then fork for each pair of pipes that arrives. Only the forks return."""
    with suppress(Exception):  # A worker will meet the same error, and can report it.
        import bitnas.training.loop  # noqa: F401
    gc.freeze()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # leaves no zombies
    with socket.socket(fileno=os.dup(sys.stdin.fileno())) as requests:
        while pipes := socket.recv_fds(requests, 1, 2)[1]:
            is_worker = os.fork() == 0
            for pipe, stream in zip(pipes, (sys.stdin, sys.stdout), strict=True):
                if is_worker:
                    os.dup2(pipe, stream.fileno())
                os.close(pipe)
            if is_worker:
                signal.signal(signal.SIGCHLD, signal.SIG_DFL)
                return
    os._exit(0)


def work() -> None:
    answers = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    calls: SimpleQueue[Any] = SimpleQueue()
    threading.Thread(target=_listen, args=[calls], daemon=True).start()
    while True:
        call = calls.get()
        try:
            answer = call()
        except (BitnasError, TrainingFailed) as error:
            answer = error
        except Exception as error:
            # As text, so that the coordinator need not import torch to read it.
            answer = TrainingFailed(f"{type(error).__name__}: {error}")
        if not gc.isenabled() and "torch" in sys.modules:
            gc.freeze()
            gc.enable()
        pickle.dump(answer, answers)
        answers.flush()
        if sys.platform == "linux":
            # glibc would keep all that the largest design so far has needed.
            ctypes.CDLL(None).malloc_trim(0)


if __name__ == "__main__":
    gc.disable()  # Importing torch makes millions of objects that will never be garbage.
    if sys.argv[1] == "fork":
        fork_workers()
    work()
