"""Keeps the history entry of the job that this process runs, from its submission to its end."""

import logging
import time
from collections.abc import Callable

from numweld.leases import history
from numweld.leases.folder import live_records
from numweld.leases.request import Request
from numweld.leases.wording import plain

_log = logging.getLogger("numweld.leases")

TIMED_OUT = 124  # The exit status, as timeout(1) has it.


class Journal:
    """`on_listed` hears the job's id once it is queued or granted. One that is refused at once leaves no entry."""

    def __init__(self, request: Request, on_listed: Callable[[int], None] | None) -> None:
        self._request, self._on_listed = request, on_listed
        self._job: history.Job | None = None
        self._has_complained = False

    def queued(self, job_id: int) -> None:
        self._list(history.Job(job_id, self._request.name, self._request.command))

    def started(self, job_id: int, gpus: list[int], when: float) -> None:
        job = self._job or history.Job(job_id, self._request.name, self._request.command, submitted=when)
        job.state, job.gpus, job.started = "running", gpus, when
        self._list(job)

    def ended(self, status: int | None, state: str | None = None) -> None:
        if (job := self._job) is not None:
            job.state = state or ("done" if status == 0 else "failed")
            job.status, job.ended = status, time.time()
            self._save(job)

    def is_cancelled(self) -> bool:
        return self._job is not None and history.cancelled_at(self._job.id) is not None

    def _list(self, job: history.Job) -> None:
        is_new, self._job = self._job is None, job
        self._save(job)
        if is_new and self._on_listed is not None:
            self._on_listed(job.id)

    def _save(self, job: history.Job) -> None:
        try:
            job.save()
            if surplus := set(history.job_ids()[: -history.MOST_JOBS]):
                for job_id in surplus - {job.id, *(record.job for record in live_records())}:
                    history.forget(job_id)
        except OSError as error:  # A full disk or a read-only home is no reason to lose the job itself.
            if not self._has_complained:
                _log.warning("%s", plain(f"the history in {history.folder()} cannot be written: {error.strerror}"))
            self._has_complained = True
