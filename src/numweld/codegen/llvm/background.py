"""Compiles a loop into the disk cache in another process, while the program goes on.

A thread would have to take the GIL between LLVM's calls, and could not be stopped when the program ends.
"""

import atexit
import os
import subprocess
import sys

from numweld import settings
from numweld.runtime.memfd import create_memfd

_CODE = "import sys; from numweld.codegen.llvm import loop_compiler; loop_compiler.store(sys.stdin.read())"
_running: list["subprocess.Popen[bytes]"] = []


def start(source: str) -> "subprocess.Popen[bytes] | None":
    """None if there is no core to spare, or no process can be started."""
    _running[:] = [job for job in _running if job.poll() is None]
    if len(_running) >= settings.THREADS.get() - 1:
        return None
    # The script's folder, which comes first, could hide a module of Python's own.
    path = [__file__.rsplit("/", 4)[0], *map(str, sys.path[not sys.flags.safe_path :])]
    variables = os.environ | {"PYTHONPATH": os.pathsep.join(path), settings.REDIRECT.name: ""}
    try:
        with open(create_memfd("loop"), "w+") as given:
            given.write(source)
            given.seek(0)
            command, nowhere = [sys.executable, "-S", "-P", "-c", _CODE], subprocess.DEVNULL
            _running.append(subprocess.Popen(command, stdin=given, stdout=nowhere, stderr=nowhere, env=variables))
    except OSError:
        return None
    return _running[-1]


def _stop_all() -> None:
    while _running:
        _running[-1].kill()
        _running.pop().wait()


atexit.register(_stop_all)
os.register_at_fork(before=_stop_all)  # a program that forks may wait for any child, and must not get ours
