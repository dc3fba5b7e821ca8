"""What the commands with a deadline share: reading one, and showing the report when it passes."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from numweld.leases.wording import plain

if TYPE_CHECKING:
    from numweld.tasks import Report


class _Seconds(click.ParamType):  # type: ignore[type-arg]  # generic only in newer clicks
    name = "seconds"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> float:
        try:
            if float(value) > 0:
                return float(value)
        except ValueError:
            pass
        self.fail(f"expected a number of seconds above 0, got {value!r}", param, ctx)


SECONDS = _Seconds()
TIMED_OUT = 124  # the exit status, as timeout(1) has it


def show_report(report: "Report", path: Path | None) -> None:
    click.echo(f"numweld: {report}", err=True)
    if path is not None:
        try:
            report.save(path)
        except OSError as error:
            click.echo(plain(f"numweld: the report cannot be saved as {path}: {error.strerror}"), err=True)
