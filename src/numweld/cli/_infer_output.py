"""What `numweld infer` prints: results on standard output as they come, or all at once as one JSON document."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import click
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

from numweld.leases.wording import plain
from numweld.models import Model, Task
from numweld.models.benchmark import Benchmark
from numweld.models.classify import Prediction
from numweld.models.description import Arrays, Port
from numweld.models.photo_files import Skipped
from numweld.settings import format_size

_JSON_VERSION = 1
_SKIPPED_NAMED = 3


class Output:
    """Prints results, with a progress bar on standard error if that is a terminal."""

    def __init__(self, model_name: str, as_json: bool) -> None:
        self.document: dict[str, Any] = {"version": _JSON_VERSION, "model": model_name, "photos": [], "batches": []}
        self._as_json = as_json
        console, columns = Console(stderr=True), (*Progress.get_default_columns(), MofNCompleteColumn())
        self.bar = Progress(
            *columns, console=console, transient=True, redirect_stdout=False, disable=not console.is_terminal
        )
        self._job = self.bar.add_task("Loading", total=None)

    def begin(self, activity: str, total: int) -> None:
        self.bar.update(self._job, description=activity, total=total)

    def advance(self, count: int = 1) -> None:
        self.bar.advance(self._job, count)

    def loaded(self, model: Model) -> None:
        self.document |= {"engine": model.engine, "device": model.device, "notes": model.notes}

    def inputs(self, model: Model, arrays: Arrays, are_made_up: bool) -> None:
        ports = [Port(name, value.dtype, value.shape) for name, value in arrays.items()]
        self.document["inputs"] = [{"name": port.name, "dtype": str(port.dtype), "shape": port.shape} for port in ports]
        lines = [f"input       {port}{', made up' * are_made_up}" for port in ports]
        self._say("\n".join([plain(f"model       {model.name}, {model.engine} on {model.device}"), *lines]))

    def benchmark(self, result: Benchmark) -> None:
        fields = ("warmup", "batch", "latency", "runs_per_second", "items_per_second", "seconds")
        self.document["benchmark"] = {field: getattr(result, field) for field in fields}
        self._say(str(result))

    def predictions(self, predictions: list[Prediction]) -> None:
        for path, guesses, error in predictions:
            top = [guess._asdict() for guess in guesses]
            self.document["photos"].append({"path": str(path), "top": top, "error": error})
            if error is None:
                lines = [f"  {guess.probability:6.1%}  {plain(guess.label)}" for guess in guesses]
                self._say("\n".join([plain(str(path)), *lines]))
            else:
                self._note(f"{plain(str(path))}: {error}")

    def diagnostics(self, task: Task) -> None:
        if (profile := task.profile) is not None:
            layers, operators = [row._asdict() for row in profile.layers], [row._asdict() for row in profile.operators]
            self.document["batches"].append({"layers": layers, "operators": operators})
        if (dump := task.dump) is not None:
            nan = dump.first_nan and dump.first_nan._asdict() | {"file": str(dump.first_nan.file)}
            written = {"folder": str(dump.folder), "files": dump.files, "bytes": dump.nbytes, "first_nan": nan}
            self.document["batches"].append(written)
        if found := profile or dump:
            self._say(str(found))

    def count_photos(self, total: int, skipped: list[Skipped]) -> None:
        photos = self.document["photos"]
        failed = sum(photo["error"] is not None for photo in photos)
        self.document["skipped"] = [{"path": str(path), "reason": reason} for path, reason in skipped]
        unreached = f", {total - len(photos)} not reached" if len(photos) < total else ""
        self._note(f"{len(photos) - failed} done, {failed} failed{unreached}, {listed_skips(skipped)}")

    def finish(self) -> None:
        dumps = [batch for batch in self.document["batches"] if "bytes" in batch]
        if len(dumps) > (0 if self._as_json else 1):  # A single dump has already printed its own total.
            size, files = (sum(dump[key] for dump in dumps) for key in ("bytes", "files"))
            self._note(f"debug mode wrote {format_size(size)} in {files} files in all")
        if self._as_json:
            click.echo(json.dumps(self.document, indent=2))

    def _say(self, text: str) -> None:
        if not self._as_json:
            with self._bar_hidden():
                click.echo(text)

    def _note(self, text: str) -> None:
        with self._bar_hidden():
            click.echo(f"numweld: {text}", err=True)

    @contextmanager
    def _bar_hidden(self) -> Iterator[None]:
        """Hide the bar while printing, since it shares the terminal with the results."""
        is_shown = self.bar.live.is_started
        if is_shown:
            self.bar.stop()
        yield
        if is_shown:
            self.bar.start()


def listed_skips(skipped: list[Skipped]) -> str:
    named = [plain(f"{path} ({reason})") for path, reason in skipped[:_SKIPPED_NAMED]]
    more = f" and {len(skipped) - len(named)} more" if len(skipped) > len(named) else ""
    return f"{len(skipped)} skipped" + (f": {', '.join(named)}{more}" if named else "")
