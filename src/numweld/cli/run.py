"""`numweld run`: run a NumPy script on numweld, on a leased GPU or on the CPU."""

import functools
import json
import os
import signal
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from numweld.cli._deadlines import SECONDS, TIMED_OUT, show_report
from numweld.cli._lease_options import choice_options, lease_options
from numweld.cli._run_output import run_document, show_run
from numweld.errors import ScriptError
from numweld.leases import exit_like, run_command
from numweld.leases.messages import show_lease_messages
from numweld.scripts import program
from numweld.scripts.comparison import compare
from numweld.scripts.device_choice import lease_for_script
from numweld.scripts.launch import launch
from numweld.scripts.line_search import find_first_line
from numweld.scripts.project import Project, find_project

_REPORT_SECONDS = 5  # The lease's own limit comes this much after --timeout, so that the report is made first.


def _tolerance(context: click.Context, parameter: click.Parameter, value: float) -> float:
    if not 0 <= value < float("inf"):
        raise click.BadParameter(f"expected a finite number, 0 or more, got {value}")
    return value


def _writable(context: click.Context, parameter: click.Parameter, path: Path | None) -> Path | None:
    if path is not None and not (path.parent.is_dir() and (path.exists() or os.access(path.parent, os.W_OK))):
        raise click.BadParameter(f"{str(path.parent)!r} is not a folder that can be written to")
    return path


