"""Moves a job into the background once it has its place in the queue, with its output in a log."""

import os
import signal
from collections.abc import Callable
from contextlib import suppress

from numweld.errors import LeaseError
from numweld.leases import history
from numweld.leases.command import exit_like


def fork_job() -> Callable[[int], None]:
    """Returns only in a child process, with the function to call when the job has its id.

    The parent stays until then, so the next submission comes after this one, and a refusal reaches the terminal.
    """
    # A standard stream that is closed is opened first, or the lease's lock could get its number, and be replaced.
    while (nothing := os.open(os.devnull, os.O_RDWR)) <= 2:
        pass
    hear, tell = os.pipe()
    if child := os.fork():
        os.close(tell)
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        if job_id := os.read(hear, 100):
            print(job_id.decode())
            exit_like(0)
        exit_like(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
    os.close(hear)

    def detach(job_id: int) -> None:
        path = history.path_of(job_id, "log")
        try:
            log = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
        except OSError as error:
            raise LeaseError(
                f"the log {str(path)!r} cannot be written: {error.strerror}. XDG_STATE_HOME names another place."
            ) from None
        os.setsid()  # Out of reach of the terminal's Ctrl-C and hang-up.
        os.environ.setdefault("PYTHONUNBUFFERED", "1")  # Or a Python program's lines would reach the log hours late.
        for stream, target in enumerate((nothing, log, log)):
            os.dup2(target, stream)
        with suppress(BrokenPipeError):
            os.write(tell, str(job_id).encode())
        for descriptor in (log, nothing, tell):
            os.close(descriptor)

    return detach
