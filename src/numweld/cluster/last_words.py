"""Name this rank if it dies without a chance to speak, since not every `mpiexec` does."""

import os
import subprocess

# It waits for a line. If the pipe closes first, the rank is gone.
_SCRIPT = 'read -r line || printf "%s\\n" "$1" >&2'


class LastWords:
    """A shell that outlives this process by a moment.

    It is in the rank's process group, so it goes silently when `mpiexec` kills the others. It shares the rank's
    descriptors, whose closing is what tells `mpiexec` to do that, so it has time to speak.
    """

    def __init__(self, message: str) -> None:
        launcher = os.environ.get("PMI_FD", "")
        kept = [int(launcher)] if launcher.isdecimal() and os.path.exists(f"/dev/fd/{launcher}") else []
        reader, writer = os.pipe()
        self._writer: int | None = writer
        self._shell = subprocess.Popen(["/bin/sh", "-c", _SCRIPT, "sh", message], stdin=reader, pass_fds=kept)
        os.close(reader)
        os.register_at_fork(after_in_child=self._let_go)

    def dismiss(self) -> None:
        if self._writer is not None:
            self._shell.kill()
            self._shell.wait()
            self._let_go()

    def _let_go(self) -> None:
        writer, self._writer = self._writer, None
        if writer is not None:
            os.close(writer)
