"""`numweld infer`: classify photos with an ONNX model, or benchmark it, in a supervised worker."""

import json
import re
import sys
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from numweld.cli._deadlines import SECONDS, TIMED_OUT, show_report
from numweld.cli._infer_output import Output, listed_skips
from numweld.cli._infer_runs import classify_photos, time_runs
from numweld.cli._lease_options import choice_options, lease_options
from numweld.errors import ModelError
from numweld.leases.messages import show_lease_messages
from numweld.leases.request import LeaseOptions
from numweld.leases.wording import plain
from numweld.models import Model, photos, samples
from numweld.models.hub import locate
from numweld.models.labels import ACTIVATIONS, labels_in_file
from numweld.models.model import MODES
from numweld.models.photo_files import Skipped
from numweld.models.session import DTYPES, ENGINES
from numweld.tasks import TaskCrash, TaskTimeout, Worker

_PATH = click.Path(path_type=Path, readable=False)
_COUNT = click.IntRange(min=1)


def _pairs(context: click.Context, parameter: click.Parameter, texts: tuple[str, ...]) -> dict[str, str]:
    if wrong := [text for text in texts if "=" not in text[1:]]:
        raise click.BadParameter(f"expected KEY=VALUE, got {wrong[0]!r}")
    return dict(text.split("=", 1) for text in texts)


def _shapes(context: click.Context, parameter: click.Parameter, texts: tuple[str, ...]) -> dict[str, samples.Shape]:
    shapes = {}
    for text in texts:
        name, _, sizes = text.rpartition("=")
        parts = [part.strip() for part in re.split("[xX×,]", sizes.strip("[](), "))]
        if not all(re.fullmatch("[1-9][0-9]{0,11}", part) for part in parts):
            raise click.BadParameter(f"expected sizes such as 1x3x224x224 or input_ids=8x128, got {text!r}")
        shapes[name] = tuple(map(int, parts))
    return shapes


@click.command("infer")
@click.argument("source", metavar="MODEL")
@click.argument("images", metavar="[INPUT]...", nargs=-1, type=_PATH)
@click.option("--mode", type=click.Choice(MODES), default="normal", help="Also time, or dump, each layer.")
@click.option("--timeout", type=SECONDS, default=20, show_default=True, help="The limit for each run.")
@click.option("--batch", type=_COUNT, metavar="N", help="Items per run.  [default: 8 photos, or 1 made-up item]")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON document.")
@click.option("--runs", type=_COUNT, default=100, show_default=True, metavar="N", help="Runs that a benchmark times.")
@click.option("--warmup", type=click.IntRange(min=0), default=10, show_default=True, metavar="N", help="Runs before.")
@click.option("--shape", multiple=True, callback=_shapes, metavar="[NAME=]1x128", help="Of a made-up input.")
@click.option("--labels", type=_PATH, metavar="FILE", help="One label a line.  [default: the model's own]")
@click.option("--activation", type=click.Choice(ACTIVATIONS), help="What turns scores into probabilities.")
@click.option("--dump", type=_PATH, default="numweld-dump", show_default=True, help="Where debug mode writes.")
@click.option("--layers", multiple=True, metavar="PATTERN", help="Dump only layers with such a name or operator.")
@click.option("--report", type=_PATH, metavar="FILE", help="Save the report of a timeout or crash there.")
@click.option("--engine", type=click.Choice(ENGINES), default="auto", help="auto is native on a GPU.")
@click.option("--dtype", type=click.Choice(DTYPES), help="What the native engine computes in.")
@click.option("--provider", metavar="NAME", help="One of ONNX Runtime's execution providers.")
@click.option("--provider-option", "provider_options", multiple=True, callback=_pairs, metavar="KEY=VALUE")
@lease_options
@choice_options
def command(source: str, images: tuple[Path, ...], as_json: bool, **flags: Any) -> None:
    """Classify photos, or benchmark a model.

    Photos, or folders of them, get their five likeliest labels. With .npy or .npz files, or with no INPUT, the model's
    latency and throughput are measured.

    MODEL is an ONNX file, or hf:microsoft/resnet-50 to fetch and export that ResNet. Exits with 1 if a photo could
    not be classified, and with 124 after a timeout.
    """
    files = [path for path in images if path.suffix.lower() in samples.SUFFIXES]
    _refuse_idle_flags(len(images) - len(files), len(files), flags)
    paths: list[Path] = []
    skipped: list[Skipped] = []
    if len(files) == len(images):
        work = partial(time_runs, samples.read_arrays(files) if files else None)
    elif paths := list(photos.find(images, skipped)):
        work = partial(classify_photos, paths, labels_in_file(flags["labels"]) if flags["labels"] else None)
    else:
        raise ModelError(plain(f"There are no photos in {', '.join(map(str, images))}; {listed_skips(skipped)}."))
    path = locate(source)
    show_lease_messages()
    output = Output(path.name, as_json)
    try:
        _in_worker(path, work, flags, output)
        status = int(any(photo["error"] for photo in output.document["photos"]))
    except (TaskTimeout, TaskCrash) as error:
        output.document["report"] = json.loads(error.report.to_json())
        show_report(error.report, flags["report"])
        status = TIMED_OUT if isinstance(error, TaskTimeout) else 1
    if paths:
        output.count_photos(len(paths), skipped)
    output.finish()
    sys.exit(status)


def _refuse_idle_flags(photo_count: int, file_count: int, flags: dict[str, Any]) -> None:
    if photo_count and file_count:
        raise click.UsageError("Give photos to classify, or .npy and .npz files to benchmark with, but not both.")
    is_debug = flags["mode"] == "debug"
    uses = [
        (("runs", "warmup"), not (photo_count or is_debug), "a benchmark: it takes no photos, and no --mode debug"),
        (("shape",), not (photo_count or file_count), "made-up inputs: leave INPUT out"),
        (("batch",), not file_count, "photos and made-up inputs: arrays are run as they are"),
        (("labels", "activation"), photo_count > 0, "photos, and none was given"),
        (("layers",), is_debug, "--mode debug"),
    ]
    source_of = click.get_current_context().get_parameter_source
    for names, applies, use in uses:
        for name in names:
            if not applies and source_of(name) is ParameterSource.COMMANDLINE:
                raise click.UsageError(f"--{name} is for {use}.")


def _in_worker(
    path: Path, work: Callable[[Model, dict[str, Any], Output], None], flags: dict[str, Any], output: Output
) -> None:
    with ExitStack() as stack:
        # --timeout is the deadline of each batch, not of the lease.
        lease = {key: flags[key] for key in ("gpus", *LeaseOptions.__annotations__) if key != "timeout"}
        worker = stack.enter_context(Worker(flags["name"] or path.stem or "infer", **lease))
        stack.enter_context(output.bar)
        model = worker.load(path, **{key: flags[key] for key in ("engine", "dtype", "provider", "provider_options")})
        output.loaded(model)
        work(model, flags, output)
