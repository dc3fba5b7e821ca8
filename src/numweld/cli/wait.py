"""`numweld wait`: wait until jobs have ended, and exit as the first one that failed."""

import signal
import sys

import click

from numweld.errors import LeaseError
from numweld.leases import exit_like, history, jobs
from numweld.leases.lease import inherited
from numweld.leases.wording import ending_text


@click.command("wait")
@click.argument("job_ids", metavar="[ID]...", nargs=-1, type=click.IntRange(min=1))
def command(job_ids: tuple[int, ...]) -> None:
    """Wait until these jobs have ended, or with no ID, all of your commands that are running or waiting.

    Exits with the status of the first of them that failed.
    """
    live = jobs.live_jobs()
    jobs.check_known(job_ids, live)
    own = {job_id for job_id, record in live.items() if jobs.is_the_same(history.load(job_id), record)}
    enclosing = {job_id for job_id, record in live.items() if record.id in inherited()}
    if endless := enclosing.intersection(job_ids):
        raise LeaseError(f"this command runs under job {min(endless)}, so it cannot wait for it")
    job_ids = job_ids or tuple(sorted(own - enclosing))
    try:
        jobs.wait_for(job_ids)
    except KeyboardInterrupt:
        exit_like(-signal.SIGINT)
    # How another user's job ended is not known, nor is a status kept for a lease that was taken in Python.
    ended = jobs.own_jobs(job_id for job_id in job_ids if job_id in own or job_id not in live)
    failed = [job for job in ended if job.state != "done"]
    for job in failed:
        click.echo(f"numweld: job {job.id}: {ending_text(job.state, job.status)}", err=True)
    status = (failed[0].status or 1) if failed else 0
    sys.exit(status if status >= 0 else 128 - status)
