"""`numweld run`: run a NumPy script on numweld, on a leased GPU or on the CPU."""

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
from numweld.scripts.comparison import Comparison, compare
from numweld.scripts.device_choice import lease_for_script
from numweld.scripts.launch import Run, check_script, launch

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


@click.command("run", context_settings={"allow_interspersed_args": False, "show_default": True})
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
@click.argument("argv", metavar="SCRIPT [ARGS]...", nargs=-1, required=True, type=click.UNPROCESSED)
@click.pass_context
def command(
    context: click.Context,
    /,
    argv: tuple[str, ...],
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

    That holds in the script and the modules beside it, and never in installed libraries. It takes a free GPU, or the
    CPU if there is none. Options go before SCRIPT. Standard output is the script's alone.
    """
    if not compared and any(context.get_parameter_source(x) is ParameterSource.COMMANDLINE for x in ("rtol", "atol")):
        raise click.UsageError("--rtol and --atol need --compare")
    if report_file is not None and timeout is None:
        raise click.UsageError("--report needs --timeout")
    try:
        check_script(argv[0])  # Before hours in the queue, not after.
    except ScriptError as error:
        raise click.UsageError(str(error)) from None
    for flag, file in (("--trace", trace), ("--report", report_file)):
        if file is not None and file.exists() and file.samefile(argv[0]):
            raise click.UsageError(f"{flag} would write over the script")
    show_lease_messages()
    request |= {"command": argv, "timeout": timeout and (timeout + _REPORT_SECONDS) * (2 if compared else 1)}
    try:
        lease, variables = lease_for_script(os.path.basename(argv[0])[:200] if name is None else name, **request)
    except KeyboardInterrupt:
        exit_like(-signal.SIGINT)

    reports = []

    def runner(program: Sequence[str]) -> int:
        if timeout is None:
            return run_command(lease, program, variables)
        from numweld.tasks.command import (
            supervise_command,
        )  # It loads NumPy, which this process otherwise does without.

        status, report = supervise_command(
            lease, program, variables, task=os.path.basename(argv[0])[:200], timeout=timeout
        )
        if report is not None:
            reports.append(report)
            show_report(report, report_file)
        return status

    measure = profiled or as_json or trace is not None
    with lease:
        comparison = compare(runner, argv, trace, rtol, atol) if compared else None
        run = comparison.ours if comparison else launch(runner, argv, measure=measure, trace=trace)
        timed_out = lease.expired is not None or any(report.outcome == "timeout" for report in reports)
        lease.status = TIMED_OUT if timed_out else comparison.status if comparison else run.status
    if as_json:
        document = _document(run, comparison, profiled) | ({"status": TIMED_OUT} if timed_out else {})
        document["report"] = json.loads(reports[0].to_json()) if reports else None
        click.echo("\n" + json.dumps(document), err=True)
    elif measure and run.report is None:
        click.echo("numweld: there is no profile, since the script's process ended abruptly", err=True)
    elif profiled and run.report:
        click.echo("\n" + run.report["table"], err=True)
    if comparison and not as_json:
        click.echo("\n" + comparison.table(), err=True)
    exit_like(lease.status)


def _document(run: Run, comparison: Comparison | None, profiled: bool) -> dict[str, Any]:
    fields = ["device", "seconds", "phases", "kernels", "compiles", "fallbacks", *["table"] * profiled]
    measured = {field: run.report and run.report[field] for field in fields}
    return {
        "version": _REPORT_VERSION,
        "status": run.status,
        **measured,
        "comparison": comparison and comparison.facts(),
    }
