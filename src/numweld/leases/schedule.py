"""The queue: what each waiter has a right to, and who may use a GPU that is kept for another."""

from collections.abc import Callable
from dataclasses import replace

from numweld.hardware.processes import pid_namespace, process
from numweld.leases import placement
from numweld.leases.folder import Folder
from numweld.leases.limits import grace_time
from numweld.leases.records import Record

_LONGEST_SILENCE = 1.5  # Seconds. A waiter touches its record at least three times as often.


def place_in_queue(waiter: Record) -> tuple[int, int]:
    return waiter.ticket, waiter.job or 0  # Two that arrive together can take the same ticket.


def queue_of(records: list[Record], now: float) -> list[Record]:
    """The waiters, first come first. One that was suspended past its deadline has lost its place."""
    served = {record.job for record in records if record.state == "holding"} - {None}
    waiting = (r for r in records if r.state == "waiting" and (r.deadline is None or r.deadline > now))
    return sorted((waiter for waiter in waiting if waiter.job not in served), key=place_in_queue)


def is_suspended(record: Record) -> bool:
    found = process(record.pid) if record.namespace == pid_namespace() else None
    return found is not None and found.is_stopped


def takes_its_turn(waiter: Record, folder: Folder, now: float) -> bool:
    """Silence shows what /proc cannot: a paused container, or a process that is stuck."""
    touched = folder.touched(waiter)
    is_silent = touched is None or (waiter.is_touched and now - touched > _LONGEST_SILENCE)
    return not is_silent and not is_suspended(waiter)


class Schedule:
    """The holders, and then each waiter's claim in turn, written as if it held those GPUs.

    A waiter that can be served claims what it will take. One that cannot keeps every GPU that it
    could use, so that those which come free add up for it and it is never starved.
    """

    def __init__(self, holders: list[Record], busy: Callable[[str], bool], now: float) -> None:
        self.claims = list(holders)
        self.needed_at: dict[str, float] = {}  # By the id of each waiter that keeps GPUs: the soonest it can start.
        self._busy, self._now = busy, now
        self._ends = {holder.id: holder.since + holder.timeout for holder in holders if holder.timeout}

    def add(self, waiters: list[Record], takes_its_turn: Callable[[Record], bool]) -> None:
        blocked = set()
        for waiter in waiters:
            # In a long queue most are stuck behind a waiter like themselves, and would claim nothing new.
            wish = (*waiter.gpus, waiter.ancestors, waiter.count, waiter.memory, waiter.timeout, waiter.shares)
            if wish in blocked or not takes_its_turn(waiter):
                continue
            grant = self.place(waiter)
            if grant is None:
                blocked.add(wish)
                self.needed_at[waiter.id] = self._ends[waiter.id] = self._soonest_start(waiter)
            elif waiter.timeout:
                self._ends[waiter.id] = self._now + waiter.timeout
            self.claims.append(replace(waiter, gpus=grant or dict.fromkeys(waiter.gpus)))

    def place(self, request: Record) -> placement.Budgets | None:
        return placement.place(request, self.in_the_way(request, self._now), self._busy)

    def in_the_way(self, request: Record, start: float) -> list[Record]:
        """The claims, but for the GPUs that are kept for a time when the request is sure to have ended."""
        if not request.timeout:
            return self.claims
        end = start + request.timeout + grace_time(request.timeout)
        return [claim for claim in self.claims if self.needed_at.get(claim.id, start) < end]

    def _soonest_start(self, waiter: Record) -> float:
        """Those with a time limit are taken to run until it. All others may end at any moment, so they do not count."""
        for start in sorted({self._now, *(end for end in self._ends.values() if end > self._now)}):
            left = [
                claim
                for claim in self.in_the_way(waiter, start)
                if claim.id in waiter.ancestors or self._ends.get(claim.id, start) > start
            ]
            if placement.place(waiter, left, lambda uuid: False) is not None:
                break
        return start
