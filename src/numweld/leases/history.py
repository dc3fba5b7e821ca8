"""Each user's own jobs, past and present, with the logs of those in the background. Nobody else can read them."""

import json
import os
import re
import time
from contextlib import suppress
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path

from numweld.errors import LeaseError

VERSION = 1
MOST_JOBS = 1000
_NAME = re.compile(r"([0-9]+)\.json")


@dataclass
class Job:
    """Times are in seconds since the epoch."""

    id: int
    name: str
    command: str
    pid: int = field(default_factory=os.getpid)
    # waiting, running, done, failed, refused, timeout, idle, cancelled, or lost, which `jobs.own_jobs` works out.
    state: str = "waiting"
    gpus: list[int] = field(default_factory=list)
    submitted: float = field(default_factory=time.time)
    started: float | None = None
    ended: float | None = None
    status: int | None = None  # Its exit status, or minus the signal that killed it.

    def save(self) -> None:
        folder().mkdir(mode=0o700, parents=True, exist_ok=True)
        draft = path_of(self.id, "new")
        draft.write_text(json.dumps({"version": VERSION, **asdict(self)}))
        draft.replace(path_of(self.id, "json"))


def folder() -> Path:
    """One for each machine, since homes are often shared between them."""
    import platformdirs

    return platformdirs.user_state_path("numweld") / "jobs" / os.uname().nodename


def path_of(job_id: int, suffix: str) -> Path:
    return folder() / f"{job_id}.{suffix}"


def job_ids() -> list[int]:
    """Oldest first."""
    with suppress(OSError):
        return sorted(int(match[1]) for name in os.listdir(folder()) if (match := _NAME.fullmatch(name)))
    return []


def load(job_id: int) -> Job | None:
    """None for a job that is not there, or whose file was cut short, as by a power failure."""
    try:
        stored = json.loads(path_of(job_id, "json").read_bytes())
        version = stored["version"]
        if version == VERSION:
            return Job(**{each.name: stored[each.name] for each in fields(Job)})
    except (OSError, ValueError, LookupError, TypeError):
        return None
    raise LeaseError(f"job {job_id} was saved in version {version!r}, and this numweld reads version {VERSION}")


def mark_cancelled(job_id: int) -> None:
    """In a file of its own, since the job's process rewrites its entry, or may be killed before it can."""
    with suppress(OSError):  # Cancelling matters more.
        path_of(job_id, "cancelled").touch()


def cancelled_at(job_id: int) -> float | None:
    with suppress(OSError):
        return path_of(job_id, "cancelled").stat().st_mtime
    return None


def forget(job_id: int) -> None:
    for suffix in ("log", "cancelled", "new", "json"):
        path_of(job_id, suffix).unlink(missing_ok=True)
