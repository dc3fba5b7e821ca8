"""The folder that all users share: one file for each job, alive for as long as the kernel keeps it locked.

Anyone can put anything there. So a file is written only if this process has just created it, no link
in the folder is followed, and only unlocked files that are named like records are removed.
"""

import errno
import fcntl
import os
import re
import stat
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from numweld import settings
from numweld.errors import LeaseError
from numweld.leases.descriptors import Descriptor
from numweld.leases.records import Record, decode, encode

_RECORD_NAME = re.compile(r"([0-9a-f]{16})\.(lease|new)")
_LONGEST_RECORD = 2**16
_LOCK_PATIENCE = 10.0  # Seconds. The folder is normally locked for under a millisecond.

# A file that fails to open in these ways is gone, or is not a record. Any other failure might hide a holder.
_NOT_A_RECORD = (errno.ENOENT, errno.EACCES, errno.EPERM, errno.ELOOP, errno.ENXIO, errno.ENODEV, errno.EAGAIN)


@dataclass(frozen=True)
class Entry:
    """A record that this process has published."""

    record: Record
    path: Path
    lock: Descriptor

    def withdraw(self) -> None:
        if self.lock.is_open:  # In a forked child it is not, and the file is the parent's.
            with suppress(OSError):
                self.path.unlink()
            self.lock.close()


def location() -> Path:
    """The same for every user, so neither TMPDIR nor the caller's own rights have a say."""
    chosen = settings.LEASE_DIR.get()
    if chosen is not None:
        return chosen
    with suppress(OSError):
        if os.stat("/run/lock").st_mode & stat.S_IWOTH:
            return Path("/run/lock/numweld")
    return Path("/tmp/numweld-leases")


def live_records(ids: Iterable[str] | None = None) -> list[Record]:
    """A look at the folder that takes no lock and changes nothing."""
    path = location()
    with suppress(OSError):  # Any other failure gets its message from `open_folder`.
        if not path.exists():
            return []
    with open_folder(path) as folder:
        return folder.records(ids)


@contextmanager
def open_folder(path: Path) -> Iterator["Folder"]:
    """The folder, made for all users if it is new."""
    try:
        with _open_or_make(path) as descriptor:
            yield Folder(path, descriptor)
    except OSError as error:
        raise LeaseError(
            f"the lease folder {str(path)!r} cannot be used: {error.strerror}. Make it a folder with mode 1777, "
            "or name another in NUMWELD_LEASE_DIR, the same for all who share these GPUs."
        ) from None


def _open_or_make(path: Path) -> Descriptor:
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


class Folder:
    def __init__(self, path: Path, descriptor: Descriptor) -> None:
        self.path = path
        self._descriptor = descriptor
        self._decoded: dict[str, Record | None] = {}
        self._locked = False

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keep others from publishing, so that what is read here can only become more free."""
        give_up = time.monotonic() + _LOCK_PATIENCE
        while not _try_lock(self._descriptor.fileno(), fcntl.LOCK_EX):
            if time.monotonic() > give_up:
                raise LeaseError(
                    f"another process has kept the lease folder {str(self.path)!r} locked for {_LOCK_PATIENCE:g} s. "
                    "It may have been suspended: `lslocks` names it."
                )
            time.sleep(0.001)
        self._locked = True
        try:
            yield
        finally:
            self._locked = False
            fcntl.flock(self._descriptor, fcntl.LOCK_UN)

    def records(self, ids: Iterable[str] | None = None) -> list[Record]:
        """The live records, or those of them with these ids. While locked, this also removes dead ones."""
        names = os.listdir(self._descriptor.fileno()) if ids is None else [f"{each}.lease" for each in ids]
        matches = [match for name in names if (match := _RECORD_NAME.fullmatch(name))]
        # A draft is left alone while its writer may be at work, lest a probe of its lock get in the way.
        found = {match[0]: self._read(match[0], match[1]) for match in matches if match[2] == "lease" or self._locked}
        self._decoded = {name: record for name, record in found.items() if record is not None}
        return [record for record in found.values() if record is not None]

    def publish(self, record: Record) -> Entry:
        """Make a record appear, whole and already locked. The folder must be locked."""
        folder, draft, name = self._descriptor.fileno(), f"{record.id}.new", f"{record.id}.lease"
        lock = Descriptor(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, dir_fd=folder)
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            with open(lock.fileno(), "wb", closefd=False) as file:
                file.write(encode(record))
            os.fchmod(lock.fileno(), 0o644)
            os.rename(draft, name, src_dir_fd=folder, dst_dir_fd=folder)
        except BaseException:
            lock.close()
            raise
        return Entry(record, self.path / name, lock)

    def _read(self, name: str, record_id: str) -> Record | None:
        try:
            file = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=self._descriptor.fileno())
        except OSError as error:
            if error.errno in _NOT_A_RECORD:
                return None
            raise
        try:
            if _try_lock(file, fcntl.LOCK_SH):
                if self._locked:
                    with suppress(OSError):  # Another user's stays until that user's next lease.
                        os.unlink(name, dir_fd=self._descriptor.fileno())
                return None
            if name in self._decoded:
                return self._decoded[name]
            facts = os.fstat(file)
            return decode(os.read(file, _LONGEST_RECORD), record_id, facts) if stat.S_ISREG(facts.st_mode) else None
        finally:
            os.close(file)


def _try_lock(file: int, kind: int) -> bool:
    try:
        fcntl.flock(file, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
