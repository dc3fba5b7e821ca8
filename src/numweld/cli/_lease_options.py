"""The flags of every command that takes a lease."""

import functools
import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

import click

from numweld.cli._deadlines import DURATION, SECONDS
from numweld.settings import parse_size

F = TypeVar("F", bound=Callable[..., Any])


def _size(context: click.Context, parameter: click.Parameter, text: str | None) -> int | None:
    if text is None:
        return None
    try:
        size = parse_size(text)
    except (ValueError, OverflowError):
        raise click.BadParameter(f"expected a size such as 512MB or 20GB, got {text!r}") from None
    if size < 10**6:
        raise click.BadParameter(f"{text!r} is under 1MB; give a size with its unit, such as 20GB")
    return size


def _count(context: click.Context, parameter: click.Parameter, text: str | None) -> int | str | None:
    if text is None or text.lower() == "all":
        return text and "all"
    with suppress(ValueError):
        if int(text) >= 0:
            return int(text)
    raise click.BadParameter(f"expected a whole number, 0 or more, or all, got {text!r}")


def _indices(context: click.Context, parameter: click.Parameter, text: str | None) -> list[int] | None:
    if text is not None and not re.fullmatch(r"\s*[0-9]{1,9}\s*(,\s*[0-9]{1,9}\s*)*", text):
        raise click.BadParameter(f"expected an index as `numweld ps` shows it, or several such as 0,2, got {text!r}")
    return None if text is None else sorted(set(map(int, text.split(","))))


def _all_of(*options: Callable[[Any], Any]) -> Callable[[F], F]:
    return lambda function: functools.reduce(lambda decorated, option: option(decorated), reversed(options), function)


# Adds the parameters `name`, `gpus`, `memory`, `wait` and `fallback`, each None unless given.
lease_options = _all_of(
    click.option("--name", metavar="NAME", help="What others see in `numweld ps`.  [default: the program's name]"),
    click.option("--gpus", callback=_count, metavar="N", help="GPUs to take, or all.  [default: 1]"),
    click.option("--memory", callback=_size, metavar="SIZE", help="Take only this much of each GPU, such as 20GB."),
    click.option("--wait", type=DURATION, help="Queue for this long, such as 90, 30m, 2h or inf."),
    click.option(
        "--fallback",
        type=click.Choice(["cpu", "none"]),
        help="cpu: run there if the GPUs cannot be had. none: never, even on a machine with no GPU.",
    ),
)

# Adds the parameters `kind`, `min_memory`, `index`, `share` and `idle_timeout`.
choice_options = _all_of(
    click.option("--kind", metavar="NAME", help="Only GPUs with this in their name, such as H100."),
    click.option("--min-memory", callback=_size, metavar="SIZE", help="Only GPUs with at least this much memory."),
    click.option("--index", callback=_indices, metavar="0,2", help="Only these GPUs; all of them without --gpus."),
    click.option("--share", is_flag=True, help="Accept a GPU that a process without a lease is computing on."),
    click.option("--idle-timeout", type=SECONDS, help="End the job once its GPUs have been idle for this long."),
)
