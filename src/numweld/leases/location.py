"""Where the lease folder is, and how it is first made."""

import errno
import os
import stat
import time
from contextlib import suppress
from pathlib import Path

from numweld import settings
from numweld.leases.descriptors import Descriptor


def location() -> Path:
    """The same for every user, so neither TMPDIR nor the caller's own rights have a say."""
    chosen = settings.LEASE_DIR.get()
    if chosen is not None:
        return chosen
    with suppress(OSError):
        if os.stat("/run/lock").st_mode & stat.S_IWOTH:
            return Path("/run/lock/numweld")
    return Path("/tmp/numweld-leases")


def open_or_make(path: Path) -> Descriptor:
    flags = os.O_RDONLY | os.O_DIRECTORY
    try:
        found = path.lstat()
    except FileNotFoundError:
        with suppress(FileExistsError):
            path.mkdir(parents=True)
            with Descriptor(str(path), flags | os.O_NOFOLLOW) as made:
                os.fchmod(made.fileno(), 0o1777)
        found = path.lstat()
    if not stat.S_ISLNK(found.st_mode):
        if found.st_uid != os.geteuid() and not found.st_mode & stat.S_IWOTH and 0 <= time.time() - found.st_ctime < 1:
            time.sleep(0.05)  # Another user has just made it, and is about to open it to all.
        return Descriptor(str(path), flags | os.O_NOFOLLOW)
    if found.st_uid not in (0, os.geteuid()):
        raise OSError(errno.ELOOP, "it is another user's symbolic link")
    return Descriptor(str(path), flags)
