"""Starts worker processes. On Linux they are forks of one process that has imported torch.

No pool library does this job. multiprocessing's spawn and forkserver, and so pebble, run the
user's script again in each worker. loky does not fork: its two workers took twice the processor
time to start (15 s against 7) and 1.2 GB against 0.7.
"""

import os
import socket
import subprocess
import sys
import threading
from contextlib import suppress
from typing import Any

from bitnas.workers import process

# Elsewhere fork is missing, or unsafe with the system's libraries. The variable lets Linux test
# what the others run.
START_METHOD = os.environ.get("BITNAS_START_METHOD", "fork" if sys.platform == "linux" else "spawn")
# By default glibc hands each large tensor back to the kernel, and pays page faults for the next.
_KEEP_MEMORY = {"MALLOC_MMAP_THRESHOLD_": str(2**25), "MALLOC_TRIM_THRESHOLD_": str(2**28)}
_ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}


class Launcher:
    def __init__(self) -> None:
        self._children: list[subprocess.Popen[bytes]] = []
        self._requests: socket.socket | None = None  # to the process that forks, once there is one
        self._lock = threading.Lock()
        self._closed = False

    def start_worker(self, stdin: int, stdout: int, stderr: int) -> None:
        """Returns at once. If the worker never starts, nothing holds its streams open."""
        with self._lock:
            if self._closed:
                return
            if START_METHOD == "spawn":
                return self._run(stdin=stdin, stdout=stdout, stderr=stderr)
            if self._requests:
                with suppress(ConnectionError):
                    socket.send_fds(self._requests, [b"+"], [stdin, stdout, stderr])
                    return
                self._requests.close()
            self._requests, theirs = socket.socketpair()
            with theirs:
                socket.send_fds(self._requests, [b"+"], [stdin, stdout, stderr])
                self._run(stdin=theirs, stdout=stderr, stderr=stderr)

    def close(self) -> None:
        with self._lock:
            self._closed = True
            for child in self._children:
                child.kill()
                child.wait()
            if self._requests:
                self._requests.close()

    def _run(self, **streams: Any) -> None:
        path = os.pathsep.join(map(os.path.abspath, filter(None, sys.path)))
        child = subprocess.Popen(
            [sys.executable, "-P", "-m", process.__name__, START_METHOD],
            env={**_KEEP_MEMORY, **os.environ, **_ONE_THREAD, "PYTHONPATH": path},
            # Out of reach of Ctrl-C, which is for the coordinator to act on.
            process_group=0 if os.name == "posix" else None,
            creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
            **streams,
        )
        self._children = [each for each in self._children if each.poll() is None] + [child]
