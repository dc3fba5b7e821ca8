"""The two things that `numweld infer` does with a loaded model: classifying photos, and timing runs."""

from pathlib import Path
from typing import Any

from numweld.cli._infer_output import Output
from numweld.models import Model, Task, samples
from numweld.models.benchmark import measure
from numweld.models.classify import classify
from numweld.models.description import Arrays
from numweld.models.labels import labels_in_model

_PHOTOS_PER_RUN = 8


def classify_photos(
    paths: list[Path], labels: list[str] | None, model: Model, flags: dict[str, Any], output: Output
) -> None:
    task, labels = _task(model, flags), labels or labels_in_model(model)
    batch = min(flags["batch"] or _PHOTOS_PER_RUN, len(paths))
    output.begin("Classifying", len(paths))
    for predictions in classify(model, task, paths, labels, batch, flags["timeout"], flags["activation"]):
        output.advance(len(predictions))
        output.predictions(predictions)
        output.diagnostics(task)
        task.profile = task.dump = None  # A batch of unreadable photos has no run of its own.


def time_runs(given: Arrays | None, model: Model, flags: dict[str, Any], output: Output) -> None:
    """Profile mode adds a run of its own after the timed ones. Debug mode makes only its own."""
    inputs = (
        samples.made_up(model, flags["batch"] or 1, flags["shape"]) if given is None else samples.matched(model, given)
    )
    output.inputs(model, inputs, are_made_up=given is None)
    if flags["mode"] != "debug":
        output.begin("Timing", flags["warmup"] + flags["runs"])
        output.benchmark(measure(model, inputs, flags["runs"], flags["warmup"], flags["timeout"], output.advance))
    if flags["mode"] != "normal":
        task = _task(model, flags)
        task.run(inputs, timeout=flags["timeout"])
        output.diagnostics(task)


def _task(model: Model, flags: dict[str, Any]) -> Task:
    return model.task(flags["mode"], folder=flags["dump"], layers=flags["layers"])
