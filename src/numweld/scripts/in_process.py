"""Runs a script with no second Python, where there is nothing to supervise or measure.

On the CPU it gets the command's own process. Beside a GPU it gets a fork of that, while the command holds the lease.
"""

import gc
import os
import sys
from collections.abc import Sequence

from numweld import settings
from numweld.errors import NumweldError
from numweld.hardware import presence
from numweld.scripts import child, program
from numweld.scripts.project import find_project


def run_if_possible(argv: Sequence[str]) -> None:
    """Run the script and exit. It returns if there is a fault for the full command to report."""
    try:
        settings.check_all()
        program.check_script(argv[0])
        project = find_project(program.folder_of(argv))
    except NumweldError:
        return
    asked = settings.DEVICE.get()
    if asked == "cpu" or (asked == "auto" and not presence.may_have_gpus()):
        os.environ.update({settings.DEVICE.name: "cpu", "CUDA_VISIBLE_DEVICES": ""})
    else:
        _fork_under_lease(argv)
    if not sys.flags.safe_path:
        del sys.path[0]
    gc.freeze()  # so that no collection, and above all none at exit, walks the command's own modules
    gc.enable()
    child.run(child.Options(project, is_tiered=asked == "auto"), argv)
    sys.exit()


def _fork_under_lease(argv: Sequence[str]) -> None:
    """Only the child returns."""
    import signal

    from numweld.leases import messages
    from numweld.leases.command import exit_like, fork_command
    from numweld.scripts.device_choice import lease_for_script

    messages.show_lease_messages()
    try:
        lease, variables = lease_for_script(program.name_of(argv), None, command=argv)
        with lease:
            status = fork_command(lease, variables)
    except KeyboardInterrupt:
        exit_like(-signal.SIGINT)
    except NumweldError as error:
        sys.exit(f"Error: {error}")
    if status is None:
        return messages.leave_messages_to_the_program()
    if status >= 0:
        os._exit(status)  # Nothing is left to write, and tearing Python down would only keep the caller waiting.
    exit_like(status)
