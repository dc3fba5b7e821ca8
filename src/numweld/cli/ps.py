"""`numweld ps`: who holds which GPU, and who is waiting."""

import json
import time
from contextlib import suppress
from typing import Any

import click
from rich.console import Group, RenderableType
from rich.live import Live
from rich.text import Text

from numweld.cli._tables import Row, command_text, new_console, optional, table
from numweld.leases.status import machine_status
from numweld.leases.wording import amount, duration
from numweld.settings import format_size

_REFRESH_SECONDS = 1.0


@click.command("ps")
@click.option("--watch", is_flag=True, help="Refresh every second, until Ctrl-C.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON; with --watch, one line a second.")
def command(watch: bool, as_json: bool) -> None:
    """Show each GPU's memory, load and holders, then the jobs that are running and waiting."""
    console = new_console()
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
    gpus = Text("No GPU was found on this machine, so jobs run on the CPU.")
    jobs = _jobs(status)
    return Group(
        table([_gpu(gpu) for gpu in status["gpus"]]) if status["gpus"] else gpus,
        Text(),
        table(jobs) if jobs else Text("No job is running or waiting."),
    )


def _gpu(gpu: dict[str, Any]) -> Row:
    holders = [_holder(holder) for holder in gpu["holders"]]
    if kept := gpu["kept_for"]:
        unneeded = [f"not needed for {duration(kept['needed_in'])}"] if kept["needed_in"] > 1 else []
        holders.append(f"kept for {_named(kept, unneeded)}")
    return {
        "GPU": str(gpu["index"]),
        "Name": gpu["name"],
        "Memory": f"{_size(gpu['memory_used'])} of {_size(gpu['memory'])}",
        "Load": "unknown" if gpu["load"] is None else f"{gpu['load']}%",
        "Holders": holders or ("none" if gpu["unleased"] else "free"),
        "Unleased": "unknown" if gpu["unleased"] is None else [_process(each) for each in gpu["unleased"]] or "none",
    }


def _jobs(status: dict[str, Any]) -> list[Row]:
    """Those that are running, oldest first, and then the queue in its order."""
    holdings: dict[object, list[tuple[int, dict[str, Any]]]] = {}
    for gpu in status["gpus"]:
        for holder in gpu["holders"]:
            holdings.setdefault((holder["id"], holder["pid"], holder["age"]), []).append((gpu["index"], holder))
    running = [(job, "cpu") for job in status["cpu"]]
    for holding in holdings.values():
        sizes = [holder["memory_used"] for _, holder in holding]
        job = holding[0][1] | {"memory_used": None if None in sizes else sum(sizes)}
        running.append((job, ",".join(str(index) for index, _ in holding)))
    rows = [_job(job, "running", gpus) for job, gpus in sorted(running, key=lambda pair: -pair[0]["age"])]
    return rows + [_job(job, "waiting", amount(job["gpus"], job["memory"])) for job in status["queue"]]


def _job(job: dict[str, Any], state: str, gpus: str) -> Row:
    return {
        "ID": "-" if job["id"] is None else str(job["id"]),
        "State": "stopped" if job["stopped"] else state,
        "GPUs": gpus,
        "PID": str(job["pid"]),
        "User": job["user"],
        "Age": duration(job["age"]),
        "Limit": optional(duration, job["timeout"]),
        "Memory": optional(format_size, job.get("memory_used")),
        "Idle": optional(duration, job.get("idle")),
        "Command": command_text(job["name"], job["command"]),
    }


def _holder(holder: dict[str, Any]) -> str:
    facts = [] if holder["memory"] is None else [format_size(holder["memory"])]
    return _named(holder, facts if holder["within"] is None else [*facts, f"within {holder['within']}"])


def _named(job: dict[str, Any], facts: list[str]) -> str:
    number = [] if job["id"] is None else [f"job {job['id']}"]
    return f"{job['name']} ({', '.join([job['user'], *number, *facts])})"


def _process(process: dict[str, Any]) -> str:
    return f"pid {process['pid']} ({process['user'] or 'unknown user'}, {_size(process['memory'])})"


def _size(size: int | None) -> str:
    return "unknown" if size is None else format_size(size)
