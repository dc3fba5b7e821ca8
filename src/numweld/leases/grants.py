"""Turns a request into a lease: on GPUs, or on the CPU with the reason why."""

import logging
import signal
from collections.abc import Callable
from contextlib import closing
from typing import Any

from numweld.errors import LeaseError
from numweld.hardware.gpus import Gpu
from numweld.leases import candidates, history, refusals
from numweld.leases.arrival import let_earlier_commands_arrive
from numweld.leases.folder import open_folder
from numweld.leases.journal import Journal
from numweld.leases.lease import Lease, inherited
from numweld.leases.limits import Limits
from numweld.leases.location import location
from numweld.leases.queueing import Applicant, UnavailableError
from numweld.leases.request import Request, checked_request
from numweld.leases.wording import plain

_log = logging.getLogger("numweld.leases")


def acquire(name: str, gpus: int | str | None = None, **options: Any) -> Lease:
    """Lease GPUs for this process, or raise `LeaseError` saying who has them. The options are `numweld.lease`'s."""
    return grant(checked_request(name, gpus, **options, command=None, for_command=False))


def acquire_for_command(name: str, gpus: int | str | None = None, **options: Any) -> Lease:
    """As `acquire`, for a process yet to start: devices are numbered as it will see them, and errors name flags.

    `command=[...]` says that this process is there only to run that command, which makes it a job in the history.
    """
    return grant(checked_request(name, gpus, **options, for_command=True))


def grant(request: Request, on_listed: Callable[[int], None] | None = None) -> Lease:
    """`on_listed` hears a job's id as soon as it has been queued or granted."""
    seen = [] if request.count == 0 else candidates.seen_by(request)
    offered = candidates.offered_among(seen) if seen else []
    reason = None if offered else _why_the_cpu(request, seen)
    if reason is not None and not _is_listed_on_the_cpu(request):
        return Lease(request.name, {}, None, reason=reason)
    journal = Journal(request, on_listed) if request.is_job else None
    try:
        return _apply(request, seen, offered, reason, journal)
    except BaseException as error:
        if journal is not None:
            journal.ended(*((-signal.SIGINT, "cancelled") if isinstance(error, KeyboardInterrupt) else (1, "refused")))
        raise


def _apply(request: Request, seen: list[Gpu], offered: list[Gpu], reason: str | None, journal: Journal | None) -> Lease:
    with open_folder(location()) as folder:
        if request.is_job and request.wait and offered:
            let_earlier_commands_arrive(folder)
        # The lease folder is emptied at each boot, and the history is not.
        last_id = max(history.job_ids(), default=0) if journal else 0
        on_queued = journal.queued if journal else lambda job_id: None
        with closing(Applicant(folder, request, inherited(), last_id, on_queued)) as applicant:
            try:
                entry = applicant.take(offered) if offered else applicant.take_cpu()
            except UnavailableError as error:
                if request.fallback != "cpu":
                    raise
                reason = _noted(request, error.reason, logging.WARNING)
                if not _is_listed_on_the_cpu(request):
                    return Lease(request.name, {}, None, reason=reason)
                entry = applicant.take_cpu()
    granted = [gpu for gpu in offered if gpu.uuid in entry.record.gpus]
    numbering = granted if request.for_command else seen
    devices = {f"cuda:{numbering.index(gpu)}": gpu for gpu in granted}
    if journal is not None:
        try:
            journal.started(applicant.job, [gpu.index for gpu in granted], entry.record.since)
        except BaseException:
            entry.withdraw()
            raise
    if request.count and request.indices is None and len(kinds := sorted({gpu.name for gpu in granted})) > 1:
        _log.warning('"%s" has unlike GPUs: %s.', plain(request.name), plain(" and ".join(kinds)))
    own_use = not request.for_command
    return Lease(request.name, devices, entry, reason=reason, own_use=own_use, limits=applicant.limits, journal=journal)


def _is_listed_on_the_cpu(request: Request) -> bool:
    """Work on the CPU needs a record only for the sake of its id or its time limit."""
    return request.is_job or request.limits != Limits()


def _why_the_cpu(request: Request, seen: list[Gpu]) -> str:
    if request.count == 0:
        return _noted(request, "it asked for no GPU.", logging.INFO)
    reason = candidates.why_none_is_offered(seen)
    if request.fallback == "none":
        raise LeaseError(
            f"{refusals.asked(request)}, but {reason} The CPU is ruled out by NUMWELD_DEVICE or by the fallback none."
        )
    return _noted(request, reason, logging.WARNING)


def _noted(request: Request, reason: str, level: int) -> str:
    _log.log(level, '"%s" runs on the CPU: %s', plain(request.name), reason)
    return reason
