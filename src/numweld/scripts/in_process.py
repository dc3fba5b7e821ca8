"""Runs a script in the command's own process, where there is nothing to lease, supervise or measure."""

import os
import sys
from collections.abc import Sequence

from numweld import settings
from numweld.errors import NumweldError
from numweld.hardware import presence
from numweld.scripts import child, program
from numweld.scripts.project import find_project


def run_if_possible(argv: Sequence[str]) -> None:
    """Run the script and exit. It returns if there may be a GPU, or a fault for the full command to report."""
    try:
        settings.check_all()
        asked = settings.DEVICE.get()
        if asked != "cpu" and (asked != "auto" or presence.may_have_gpus()):
            return
        program.check_script(argv[0])
        project = find_project(program.folder_of(argv))
    except NumweldError:
        return
    if not sys.flags.safe_path:
        del sys.path[0]
    os.environ.update({settings.DEVICE.name: "cpu", "CUDA_VISIBLE_DEVICES": ""})
    child.run(child.Options(project, is_tiered=asked == "auto"), argv)
    sys.exit()
