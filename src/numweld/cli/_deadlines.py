"""What the commands with a deadline share: reading one, and showing the report when it passes."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from numweld.leases.durations import parse_duration, parse_limit
from numweld.leases.journal import TIMED_OUT
from numweld.leases.wording import plain

if TYPE_CHECKING:
    from numweld.tasks import Report

__all__ = ["DURATION", "SECONDS", "TIMED_OUT", "show_report"]


class _Duration(click.ParamType):  # type: ignore[type-arg]  # generic only in newer clicks
    name = "duration"

    def __init__(self, parse: Callable[[object], float]) -> None:
        self._parse = parse

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> float:
        try:
            return self._parse(value)
        except ValueError as error:
            self.fail(str(error), param, ctx)


DURATION = _Duration(parse_duration)
SECONDS = _Duration(parse_limit)  # above 0


def show_report(report: "Report", path: Path | None) -> None:
    click.echo(f"numweld: {report}", err=True)
    if path is not None:
        try:
            report.save(path)
        except OSError as error:
            click.echo(plain(f"numweld: the report cannot be saved as {path}: {error.strerror}"), err=True)
