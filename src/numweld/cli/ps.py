"""`numweld ps`: who holds which GPU, and who is waiting."""

import json
import time
from contextlib import suppress
from typing import Any

import click
from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.table import Column, Table
from rich.text import Text

from numweld.leases.status import machine_status
from numweld.leases.wording import amount, duration, plain
from numweld.settings import format_size

_REFRESH_SECONDS = 1.0
_UNWRAPPED_WIDTH = 1000


@click.command("ps")
@click.option("--watch", is_flag=True, help="Refresh every second, until Ctrl-C.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON; with --watch, one line a second.")
def command(watch: bool, as_json: bool) -> None:
    """Show each GPU's memory, load and holders, then the queue."""
    console = Console()
    if not console.is_terminal:
        console.width = _UNWRAPPED_WIDTH  # A wrapped name could not be found by grep.
    with suppress(KeyboardInterrupt):
        if watch and console.is_terminal and not as_json:
            with Live(console=console, auto_refresh=False) as live:
                while True:
                    live.update(_render(machine_status()), refresh=True)
                    time.sleep(_REFRESH_SECONDS)
        while True:
            if as_json:
                click.echo(json.dumps(machine_status(), indent=None if watch else 2))
            else:
                console.print(_render(machine_status()))
            if not watch:
                return
            time.sleep(_REFRESH_SECONDS)


def _render(status: dict[str, Any]) -> RenderableType:
    if not status["gpus"]:
        return Text("No GPU was found on this machine, so jobs run on the CPU.")
    gpus = _table("GPU", "Name", "Memory", "Load", "Holders", "Unleased")
    for gpu in status["gpus"]:
        memory = f"{_size(gpu['memory_used'])} of {_size(gpu['memory'])}"
        load = "unknown" if gpu["load"] is None else f"{gpu['load']}%"
        holders = [_holder(holder) for holder in gpu["holders"]] or ["none" if gpu["unleased"] else "free"]
        unleased = ["unknown"] if gpu["unleased"] is None else [_process(each) for each in gpu["unleased"]] or ["none"]
        _add_row(gpus, [str(gpu["index"])], [gpu["name"]], [memory], [load], holders, unleased)
    if not status["queue"]:
        return Group(gpus, Text("\nNo job is waiting."))
    queue = _table("Queue", "Name", "User", "Asks for", "Waited")
    for place, job in enumerate(status["queue"], 1):
        cells = str(place), job["name"], job["user"], amount(job["gpus"], job["memory"]), duration(job["age"])
        _add_row(queue, *([cell] for cell in cells))
    return Group(gpus, Text(), queue)


def _table(*headings: str) -> Table:
    return Table(*(Column(heading, overflow="fold") for heading in headings), box=None, pad_edge=False)


def _add_row(table: Table, *cells: list[str]) -> None:
    """Each cell is a list of lines. As `Text`, nothing in a name is taken for markup."""
    table.add_row(*(Text("\n".join(map(plain, lines))) for lines in cells))


def _holder(holder: dict[str, Any]) -> str:
    facts = [holder["user"], duration(holder["age"])]
    if holder["memory"] is not None:
        facts.append(format_size(holder["memory"]))
    if holder["within"] is not None:
        facts.append(f"within {holder['within']}")
    return f"{holder['name']} ({', '.join(facts)})"


def _process(process: dict[str, Any]) -> str:
    return f"pid {process['pid']} ({process['user'] or 'unknown user'}, {_size(process['memory'])})"


def _size(size: int | None) -> str:
    return "unknown" if size is None else format_size(size)
