"""What `numweld run` reports once the script has ended, as text and as JSON."""

import itertools
from collections.abc import Sequence
from typing import Any

import click

from numweld.leases.wording import plain
from numweld.scripts.comparison import Comparison
from numweld.scripts.launch import Run

_REPORT_VERSION = 1


def show_run(run: Run, comparison: Comparison | None, measured: bool, profiled: bool, cupy: bool) -> None:
    if measured and run.report is None:
        click.echo("numweld: there is no profile, since the script's process ended abruptly", err=True)
    elif profiled and run.report:
        if run.report["left_alone"]:
            click.echo("\n" + _left_alone(run.report["left_alone"], "CuPy" if cupy else "NumPy"), err=True)
        click.echo("\n" + run.report["table"], err=True)
    if comparison:
        click.echo("\n" + comparison.table(), err=True)


def _left_alone(modules: Sequence[str], library: str) -> str:
    """Several modules of one package are shown as that package."""
    packages = [list(group) for _, group in itertools.groupby(modules, lambda name: name.partition(".")[0])]
    names = [x[0] if len(x) == 1 else f"{x[0].partition('.')[0]} ({len(x)} modules)" for x in packages]
    return f"Left on {library}: {plain(', '.join(names))}.\n`--include PACKAGE` runs one on numweld."


def run_document(run: Run, comparison: Comparison | None, profiled: bool) -> dict[str, Any]:
    fields = ["device", "seconds", "phases", "kernels", "compiles", "fallbacks", "left_alone", *["table"] * profiled]
    measured = {field: run.report and run.report[field] for field in fields}
    return {
        "version": _REPORT_VERSION,
        "status": run.status,
        **measured,
        "comparison": comparison and comparison.facts(),
    }
