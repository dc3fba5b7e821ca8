"""The flags of every command that takes a lease."""

import logging
from collections.abc import Callable
from typing import Any, TypeVar

import click

from numweld.settings import parse_size

F = TypeVar("F", bound=Callable[..., Any])


def _budget(context: click.Context, parameter: click.Parameter, text: str | None) -> int | None:
    if text is None:
        return None
    try:
        size = parse_size(text)
    except (ValueError, OverflowError):
        raise click.BadParameter(f"expected a size such as 512MB or 20GB, got {text!r}") from None
    if size < 10**6:
        raise click.BadParameter(f"{text!r} is under 1MB; give a size with its unit, such as 20GB")
    return size


_OPTIONS = (
    click.option("--name", metavar="NAME", help="What others see in `numweld ps`.  [default: the program's name]"),
    click.option("--gpus", type=click.IntRange(min=0), default=1, show_default=True, metavar="N", help="GPUs to take."),
    click.option("--memory", callback=_budget, metavar="SIZE", help="Take only this much of each GPU, such as 20GB."),
    click.option(
        "--wait", type=click.FloatRange(min=0), metavar="SECONDS", help="Queue for this long; inf is allowed."
    ),
    click.option("--fallback", type=click.Choice(["cpu"]), help="Run on the CPU if the GPUs cannot be had."),
)


def lease_options(function: F) -> F:
    """Adds the parameters `name` (None unless given), `gpus`, `memory`, `wait` and `fallback`."""
    for option in reversed(_OPTIONS):
        function = option(function)
    return function


def show_lease_messages() -> None:
    """Say on standard error why a job is waiting, or is on the CPU."""
    log = logging.getLogger("numweld.leases")
    if not log.handlers:
        handler = logging.StreamHandler()
        handler.setFormatter(logging.Formatter("numweld: %(message)s"))
        log.addHandler(handler)
        log.setLevel(logging.INFO)
