"""One reading of the lease folder and the driver, and what it allows one request."""

import time
from functools import cached_property

from numweld.hardware.gpus import Gpu
from numweld.hardware.nvml import ComputeProcess
from numweld.leases import placement, refusals
from numweld.leases.folder import Folder
from numweld.leases.records import Record
from numweld.leases.request import Request
from numweld.leases.schedule import Schedule, place_in_queue, queue_of, takes_its_turn
from numweld.leases.unleased import busy_with_others


class Look:
    def __init__(self, folder: Folder, wish: Record, offered: list[Gpu], records: list[Record]) -> None:
        self._folder, self._wish, self._records, self._now = folder, wish, records, time.time()
        self._offered = {gpu.uuid: gpu for gpu in offered}
        self._strangers: dict[str, list[ComputeProcess]] = {}
        self._holders = placement.holders_of(records)
        self.ahead = [each for each in queue_of(records, self._now) if place_in_queue(each) < place_in_queue(wish)]

    def grant(self) -> placement.Budgets | None:
        # While the holders leave no room, the queue need not be read, which keeps a long one cheap.
        if placement.place(self._wish, self._holders, self._is_busy) is None:
            return None
        return self._schedule.place(self._wish)

    def is_behind_one_being_served(self) -> bool:
        schedule = self._schedule
        return any(claim.state == "waiting" and claim.id not in schedule.needed_at for claim in schedule.claims)

    def shortage(self, request: Request) -> str:
        """Why there is no grant."""
        wish, schedule = self._wish, self._schedule
        free = len(list(placement.available(wish, schedule.in_the_way(wish, self._now), self._is_busy)))
        parents = placement.parents_of(wish.ancestors, self._holders)
        outside = {holder.id for holder in self._holders} - set(wish.ancestors)
        holders = [holder for holder in self._holders if holder.id in outside and outside.isdisjoint(holder.ancestors)]
        ahead = [
            each
            for each in self.ahead
            if placement.parents_of(each.ancestors, self._holders) == parents and self._takes_its_turn(each)
        ]
        uses = []
        for gpu in (self._offered[uuid] for uuid in wish.gpus):
            lines = refusals.uses_of(gpu, holders, self._strangers.get(gpu.uuid, []))
            claim = next((each for each in schedule.claims if each.state == "waiting" and gpu.uuid in each.gpus), None)
            if claim is not None and not lines:
                lines = [refusals.kept_for(gpu, claim, schedule.needed_at.get(claim.id, 0) - self._now)]
            uses += lines
        return refusals.shortage(request, wish, free, uses, ahead)

    def is_blocked_by_unleased_use(self) -> bool:
        return not self._wish.shares and any(self._strangers.values())

    @cached_property
    def _schedule(self) -> Schedule:
        schedule = Schedule(self._holders, self._is_busy, self._now)
        schedule.add(self.ahead, self._takes_its_turn)
        return schedule

    def _takes_its_turn(self, waiter: Record) -> bool:
        return takes_its_turn(waiter, self._folder, self._now)

    def _is_busy(self, uuid: str) -> bool:
        if uuid not in self._strangers and uuid in self._offered:
            self._strangers[uuid] = busy_with_others(self._offered[uuid], self._records)
        return bool(self._strangers.get(uuid))
