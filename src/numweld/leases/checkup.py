"""What would keep this user from taking a lease, for `numweld doctor`."""

import os
import shlex
from collections.abc import Iterator

from numweld.errors import NumweldError
from numweld.leases.folder import existing_folder
from numweld.leases.limits import default_limits
from numweld.leases.location import location

MEND_THE_FILE = "mend that file, or ask whoever looks after this machine to"


def lease_problems() -> Iterator[tuple[str, str]]:
    """Each problem with its fix. Creates and changes nothing."""
    path = location()
    elsewhere = "set NUMWELD_LEASE_DIR to a folder with mode 1777, the same for all who share these GPUs"
    nearest = next(each for each in (path, *path.parents) if os.path.lexists(each))
    if not os.path.isdir(nearest):
        yield f"the lease folder {str(path)!r} cannot be used: {str(nearest)!r} is not a folder", elsewhere
    elif not os.access(nearest, os.W_OK | os.X_OK | (os.R_OK if nearest == path else 0)):
        fix = f"sudo install -d -m 1777 {shlex.quote(str(path))}"
        yield f"the lease folder {str(path)!r} cannot be used: {str(nearest)!r} is closed to this user", fix
    else:
        try:
            with existing_folder() as folder:
                if folder is not None:
                    folder.records()
        except NumweldError as error:
            yield str(error), elsewhere
    try:
        default_limits()
    except NumweldError as error:
        yield str(error), MEND_THE_FILE
