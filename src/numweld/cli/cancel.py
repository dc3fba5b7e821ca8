"""`numweld cancel`: end your own jobs, whether they are running or waiting."""

import os

import click

from numweld.leases import jobs


@click.command("cancel")
@click.argument("job_ids", metavar="ID...", nargs=-1, type=click.IntRange(min=1))
@click.option("--all", "everything", is_flag=True, help="Cancel all of your jobs and leases on this machine.")
def command(job_ids: tuple[int, ...], everything: bool) -> None:
    """End your own jobs, running or waiting.

    Their processes get SIGTERM, and SIGKILL if they are still there after 10 s.
    """
    if everything == bool(job_ids):
        raise click.UsageError("give either the ids of jobs, as `numweld ps` shows them, or --all")
    live = jobs.live_jobs()
    jobs.check_known(job_ids, live, to="cancel it")
    for job_id in job_ids:
        if job_id not in live:
            click.echo(f"numweld: job {job_id} has already ended", err=True)
    own = {job_id for job_id, record in live.items() if record.uid == os.geteuid()}
    jobs.cancel(own if everything else own.intersection(job_ids))
