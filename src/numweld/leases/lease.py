"""A granted lease, and what this process holds and has inherited."""

import os
import threading
from contextlib import suppress
from typing import Self

from numweld import settings
from numweld.errors import LeaseError, NumweldError
from numweld.hardware.gpus import Gpu, visible_gpus
from numweld.hardware.visibility import environment_showing
from numweld.leases import ending, placement
from numweld.leases.allocators import budget_environment
from numweld.leases.folder import Entry, live_records, open_folder
from numweld.leases.journal import TIMED_OUT, Journal
from numweld.leases.limits import Limits
from numweld.leases.members import CANCEL_GRACE
from numweld.leases.monitor import Expiry, Monitor
from numweld.leases.records import Record
from numweld.leases.unleased import gpus_in_use
from numweld.leases.wording import plain


class Lease:
    """GPUs held until `release()`, the end of the `with` block, or the end of the process."""

    def __init__(
        self,
        name: str,
        gpus: dict[str, Gpu],
        entry: Entry | None,
        *,
        reason: str | None = None,
        own_use: bool = True,
        limits: Limits | None = None,
        journal: Journal | None = None,
    ) -> None:
        self.name = name
        self.devices = list(gpus) or ["cpu"]
        self.reason = reason  # Why it has the CPU; None if it has GPUs.
        self.id = entry and entry.record.job
        self.expired: Expiry | None = None  # The limit that ended it, if one did.
        self.status: int | None = None  # For the history: how its command ended.
        self._gpus = list(gpus.values())
        self._entry, self._own_use, self._journal = entry, own_use, journal
        if entry is not None:
            self._monitor = Monitor(entry, self._gpus, limits or Limits(), self._expire)
            with _changing:
                _held[entry.record.id] = self
                if own_use:
                    _export([*_exported(), entry.record.id])
            self._monitor.start_if_needed()

    def release(self) -> None:
        """Give the GPUs back. Doing so twice, or in a forked child, does nothing."""
        entry = self._entry
        if entry is None or entry.record.id not in _held:
            return
        self._monitor.stop()
        with _changing:
            if _held.pop(entry.record.id, None) is None:
                return
            try:
                _export([each for each in _exported() if each != entry.record.id])
                if self._journal is not None:
                    self._close_job(self._journal, entry)
                _excuse_contexts(entry)
            finally:
                entry.withdraw()

    def child_environment(self) -> dict[str, str]:
        """The variables to add for a new process, so that it sees just these GPUs and leases from this grant."""
        if self.expired is not None:
            raise LeaseError(f'the lease "{plain(self.name)}" has reached its limit, so nothing can start under it')
        variables = environment_showing(self._gpus)
        if self._entry is not None:
            record = self._entry.record
            variables[settings.LEASE_PARENT.name] = ",".join([*record.ancestors, record.id])
            if budgets := [budget for budget in record.gpus.values() if budget is not None]:
                variables |= budget_environment(min(budgets), self._gpus)
        return variables

    def child_descriptors(self) -> tuple[int, ...]:
        """What to pass to a new process (`pass_fds`), so that the lease lasts if this one is killed."""
        return (self._entry.lock.fileno(),) if self._entry is not None and self._entry.lock.is_open else ()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.release()

    def __repr__(self) -> str:
        return f"<Lease {self.name!r} on {', '.join(self.devices)}>"

    def _expire(self, why: Expiry, grace: float) -> None:
        """Only the end of its processes frees a GPU: a program that lost its lease could go on using it."""
        assert self._entry is not None
        self.expired, record = why, self._entry.record
        if self._own_use:
            ending.end_this_program(record, grace, self._monitor.is_released)
        else:
            ending.end_command(record, grace, is_whole_program=self._journal is not None)
            if self._journal is None:  # A job is released once its exit status is known.
                self.release()

    def _close_job(self, journal: Journal, entry: Entry) -> None:
        if self.expired is not None:
            return journal.ended(TIMED_OUT, self.expired)
        if journal.is_cancelled():
            ending.end_command(entry.record, CANCEL_GRACE, is_whole_program=True)
        elif self._gpus:
            ending.warn_of_leftovers(entry.record)
        journal.ended(self.status)


def inherited() -> tuple[str, ...]:
    """The ids of the leases that this process runs under. Its own are their children, and each other's siblings."""
    with _changing:
        return tuple(each for each in _exported() if each not in _held)


def memory_budget(ordinal: int) -> int | None:
    """The bytes that this process may use on `cuda:ordinal`: by its own leases there, else by those it runs under."""
    own = [lease._entry.record for lease in list(_held.values()) if lease._entry is not None]
    ancestors = inherited()
    if not own and not ancestors:
        return None
    visible = visible_gpus()
    if not 0 <= ordinal < len(visible):
        return None
    uuid = visible[ordinal].uuid
    holders = [record for record in own if uuid in record.gpus]
    if not holders and ancestors:
        above = [record for record in live_records(ancestors) if uuid in record.gpus]
        holders = placement.parents_of(ancestors, above)
    return placement.total_budget(holders, uuid) if holders else None


def _exported() -> list[str]:
    return [each for each in settings.LEASE_PARENT.get().split(",") if each]


def _export(ids: list[str]) -> None:
    """The environment is the one thing that reaches descendants however they are started."""
    if ids:
        os.environ[settings.LEASE_PARENT.name] = ",".join(ids)
    else:
        os.environ.pop(settings.LEASE_PARENT.name, None)


def _excuse_contexts(entry: Entry) -> None:
    """A CUDA context outlasts the lease. Say so, or the next job would pass this GPU over as busy."""
    with suppress(NumweldError):  # Releasing matters more.
        for uuid in gpus_in_use():
            key = str(entry.path.parent), uuid
            if uuid in entry.record.gpus and key not in _idle:
                with open_folder(entry.path.parent) as folder, folder.locked():
                    _idle[key] = folder.publish(Record("idle", entry.record.name, {uuid: None}))


def _forget_in_child() -> None:
    """The parent's leases stay in the environment, so to the child they are now inherited."""
    global _changing
    _changing = threading.RLock()
    _held.clear()
    _idle.clear()


_held: dict[str, Lease] = {}
_idle: dict[tuple[str, str], Entry] = {}
_changing = threading.RLock()
os.register_at_fork(after_in_child=_forget_in_child)
