"""The program of a worker: calls arrive on stdin, and answers leave on stdout."""

import ctypes
import faulthandler
import gc
import os
import pickle
import signal
import socket
import sys
import threading
import traceback
from collections.abc import Callable
from contextlib import suppress
from queue import SimpleQueue

from bitnas.errors import BitnasError
from bitnas.training import tasks
from bitnas.training.jobs import TrainingFailed


def set_up(device: str, index: int, cores: int) -> int | None:
    if device == "cpu":
        # Else Lightning starts CUDA on every card, to save its random state, and fails if it can't.
        os.environ["CUDA_VISIBLE_DEVICES"] = "-1"
    return tasks.set_up(device, index, cores)


def _fork_workers() -> None:
    """Import torch, then fork for each set of streams that arrives. Only the forks return."""
    with suppress(Exception):  # A worker will meet the same error, and can report it.
        import bitnas.training.loop  # noqa: F401
    gc.freeze()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # leaves no zombies
    with socket.socket(fileno=os.dup(0)) as requests:
        while streams := socket.recv_fds(requests, 1, 3)[1]:
            if os.fork() == 0:
                signal.signal(signal.SIGCHLD, signal.SIG_DFL)
                for standard, stream in enumerate(streams):
                    os.dup2(stream, standard)
                return
            for stream in streams:
                os.close(stream)
    os._exit(0)


def _answer(call: Callable[[], object]) -> object:
    try:
        return call()
    except Exception as error:
        failure = error
        if not isinstance(error, BitnasError | TrainingFailed):
            # As text, so that the coordinator need not import torch to read it.
            failure = TrainingFailed(f"{type(error).__name__}: {error}")
        failure.add_note(traceback.format_exc().rstrip())
        return failure


def _work() -> None:
    # The pipes leave the standard streams. Libraries print to stdout, and on Windows some, such
    # as SciPy, hang as they load if another thread is reading stdin.
    requests, answers = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    calls: SimpleQueue[Callable[[], object]] = SimpleQueue()

    def listen() -> None:
        try:
            while True:
                calls.put(pickle.load(requests))
        except Exception:
            traceback.print_exc()
        finally:
            os._exit(0)  # The pipe closes when the coordinator ends, however it ends.

    threading.Thread(target=listen, daemon=True).start()
    # glibc, and only glibc, would keep all the memory that the largest job so far has needed.
    trim = getattr(ctypes.CDLL(None), "malloc_trim", None) if sys.platform == "linux" else None
    while True:
        answer = _answer(calls.get())
        if not gc.isenabled():
            gc.freeze()
            gc.enable()
        sys.stdout.flush()
        pickle.dump(answer, answers)
        answers.flush()
        if trim:
            trim(0)


if __name__ == "__main__":
    faulthandler.enable()
    gc.disable()  # Importing torch makes millions of objects that will never be garbage.
    if sys.argv[1] == "fork":
        _fork_workers()
    _work()
