"""`numweld infer`: classify photos with an ONNX model, in a supervised worker."""

import json
import sys
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import click
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

from numweld.cli._deadlines import SECONDS, TIMED_OUT, show_report
from numweld.cli._lease_options import lease_options, show_lease_messages
from numweld.errors import ModelError
from numweld.leases.wording import plain
from numweld.models import Task, photos
from numweld.models.classify import Verdict, classify
from numweld.models.hub import locate
from numweld.models.labels import labels_in_file, labels_in_model
from numweld.models.model import MODES
from numweld.models.session import DTYPES, ENGINES
from numweld.tasks import TaskCrash, TaskTimeout, Worker

_JSON_VERSION = 1
_PATH = click.Path(path_type=Path, readable=False)


def _pairs(context: click.Context, parameter: click.Parameter, texts: tuple[str, ...]) -> dict[str, str]:
    if wrong := [text for text in texts if "=" not in text[1:]]:
        raise click.BadParameter(f"expected KEY=VALUE, got {wrong[0]!r}")
    return dict(text.split("=", 1) for text in texts)


@click.command("infer")
@click.argument("source", metavar="MODEL")
@click.argument("images", metavar="IMAGE...", nargs=-1, required=True, type=_PATH)
@click.option("--mode", type=click.Choice(MODES), default="normal", help="Also time, or dump, each layer.")
@click.option("--timeout", type=SECONDS, default=20, show_default=True, help="The limit for each batch.")
@click.option("--batch", type=click.IntRange(min=1), default=8, show_default=True, metavar="N", help="Photos per run.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON document.")
@click.option("--labels", type=_PATH, metavar="FILE", help="One label a line.  [default: the model's own]")
@click.option("--dump", type=_PATH, default="numweld-dump", show_default=True, help="Where debug mode writes.")
@click.option("--report", type=_PATH, metavar="FILE", help="Save the report of a timeout or crash there.")
@click.option("--engine", type=click.Choice(ENGINES), default="auto", help="auto is native on a GPU.")
@click.option("--dtype", type=click.Choice(DTYPES), help="What the native engine computes in.")
@click.option("--provider", metavar="NAME", help="One of ONNX Runtime's execution providers.")
@click.option("--provider-option", "provider_options", multiple=True, callback=_pairs, metavar="KEY=VALUE")
@lease_options
def command(source: str, images: tuple[Path, ...], as_json: bool, **flags: Any) -> None:
    """Classify photos, or folders of them: the five likeliest labels for each.

    MODEL is an ONNX file, or hf:microsoft/resnet-50 to fetch and export that ResNet. Exits with 1 if a photo could
    not be classified, and with 124 after a timeout.
    """
    paths = list(photos.find(images))
    if not paths:
        raise ModelError(plain(f"There are no photos in {', '.join(map(str, images))}."))
    labels = labels_in_file(flags["labels"]) if flags["labels"] else None
    path = locate(source)
    show_lease_messages()
    document: dict[str, Any] = {"version": _JSON_VERSION, "model": path.name, "photos": [], "batches": []}
    try:
        _classify(path, paths, labels, flags, document, quiet=as_json)
        status = int(any(photo["error"] for photo in document["photos"]))
    except (TaskTimeout, TaskCrash) as error:
        document["report"] = json.loads(error.report.to_json())
        show_report(error.report, flags["report"])
        status = TIMED_OUT if isinstance(error, TaskTimeout) else 1
    if as_json:
        click.echo(json.dumps(document, indent=2))
    sys.exit(status)


def _classify(
    path: Path,
    paths: list[Path],
    labels: list[str] | None,
    flags: dict[str, Any],
    document: dict[str, Any],
    quiet: bool,
) -> None:
    with ExitStack() as stack:
        lease = {key: flags[key] for key in ("gpus", "memory", "wait", "fallback")}
        worker = stack.enter_context(Worker(flags["name"] or path.stem or "infer", **lease))
        console = Console(stderr=True)
        columns = *Progress.get_default_columns(), MofNCompleteColumn()
        bar = Progress(
            *columns, console=console, transient=True, redirect_stdout=False, disable=not console.is_terminal
        )
        job = stack.enter_context(bar).add_task("Loading", total=len(paths))
        model = worker.load(path, **{key: flags[key] for key in ("engine", "dtype", "provider", "provider_options")})
        document |= {"engine": model.engine, "device": model.device, "notes": model.notes}
        task = model.task(flags["mode"], folder=flags["dump"])
        bar.update(job, description="Classifying")
        batch = min(flags["batch"], len(paths))
        for verdicts in classify(model, task, paths, labels or labels_in_model(model), batch, flags["timeout"]):
            _record(verdicts, task, document)
            bar.advance(job, len(verdicts))
            bar.stop()  # It shares the terminal with the results.
            _show(verdicts, task, quiet)
            bar.start()
            task.profile = task.dump = None  # A batch of unreadable photos has no run of its own.


def _record(verdicts: list[Verdict], task: Task, document: dict[str, Any]) -> None:
    for path, guesses, error in verdicts:
        document["photos"].append({"path": str(path), "top": [guess._asdict() for guess in guesses], "error": error})
    if task.profile is not None:
        document["batches"].append({"layers": [layer._asdict() for layer in task.profile.layers]})
    if task.dump is not None:
        nan = task.dump.first_nan and task.dump.first_nan._asdict() | {"file": str(task.dump.first_nan.file)}
        document["batches"].append({"folder": str(task.dump.folder), "first_nan": nan})


def _show(verdicts: list[Verdict], task: Task, quiet: bool) -> None:
    for path, guesses, error in verdicts:
        if error is not None:
            click.echo(f"numweld: {plain(str(path))}: {error}", err=True)
        elif not quiet:
            lines = [f"  {guess.probability:6.1%}  {plain(guess.label)}" for guess in guesses]
            click.echo("\n".join([plain(str(path)), *lines]))
    if not quiet and (found := task.profile or task.dump):
        click.echo(found)