class _LikePython(click.Command):
    """Ends the options at `-m` or `-c`, as Python does: whatever follows is the program's."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        valued = {flag for x in self.params if isinstance(x, click.Option) and not x.is_flag for flag in x.opts}
        place = 0
        while place < len(args) and args[place].startswith("--") and args[place] != "--":
            place += 2 if args[place] in valued else 1
        if place < len(args) and args[place].startswith(("-m", "-c")):
            flag, joined = args[place][:2], args[place][2:]
            args = [*args[:place], "--", flag, *[joined] * bool(joined), *args[place + 1 :]]
        return super().parse_args(ctx, args)


@click.command("run", cls=_LikePython, context_settings={"allow_interspersed_args": False, "show_default": True})
@click.option("--include", multiple=True, metavar="PACKAGE", help="Accelerate this package too. May be repeated.")
@click.option("--exclude", multiple=True, metavar="PACKAGE", help="Leave this package on NumPy. May be repeated.")
@click.option("--cupy", is_flag=True, help="Run a CuPy script: `import cupy` means numweld, and NumPy stays NumPy.")
@click.option(
    "--compare",
    "compared",
    is_flag=True,
    help="Run it on NumPy too, and compare output and times. If they differ, run both again to find the line.",
)
@click.option("--rtol", default=1e-5, callback=_tolerance, help="The relative tolerance of --compare.")
@click.option("--atol", default=1e-12, callback=_tolerance, help="Its absolute tolerance.")
@click.option("--profile", "profiled", is_flag=True, help="Show the costliest kernels by line, and time by phase.")
@click.option(
    "--trace",
    type=click.Path(dir_okay=False, writable=True, path_type=Path),
    callback=_writable,
    help="Save the profile as a Chrome trace.",
)
@click.option("--timeout", type=SECONDS, help="End the script after this long, say where it was, and exit with 124.")
@click.option(
    "--report",
    "report_file",
    type=click.Path(dir_okay=False, writable=True, path_type=Path),
    callback=_writable,
    help="Save the report of a timeout or crash, for `numweld explain`.",
)
@click.option("--json", "as_json", is_flag=True, help="Report as JSON, on the last line of standard error.")
@lease_options
@choice_options
@click.argument(
    "argv", metavar="(SCRIPT | -m MODULE | -c CODE | -) [ARGS]...", nargs=-1, required=True, type=click.UNPROCESSED
)
@click.pass_context
def command(
    context: click.Context,
    /,
    argv: tuple[str, ...],
    include: tuple[str, ...],
    exclude: tuple[str, ...],
    cupy: bool,
    compared: bool,
    rtol: float,
    atol: float,
    profiled: bool,
    trace: Path | None,
    timeout: float | None,
    report_file: Path | None,
    as_json: bool,
    name: str | None,
    **request: Any,
) -> None:
    """Run a Python script with `import numpy` meaning numweld.

    That holds in the script, its project and editable installs, and in no other library unless it is included. It
    takes a free GPU, or the CPU if there is none. Options go before SCRIPT. Standard output is the script's alone.

    `numweld run -m pytest` checks numweld on your own tests.
    """
    if not compared and any(context.get_parameter_source(x) is ParameterSource.COMMANDLINE for x in ("rtol", "atol")):
        raise click.UsageError("--rtol and --atol need --compare")
    if report_file is not None and timeout is None:
        raise click.UsageError("--report needs --timeout")
    if compared and cupy:
        raise click.UsageError("--compare runs the script on NumPy too, so it cannot be used with --cupy")
    project = _checked(argv, include, exclude)  # Before hours in the queue, not after.
    for flag, file in (("--trace", trace), ("--report", report_file)):
        if file is not None and file.exists() and program.is_file(argv) and file.samefile(argv[0]):
            raise click.UsageError(f"{flag} would write over the script")
    show_lease_messages()
    request |= {"command": argv, "timeout": timeout and (timeout + _REPORT_SECONDS) * (4 if compared else 1)}
    try:
        lease, variables = lease_for_script(program.name_of(argv) if name is None else name, **request)
    except KeyboardInterrupt:
        exit_like(-signal.SIGINT)

    reports = []

    def runner(words: Sequence[str], is_reported: bool = True) -> int:
        if timeout is None:
            return run_command(lease, words, variables)
        from numweld.tasks.command import supervise_command  # It loads NumPy, which nothing else here needs.

        status, report = supervise_command(lease, words, variables, task=program.name_of(argv), timeout=timeout)
        if report is not None and is_reported:
            reports.append(report)
            show_report(report, report_file)
        return status

    measure = profiled or as_json or trace is not None
    with lease:
        comparison = compare(runner, argv, trace, rtol, atol, project) if compared else None
        if comparison:
            run = comparison.ours
        else:
            run = launch(runner, argv, project=project, cupy=cupy, measure=measure, trace=trace)
        timed_out = lease.expired is not None or any(report.outcome == "timeout" for report in reports)
        if not as_json:  # Before the search, which may be long.
            show_run(run, comparison, measure, profiled, cupy)
        search = None
        if comparison and comparison.differs and not timed_out:
            click.echo("numweld: running both again, line by line, to find where they first differ", err=True)
            search = find_first_line(functools.partial(runner, is_reported=False), argv, project, comparison)
        lease.status = TIMED_OUT if timed_out else comparison.status if comparison else run.status
        if search and search.killed == -signal.SIGINT:
            lease.status = search.killed
    if as_json:
        document: dict[str, Any] = run_document(run, comparison, profiled) | (
            {"status": TIMED_OUT} if timed_out else {}
        )
        document["report"] = json.loads(reports[0].to_json()) if reports else None
        if comparison:
            document["comparison"]["first_line"] = search and search.found
        click.echo("\n" + json.dumps(document), err=True)
    elif search:
        click.echo(search.describe(), err=True)
    exit_like(lease.status)


def _checked(argv: Sequence[str], include: Sequence[str], exclude: Sequence[str]) -> Project:
    """The program's project, once both are known to make sense."""
    if tuple(argv) in (("-m",), ("-c",)):
        raise click.UsageError(f"{argv[0]} needs {'a module' if argv[0] == '-m' else 'the code to run'} after it")
    if argv[0] == "-m":
        program.check_module(argv[1])  # Python's status for this is 1, and not that of a usage error.
    try:
        if program.is_file(argv):
            program.check_script(argv[0])
        project = find_project(program.folder_of(argv), include, exclude)
    except ScriptError as error:
        raise click.UsageError(str(error)) from None
    for flag, name in [("--include", name) for name in include] + [("--exclude", name) for name in exclude]:
        if not program.is_importable(name, project.folder):  # Not an error, since the script may extend the path.
            click.echo(f"numweld: {flag} names {name!r}, but no such package is on Python's path", err=True)
    return project
