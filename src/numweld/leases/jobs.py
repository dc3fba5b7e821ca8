"""What a user can do with jobs by their ids: look them up, wait for them, cancel them and read their logs."""

import os
import signal
import time
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace

from numweld.errors import LeaseError
from numweld.leases import history
from numweld.leases.folder import live_records
from numweld.leases.history import Job
from numweld.leases.members import CANCEL_GRACE, end, members, send
from numweld.leases.records import Record
from numweld.leases.wording import plain, user_name

_NAP = 0.2
_WIND_UP_SECONDS = 3.0  # For `numweld lease` to note its command's status, and for SIGKILL to work.


def live_jobs() -> dict[int, Record]:
    """Every user's jobs that are waiting or running."""
    records = sorted(live_records(), key=lambda record: record.state == "holding")  # While served, a job has both.
    return {record.job: record for record in records if record.job is not None}


def own_jobs(job_ids: Iterable[int]) -> list[Job]:
    """This user's history of these jobs. One that could not note its own end was cancelled, or else is lost."""
    live, jobs = live_jobs(), []
    for job in filter(None, map(history.load, job_ids)):
        if not is_the_same(job, live.get(job.id)):
            if (cancelled := history.cancelled_at(job.id)) is not None:
                job = replace(job, state="cancelled", ended=job.ended or cancelled)
            elif job.ended is None and not is_the_same(job, live_jobs().get(job.id)):  # It may have just arrived.
                job = history.load(job.id) or job
                job = job if job.ended else replace(job, state="lost")
        jobs.append(job)
    return jobs


def is_the_same(job: Job | None, record: Record | None) -> bool:
    """Ids start again after a boot, so a live job may have the id of an old one in this user's history."""
    return job is not None and record is not None and (record.uid, record.pid) == (os.geteuid(), job.pid)


def check_known(job_ids: Iterable[int], live: dict[int, Record], *, to: str | None = None) -> None:
    """With `to`, which says what is to be done, the jobs must also be this user's."""
    for job_id in job_ids:
        record = live.get(job_id)
        if record is None and history.load(job_id) is None:
            raise LeaseError(f"there is no job {job_id} in `numweld ps` or in your `numweld history`")
        if to is not None and record is not None and record.uid != os.geteuid():
            raise LeaseError(f"job {job_id} is {plain(user_name(record.uid))}'s, and only its owner can {to}")


def wait_for(job_ids: Collection[int], seconds: float = float("inf")) -> bool:
    """Whether they have all ended in time."""
    give_up = time.monotonic() + seconds
    while not live_jobs().keys().isdisjoint(job_ids):
        if time.monotonic() > give_up:
            return False
        time.sleep(_NAP)
    return True


def cancel(job_ids: Collection[int]) -> None:
    """End these jobs of this user's, and all that they started."""

    def records(*states: str) -> list[Record]:
        return [record for record in live_jobs().values() if record.job in job_ids and record.state in states]

    def end_all(chosen: list[Record], spared: Collection[int] = ()) -> None:
        ids = {record.id for record in chosen}
        send(signal.SIGCONT, [each for each in members(ids) if each.pid in spared])
        end(lambda: [each for each in members(ids) if each.pid not in spared], CANCEL_GRACE, _WIND_UP_SECONDS)

    runners = {each.pid: job for each in records("waiting", "holding") if is_the_same(job := _entry(each), each)}
    for job in filter(None, runners.values()):
        history.mark_cancelled(job.id)
    end_all(records("waiting"))  # First, or they would start on the GPUs that the others give up.
    end_all(records("holding"), spared=runners)
    if not wait_for(job_ids, _WIND_UP_SECONDS):
        end_all(records("waiting", "holding"))
    if not wait_for(job_ids, _WIND_UP_SECONDS):
        left = ", ".join(f"job {record.job} (pid {record.pid})" for record in records("waiting", "holding"))
        raise LeaseError(f"{left} did not end: it may be in another container, run as another user, or be stuck")


def read_log(job_id: int, *, follow: bool) -> Iterator[bytes]:
    """With `follow`, it goes on until the job has ended."""
    try:
        with history.path_of(job_id, "log").open("rb") as log:
            while True:
                is_last = not follow or job_id not in live_jobs()
                yield from iter(lambda: log.read(2**16), b"")
                if is_last:
                    return
                time.sleep(_NAP)
    except FileNotFoundError:
        raise LeaseError(f"job {job_id} has no log: only jobs started with --background have one") from None


def _entry(record: Record) -> Job | None:
    return None if record.job is None else history.load(record.job)
