"""`numweld history`: your jobs on this machine, with their GPUs, times and exit status."""

import json
import time
from dataclasses import asdict

import click

from numweld.cli._tables import Row, command_text, new_console, optional, table
from numweld.leases import history, jobs
from numweld.leases.wording import duration, ending_text


@click.command("history")
@click.option("--last", "-n", type=click.IntRange(min=1), metavar="N", help="Only the newest N jobs.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def command(last: int | None, as_json: bool) -> None:
    """Show your jobs on this machine, oldest first, with their GPUs, times and exit status."""
    found = jobs.own_jobs(history.job_ids()[-last if last else 0 :])
    if as_json:
        listed = [asdict(job) | {"log": _log(job)} for job in found]
        click.echo(json.dumps({"version": history.VERSION, "jobs": listed}, indent=2))
    elif found:
        new_console().print(table([_row(job) for job in found]))
    else:
        click.echo("You have run no job on this machine.")


def _log(job: history.Job) -> str | None:
    path = history.path_of(job.id, "log")
    return str(path) if path.exists() else None


def _row(job: history.Job) -> Row:
    end = time.time() if job.state in ("waiting", "running") else job.ended
    return {
        "ID": str(job.id),
        "State": ending_text(job.state, job.status),
        "GPUs": ",".join(map(str, job.gpus)) or ("cpu" if job.started else ""),
        "Submitted": time.strftime("%b %d %H:%M", time.localtime(job.submitted)),
        "Waited": optional(lambda until: duration(until - job.submitted), job.started or end),
        "Ran": optional(duration, job.started and end and end - job.started),
        "Command": command_text(job.name, job.command),
    }
