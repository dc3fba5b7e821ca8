"""`numweld lease`: run any program on leased GPUs."""

import os
import shutil
import signal

import click

from numweld.cli._lease_options import lease_options, show_lease_messages
from numweld.leases import acquire_for_command, exit_like, run_command


class _CannotStart(click.ClickException):
    exit_code = 126  # This and the next are what a shell would give.


class _NotFound(click.ClickException):
    exit_code = 127


@click.command("lease", context_settings={"allow_interspersed_args": False})
@lease_options
@click.argument("program", metavar="-- COMMAND...", nargs=-1, required=True, type=click.UNPROCESSED)
def command(
    program: tuple[str, ...], name: str | None, gpus: int, memory: int | None, wait: float | None, fallback: str | None
) -> None:
    """Run any program on leased GPUs.

    The program sees only its own GPUs, through CUDA_VISIBLE_DEVICES. Signals and the exit status pass through.
    """
    _check_startable(program[0])  # Before hours in the queue, not after.
    show_lease_messages()
    name = os.path.basename(program[0]) if name is None else name
    try:
        lease = acquire_for_command(name, gpus, memory=memory, wait=wait, fallback=fallback)
    except KeyboardInterrupt:
        exit_like(-signal.SIGINT)
    with lease:
        try:
            status = run_command(lease, program)
        except OSError as error:
            raise _CannotStart(f"{program[0]!r} could not be started: {error.strerror}") from None
    exit_like(status)


def _check_startable(program: str) -> None:
    if shutil.which(program) is None:
        if os.sep in program and os.path.exists(program):
            raise _CannotStart(f"{program!r} is not an executable file")
        raise _NotFound(f"{program!r}: command not found")
