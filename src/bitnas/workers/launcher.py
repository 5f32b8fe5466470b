"""Starts worker processes. On Linux they are forks of one process that has imported torch.

That import takes seconds and some hundred megabytes, which the workers then share.
"""

import os
import socket
import subprocess
import sys
import threading
from contextlib import suppress
from typing import Any

# Elsewhere fork is missing, or unsafe with the system's libraries.
FORKS = sys.platform == "linux"
# By default glibc hands each large tensor back to the kernel, and pays page faults for the next.
_KEEP_MEMORY = {"MALLOC_MMAP_THRESHOLD_": str(2**25), "MALLOC_TRIM_THRESHOLD_": str(2**28)}


class Launcher:
    def __init__(self) -> None:
        self._children: list[subprocess.Popen[bytes]] = []
        self._requests: socket.socket | None = None
        self._lock = threading.Lock()
        self._closed = False

    def start_worker(self, calls: int, answers: int) -> None:
        """Returns at once. If the worker never starts, these pipes are closed."""
        with self._lock:
            if self._closed:
                return
            if not FORKS:
                self._launch("work", stdin=calls, stdout=answers)
                return
            if self._requests is not None:
                with suppress(ConnectionError):
                    socket.send_fds(self._requests, [b"+"], [calls, answers])
                    return
                self._requests.close()
            self._requests, theirs = socket.socketpair()
            with theirs:
                socket.send_fds(self._requests, [b"+"], [calls, answers])
                self._launch("fork", stdin=theirs, stdout=subprocess.DEVNULL)

    def close(self) -> None:
        with self._lock:
            self._closed = True
            for child in self._children:
                child.kill()
                child.wait()
            if self._requests is not None:
                self._requests.close()

    def _launch(self, role: str, **streams: Any) -> None:
        environment = {
            **_KEEP_MEMORY,
            **os.environ,
            "OMP_NUM_THREADS": "1",
            "OPENBLAS_NUM_THREADS": "1",
            "PYTHONPATH": os.pathsep.join(filter(None, sys.path)),
        }
        self._children = [child for child in self._children if child.poll() is None]
        self._children.append(
            subprocess.Popen(
                [sys.executable, "-P", "-m", "bitnas.workers.process", role],
                stderr=subprocess.DEVNULL,
                env=environment,
                # Out of reach of Ctrl-C, which is for the coordinator to act on.
                process_group=0 if os.name == "posix" else None,
                **streams,
            )
        )
