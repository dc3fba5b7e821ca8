"""Functions for a worker to hang or crash in. A comment marks the line that each report must name."""

import ctypes
import inspect
import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

from numweld.runtime import activity, progress


def sleeps():
    time.sleep(600)  # here


def holds_the_gil():
    return sum(range(10**15))  # here


def waits_in_a_library():
    threading.Event().wait()  # here


def segfaults():
    ctypes.string_at(0)  # here


def aborts_in_a_thread():
    thread = threading.Thread(target=lambda: os.abort())  # here
    thread.start()
    thread.join()


def stops():
    os.kill(os.getpid(), signal.SIGSTOP)


def crawls():
    while True:
        with activity.doing("kernel", "step"):
            time.sleep(0.02)


def hangs_in_a_step():
    for kind in ("upload", "upload", "kernel", "kernel", "kernel", "library"):
        with activity.doing(kind, kind):
            pass
    with progress.in_layer("block3/conv"), activity.doing("library", "solve"):  # here
        time.sleep(600)


def starts_children():
    """A plain child, and a daemon that has left both its parent and its session."""
    child = subprocess.Popen(["sleep", "600"])
    script = "import subprocess as s; print(s.Popen(['sleep', '600'], start_new_session=True, stdout=s.DEVNULL).pid)"
    return [os.getpid(), os.getppid(), child.pid, int(subprocess.check_output([sys.executable, "-S", "-c", script]))]


def marked_line(function):
    lines, first = inspect.getsourcelines(function)
    return next(first + n for n, line in enumerate(lines) if line.rstrip().endswith("# here"))


def is_alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False
