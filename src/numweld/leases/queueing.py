"""Takes GPUs for a request, at once or from its place in the queue."""

import logging
import math
import random
import time
from collections.abc import Callable
from dataclasses import replace

from numweld.errors import LeaseError
from numweld.hardware.gpus import Gpu
from numweld.leases import candidates, placement, refusals
from numweld.leases.folder import Entry, Folder
from numweld.leases.job_ids import new_job_id
from numweld.leases.limits import default_limits, finite
from numweld.leases.look import Look
from numweld.leases.records import Record, State
from numweld.leases.request import Request

_log = logging.getLogger("numweld.leases")

_SHORTEST_NAP, _LONGEST_NAP, _LONGEST_NAP_FAR_BACK = 0.003, 0.2, 0.5
_FAR_BACK = 20  # Waiters ahead.
_LONGEST_YIELD = 1.0  # Seconds for which a waiter that could start lets those ahead start first.


class UnavailableError(LeaseError):
    """The GPUs are taken, or too few. Unlike a fault, this is a reason to fall back to the CPU."""

    def __init__(self, reason: str, advice: str = "") -> None:
        super().__init__(f"{reason}\n{advice}".strip())
        self.reason = reason


class Applicant:
    """One request on its way to a holder's record. `on_queued` hears its id if it has to wait. Close it afterwards."""

    def __init__(
        self,
        folder: Folder,
        request: Request,
        ancestors: tuple[str, ...],
        ids_above: int,
        on_queued: Callable[[int], None],
    ) -> None:
        self._folder, self._request, self._ancestors, self._on_queued = folder, request, ancestors, on_queued
        self._waiting: Entry | None = None
        self.job = new_job_id(folder, ids_above)
        self.limits = request.limits

    def take(self, offered: list[Gpu]) -> Entry:
        """Publish a holder's record for some of the `offered` GPUs, or raise `UnavailableError`."""
        request, folder = self._request, self._folder
        with folder.locked():
            records = folder.records()
            for wish in self._wishes(offered, records):
                entry, look = self._try(wish, offered, records)
                if entry is not None:
                    return entry
            if request.wait:
                deadline = None if math.isinf(request.wait) else time.time() + request.wait
                self._waiting = folder.publish(replace(wish, deadline=deadline))
        if self._waiting is not None:
            self._on_queued(self.job)
            if _log.isEnabledFor(logging.INFO):
                advice = refusals.SHARING_ADVICE[request.for_command] if look.is_blocked_by_unleased_use() else ""
                _log.info("%s\n%s", look.shortage(request), f"Waiting as job {self.job}. {advice}".strip())
            entry, look = self._wait(self._waiting, wish, offered, look)
            if entry is not None:
                return entry
        raise UnavailableError(look.shortage(request), refusals.advice(request, look.is_blocked_by_unleased_use()))

    def take_cpu(self) -> Entry:
        """A record with no GPU, so that the job can be listed, waited for and cancelled."""
        self.limits = self._request.limits
        with self._folder.locked():
            return self._folder.publish(self._record("holding", {}))

    def close(self) -> None:
        if self._waiting is not None:
            self._waiting.withdraw()

    def _wishes(self, offered: list[Gpu], records: list[Record]) -> list[Record]:
        """What to ask for, best first: GPUs of one kind, and unlike ones only if waiting cannot bring those."""
        request = self._request
        parents = placement.parents_of(self._ancestors, placement.holders_of(records))
        if not parents:  # Inside another lease, that one's limits bind already.
            self.limits = request.limits.filled_from(default_limits())
        suitable = [gpu for gpu in offered if candidates.suits(gpu, request)]
        wish = replace(
            self._record("waiting", {gpu.uuid: gpu.memory for gpu in suitable}),
            memory=request.memory,
            shares=request.shares,
            ticket=max((record.ticket for record in records), default=0) + 1,
        )
        usable = dict(placement.available(wish, parents, lambda uuid: False))
        count = request.count or len(usable)
        if not 0 < count <= len(usable):
            raise UnavailableError(refusals.impossible(request, offered, parents, len(usable)))
        wish = replace(wish, count=count, gpus={uuid: size for uuid, size in wish.gpus.items() if uuid in usable})
        kinds = candidates.kinds_with_enough([gpu for gpu in suitable if gpu.uuid in usable], count)
        if not kinds or count == 1 or len({gpu.name for gpu in suitable}) == 1:
            return [wish]
        alike = replace(wish, gpus={uuid: wish.gpus[uuid] for uuid in kinds}, kinds=kinds)
        return [alike] if request.wait else [alike, wish]

    def _wait(self, waiting: Entry, wish: Record, offered: list[Gpu], look: Look) -> tuple[Entry | None, Look]:
        folder, patience = self._folder, self._request.wait
        started = servable_since = time.monotonic()
        is_servable = False
        while (waited := time.monotonic() - started) < patience:
            # The head of a moving queue looks often, and a long wait costs next to nothing.
            nap = _SHORTEST_NAP if is_servable else max(_SHORTEST_NAP * (1 + len(look.ahead)), waited / 50)
            longest = _LONGEST_NAP if len(look.ahead) < _FAR_BACK else _LONGEST_NAP_FAR_BACK
            time.sleep(min(nap, longest, patience - waited))
            waiting.touch()
            look = Look(folder, wish, offered, records := folder.records(check_waiters=False))
            now, was_servable, is_servable = time.monotonic(), is_servable, look.grant() is not None
            if not was_servable:
                servable_since = now
            # Several GPUs can come free at once, and the jobs should still start in order.
            may_yield = now < min(servable_since + _LONGEST_YIELD, started + patience)
            if is_servable and not (may_yield and look.is_behind_one_being_served()):
                with folder.locked():
                    entry, look = self._try(wish, offered, records)
                    if entry is not None:
                        waiting.withdraw()  # Under the lock, or the first release would count this job twice.
                        return entry, look
        return None, look

    def _try(self, wish: Record, offered: list[Gpu], records: list[Record]) -> tuple[Entry | None, Look]:
        """Publish first and look again afterwards. Of two that reach for one GPU, at least one then sees the other.

        A lock would be simpler, but a process that was suspended while it held the lock would stop the whole machine.
        """
        folder = self._folder
        while (grant := (look := Look(folder, wish, offered, records)).grant()) is not None:
            entry, is_confirmed = folder.publish(self._record("holding", grant)), False
            try:
                others = [each for each in folder.records(check_waiters=False) if each.id != entry.record.id]
                chosen = replace(wish, gpus={uuid: wish.gpus[uuid] for uuid in grant})
                is_confirmed = Look(folder, chosen, offered, others).grant() == grant
            finally:
                if not is_confirmed:
                    entry.withdraw()
            if is_confirmed:
                return entry, look
            time.sleep(random.SystemRandom().uniform(0, _SHORTEST_NAP))  # So that the two do not meet again.
            records = folder.records(check_waiters=False)
        return None, look

    def _record(self, state: State, gpus: placement.Budgets) -> Record:
        request, timeout = self._request, finite(self.limits.timeout)
        return Record(
            state,
            request.name,
            gpus,
            self._ancestors,
            job=self.job,
            command=request.command,
            timeout=timeout,
            is_touched=True,
        )
