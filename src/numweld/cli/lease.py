"""`numweld lease`: run any program on leased GPUs."""

import math
import os
import shutil
import signal
from typing import Any

import click

from numweld.cli._deadlines import SECONDS, TIMED_OUT
from numweld.cli._lease_options import choice_options, lease_options
from numweld.leases import exit_like, run_command
from numweld.leases.background import fork_job
from numweld.leases.grants import grant
from numweld.leases.messages import show_lease_messages
from numweld.leases.request import checked_request


class _CannotStart(click.ClickException):
    exit_code = 126  # This and the next are what a shell would give.


class _NotFound(click.ClickException):
    exit_code = 127


@click.command("lease", context_settings={"allow_interspersed_args": False})
@lease_options
@choice_options
@click.option("--timeout", type=SECONDS, help="End the job this long after it has started, and exit with 124.")
@click.option("--background", "-b", is_flag=True, help="Queue the job, print its id and return. Output goes to a log.")
@click.argument("program", metavar="-- COMMAND...", nargs=-1, required=True, type=click.UNPROCESSED)
def command(program: tuple[str, ...], name: str | None, background: bool, **options: Any) -> None:
    """Run any program on leased GPUs.

    The program sees only its own GPUs, through CUDA_VISIBLE_DEVICES. Signals and the exit status pass through.
    """
    _check_startable(program[0])  # Before hours in the queue, not after.
    show_lease_messages()
    if background and options["wait"] is None and options["fallback"] != "cpu":
        options["wait"] = math.inf
    name = os.path.basename(program[0])[:200] if name is None else name
    request = checked_request(name, **options, command=program, for_command=True)
    try:
        lease = grant(request, fork_job() if background else None)
    except KeyboardInterrupt:
        exit_like(-signal.SIGINT)
    with lease:
        try:
            status = run_command(lease, program)
        except OSError as error:
            raise _CannotStart(f"{program[0]!r} could not be started: {error.strerror}") from None
    exit_like(TIMED_OUT if lease.expired else status)


def _check_startable(program: str) -> None:
    if shutil.which(program) is None:
        if os.sep in program and os.path.exists(program):
            raise _CannotStart(f"{program!r} is not an executable file")
        raise _NotFound(f"{program!r}: command not found")
