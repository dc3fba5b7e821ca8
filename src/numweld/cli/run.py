"""`numweld run`: run a NumPy script on numweld, on a leased GPU or on the CPU."""

import itertools
import json
import os
import signal
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from numweld.cli._deadlines import SECONDS, TIMED_OUT, show_report
from numweld.cli._lease_options import choice_options, lease_options, show_lease_messages
from numweld.errors import ScriptError
from numweld.leases import exit_like, run_command
from numweld.leases.wording import plain
from numweld.scripts import program
from numweld.scripts.comparison import Comparison, compare
from numweld.scripts.device_choice import lease_for_script
from numweld.scripts.launch import Run, check_script, launch
from numweld.scripts.project import Project, find_project

_REPORT_VERSION = 1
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
    help="Run it on NumPy too, and compare the printed numbers and the times. The script runs twice.",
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
    request |= {"command": argv, "timeout": timeout and (timeout + _REPORT_SECONDS) * (2 if compared else 1)}
    try:
        lease, variables = lease_for_script(program.name_of(argv) if name is None else name, **request)
    except KeyboardInterrupt:
        exit_like(-signal.SIGINT)

    reports = []

    def runner(words: Sequence[str]) -> int:
        if timeout is None:
            return run_command(lease, words, variables)
        from numweld.tasks.command import supervise_command  # It loads NumPy, which nothing else here needs.

        status, report = supervise_command(lease, words, variables, task=program.name_of(argv), timeout=timeout)
        if report is not None:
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
        lease.status = TIMED_OUT if timed_out else comparison.status if comparison else run.status
    if as_json:
        document = _document(run, comparison, profiled) | ({"status": TIMED_OUT} if timed_out else {})
        document["report"] = json.loads(reports[0].to_json()) if reports else None
        click.echo("\n" + json.dumps(document), err=True)
    elif measure and run.report is None:
        click.echo("numweld: there is no profile, since the script's process ended abruptly", err=True)
    elif profiled and run.report:
        if run.report["left_alone"]:
            click.echo("\n" + _left_alone(run.report["left_alone"], "CuPy" if cupy else "NumPy"), err=True)
        click.echo("\n" + run.report["table"], err=True)
    if comparison and not as_json:
        click.echo("\n" + comparison.table(), err=True)
    exit_like(lease.status)


def _checked(argv: Sequence[str], include: Sequence[str], exclude: Sequence[str]) -> Project:
    """The program's project, once both are known to make sense."""
    if tuple(argv) in (("-m",), ("-c",)):
        raise click.UsageError(f"{argv[0]} needs {'a module' if argv[0] == '-m' else 'the code to run'} after it")
    if argv[0] == "-m":
        program.check_module(argv[1])  # Python's status for this is 1, and not that of a usage error.
    try:
        if program.is_file(argv):
            check_script(argv[0])
        project = find_project(program.folder_of(argv), include, exclude)
    except ScriptError as error:
        raise click.UsageError(str(error)) from None
    for name in include:
        if not program.is_importable(name, project.folder):  # Not an error, since the script may extend the path.
            click.echo(f"numweld: --include names {name!r}, but no such package is on Python's path", err=True)
    return project


def _left_alone(modules: Sequence[str], library: str) -> str:
    """Several modules of one package are shown as that package."""
    packages = [list(group) for _, group in itertools.groupby(modules, lambda name: name.partition(".")[0])]
    names = [x[0] if len(x) == 1 else f"{x[0].partition('.')[0]} ({len(x)} modules)" for x in packages]
    return f"Left on {library}: {plain(', '.join(names))}.\n`--include PACKAGE` runs one on numweld."


def _document(run: Run, comparison: Comparison | None, profiled: bool) -> dict[str, Any]:
    fields = ["device", "seconds", "phases", "kernels", "compiles", "fallbacks", "left_alone", *["table"] * profiled]
    measured = {field: run.report and run.report[field] for field in fields}
    return {
        "version": _REPORT_VERSION,
        "status": run.status,
        **measured,
        "comparison": comparison and comparison.facts(),
    }
