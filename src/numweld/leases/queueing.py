"""Takes GPUs for a request, at once or from its place in the queue."""

import logging
import math
import time
from dataclasses import replace

from numweld.errors import LeaseError
from numweld.hardware.gpus import Gpu
from numweld.hardware.nvml import ComputeProcess
from numweld.leases import placement, wording
from numweld.leases.folder import Entry, Folder
from numweld.leases.records import Record
from numweld.leases.request import Request
from numweld.leases.unleased import busy_with_others

_log = logging.getLogger("numweld.leases")

_SHORTEST_NAP, _LONGEST_NAP = 0.003, 0.2


class UnavailableError(LeaseError):
    """The GPUs are taken, or too few. Unlike a fault, this is a reason to fall back to the CPU."""

    def __init__(self, reason: str, advice: str = "") -> None:
        super().__init__(f"{reason}\n{advice}".strip())
        self.reason = reason


def take(folder: Folder, request: Request, offered: list[Gpu], ancestors: tuple[str, ...]) -> Entry:
    """Publish a holder's record for some of the `offered` GPUs, or raise `UnavailableError`."""
    started = time.monotonic()
    sizes = {gpu.uuid: gpu.memory for gpu in offered}
    wish = Record("waiting", request.name, sizes, ancestors, request.count, request.memory)
    waiting = None
    try:
        with folder.locked():
            records = folder.records()
            wish = replace(wish, ticket=max((record.ticket for record in records), default=0) + 1)
            look = _Look(request, wish, offered, records)
            if look.grant is not None:
                return folder.publish(look.holder())
            look.refuse_the_impossible()
            if request.wait:
                deadline = None if math.isinf(request.wait) else time.time() + request.wait
                waiting = folder.publish(replace(wish, deadline=deadline))
        if waiting is not None and _log.isEnabledFor(logging.INFO):
            _log.info("%s\nWaiting.", look.shortage())
        while waiting is not None and (waited := time.monotonic() - started) < request.wait:
            # The head of a moving queue looks often, and a long wait costs next to nothing.
            nap = max(_SHORTEST_NAP * (1 + len(look.ahead)), waited / 50)
            time.sleep(min(nap, _LONGEST_NAP, request.wait - waited))
            # Most looks need no lock, so a waiter that is suspended does not take the lock with it.
            look = _Look(request, wish, offered, folder.records())
            if look.grant is not None:
                with folder.locked():
                    look = _Look(request, wish, offered, folder.records())
                    if look.grant is not None:
                        entry = folder.publish(look.holder())
                        waiting.withdraw()  # Under the lock, or another would count this job twice.
                        return entry
        raise UnavailableError(look.shortage(), wording.advice(request))
    finally:
        if waiting is not None:
            waiting.withdraw()


class _Look:
    """One reading of the folder and the driver, and what it allows one request."""

    def __init__(self, request: Request, wish: Record, offered: list[Gpu], records: list[Record]) -> None:
        self._request, self._wish, self._records = request, wish, records
        self._offered = {gpu.uuid: gpu for gpu in offered}
        self._strangers: dict[str, list[ComputeProcess]] = {}
        self._holders = placement.holders_of(records)
        self._parents = placement.parents_of(wish.ancestors, self._holders)
        self.ahead = [waiter for waiter in placement.queue_of(records, time.time()) if waiter.ticket < wish.ticket]
        self._claims = placement.claims_before(self.ahead, self._holders, self._is_busy)
        self.grant = placement.place(wish, self._claims, self._is_busy)

    def holder(self) -> Record:
        assert self.grant is not None
        return Record("holding", self._wish.name, self.grant, self._wish.ancestors)

    def refuse_the_impossible(self) -> None:
        usable = len(list(placement.available(self._wish, self._parents, lambda uuid: False)))
        if usable < self._wish.count:
            raise UnavailableError(
                wording.impossible(self._request, list(self._offered.values()), self._parents, usable)
            )

    def shortage(self) -> str:
        free = len(list(placement.available(self._wish, self._claims, self._is_busy)))
        granted = {uuid for parent in self._parents for uuid in parent.gpus}
        offered = [gpu for uuid, gpu in self._offered.items() if uuid in granted or not self._parents]
        outside = {holder.id for holder in self._holders} - set(self._wish.ancestors)
        holders = [holder for holder in self._holders if holder.id in outside and outside.isdisjoint(holder.ancestors)]
        ahead = [each for each in self.ahead if placement.parents_of(each.ancestors, self._holders) == self._parents]
        return wording.shortage(self._request, free, offered, holders, self._strangers, ahead)

    def _is_busy(self, uuid: str) -> bool:
        if uuid not in self._strangers and uuid in self._offered:
            self._strangers[uuid] = busy_with_others(self._offered[uuid], self._records)
        return bool(self._strangers.get(uuid))
