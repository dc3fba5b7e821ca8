"""`numweld logs`: what one of your background jobs has printed."""

from contextlib import suppress

import click

from numweld.leases import jobs


@click.command("logs")
@click.argument("job_id", metavar="ID", type=click.IntRange(min=1))
@click.option("--follow", "-f", is_flag=True, help="Go on printing until the job ends.")
def command(job_id: int, follow: bool) -> None:
    """Print the output of one of your background jobs."""
    jobs.check_known([job_id], jobs.live_jobs(), to="read its log")
    with suppress(KeyboardInterrupt):
        for chunk in jobs.read_log(job_id, follow=follow):
            click.echo(chunk, nl=False)
