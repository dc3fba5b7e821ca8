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
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path

from numweld.errors import LeaseError
from numweld.leases.descriptors import Descriptor
from numweld.leases.location import location, open_or_make
from numweld.leases.records import Record, decode, encode

_RECORD_NAME = re.compile(r"[0-9a-f]{16}\.lease")
_DRAFT_NAME = re.compile(r"[0-9a-f]{16}\.new")
_LONGEST_RECORD = 2**16
_LOCK_PATIENCE = 10.0  # Seconds. The folder is normally locked for under a millisecond.
_LIFE_OF_A_DRAFT = 86400  # Seconds. A draft is unlocked just after it is made, and its writer may be suspended there.

# A file that fails to open in these ways is gone, or is not a record. Any other failure might hide a holder.
_NOT_A_RECORD = (errno.ENOENT, errno.EACCES, errno.EPERM, errno.ELOOP, errno.ENXIO, errno.ENODEV, errno.EAGAIN)


@dataclass(frozen=True)
class Entry:
    """A record that this process has published."""

    record: Record
    path: Path
    lock: Descriptor

    def touch(self) -> None:
        os.utime(self.lock.fileno())

    def withdraw(self) -> None:
        if self.lock.is_open:  # In a forked child it is not, and the file is the parent's.
            with suppress(OSError):
                self.path.unlink()
            self.lock.close()


def live_records(ids: Iterable[str] | None = None) -> list[Record]:
    """A look at the folder that takes no lock and changes nothing."""
    with existing_folder() as folder:
        return [] if folder is None else folder.records(ids)


@contextmanager
def existing_folder() -> Iterator["Folder | None"]:
    """The folder, or None if no lease has made it yet."""
    path, exists = location(), True
    with suppress(OSError):  # Any other failure gets its message from `open_folder`.
        exists = path.exists()
    with open_folder(path) if exists else nullcontext() as folder:
        yield folder


@contextmanager
def open_folder(path: Path) -> Iterator["Folder"]:
    """The folder, made for all users if it is new."""
    try:
        with open_or_make(path) as descriptor:
            yield Folder(path, descriptor)
    except OSError as error:
        raise LeaseError(
            f"the lease folder {str(path)!r} cannot be used: {error.strerror}. Make it a folder with mode 1777, "
            "or name another in NUMWELD_LEASE_DIR, the same for all who share these GPUs."
        ) from None


class Folder:
    def __init__(self, path: Path, descriptor: Descriptor) -> None:
        self.path = path
        self.fileno = descriptor.fileno
        self._decoded: dict[str, Record] = {}
        self._locked = False

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keep out the first release of numweld, which reads and publishes under an exclusive lock on the folder.

        This lock is shared, so a process that is suspended here holds up no other of this release.
        """
        give_up = time.monotonic() + _LOCK_PATIENCE
        while not _try_shared_lock(self.fileno()):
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
            fcntl.flock(self.fileno(), fcntl.LOCK_UN)

    def records(self, ids: Iterable[str] | None = None, *, check_waiters: bool = True) -> list[Record]:
        """The live records, or those of them with these ids. While locked, this also removes dead ones.

        Without `check_waiters`, a waiter that was alive at the last call is not looked at again: `touched` does that.
        """
        chosen = None if ids is None else [f"{each}.lease" for each in ids]
        found: dict[str, Record | None] = {}
        # A job can publish its next record and withdraw its last while they are being read. Listing again finds it.
        while names := [
            name for name in (os.listdir(self.fileno()) if chosen is None else chosen) if name not in found
        ]:
            for name in names:
                known = self._decoded.get(name)
                is_trusted = known is not None and known.state == "waiting" and not check_waiters
                found[name] = known if is_trusted else self._read(name)
        self._decoded = {name: record for name, record in found.items() if record is not None}
        return list(self._decoded.values())

    def touched(self, record: Record) -> float | None:
        """When its job last touched a record; None if that job has ended."""
        found = self._read_live(f"{record.id}.lease", 0)
        return found and found[0].st_mtime

    def publish(self, record: Record) -> Entry:
        """Make a record appear, whole and already locked. The folder must be locked."""
        folder, draft, name = self.fileno(), f"{record.id}.new", f"{record.id}.lease"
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

    def _read(self, name: str) -> Record | None:
        if not _RECORD_NAME.fullmatch(name):
            if self._locked and _DRAFT_NAME.fullmatch(name):
                with suppress(OSError):
                    if time.time() - os.lstat(name, dir_fd=self.fileno()).st_mtime > _LIFE_OF_A_DRAFT:
                        os.unlink(name, dir_fd=self.fileno())
            return None
        known = self._decoded.get(name)
        found = self._read_live(name, 0 if known else _LONGEST_RECORD)
        return found and (known or decode(found[1], name.removesuffix(".lease"), found[0]))

    def _read_live(self, name: str, length: int) -> tuple[os.stat_result, bytes] | None:
        """The status and first bytes of a plain file that is locked."""
        try:
            file = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=self.fileno())
        except OSError as error:
            if error.errno in _NOT_A_RECORD:
                return None
            raise
        try:
            if _try_shared_lock(file):
                self._decoded.pop(name, None)
                if self._locked:
                    with suppress(OSError):  # Another user's stays until that user's next lease.
                        os.unlink(name, dir_fd=self.fileno())
                return None
            facts = os.fstat(file)
            return (facts, os.read(file, length)) if stat.S_ISREG(facts.st_mode) else None
        finally:
            os.close(file)


def _try_shared_lock(file: int) -> bool:
    try:
        fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
