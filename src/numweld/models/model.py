"""A loaded model and its tasks: one interface, whichever engine and whichever process runs them."""

import logging
import os
from collections.abc import Generator, Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol, Self

from numpy.typing import ArrayLike, NDArray

from numweld.errors import ModelError
from numweld.leases.wording import plain
from numweld.models.description import Arrays, Description, checked_inputs
from numweld.models.dump import Dump
from numweld.models.hub import locate
from numweld.models.session import Diagnostics, LoadOptions, Session
from numweld.models.timings import Timings

MODES = ("normal", "profile", "debug")
_log = logging.getLogger("numweld.models")


class Runner(Protocol):
    """A session in this process, or a proxy for one in a worker."""

    description: Description

    def run(
        self, mode: str, inputs: Arrays, folder: Path, timeout: float | None, layers: Sequence[str] = ()
    ) -> tuple[Arrays, Diagnostics]: ...

    def timed_runs(self, inputs: Arrays, timeout: float | None) -> Generator[float, None, None]: ...

    def close(self) -> None: ...


class Model:
    """`engine` and `device` say what really runs it, and `notes` why, if that is not what was asked for."""

    def __init__(self, runner: Runner) -> None:
        self._runner: Runner | None = runner
        facts = runner.description
        self.name, self.engine, self.device, self.notes = facts.name, facts.engine, facts.device, facts.notes
        self.inputs, self.outputs, self.metadata = facts.inputs, facts.outputs, facts.metadata
        for note in self.notes:
            _log.warning("%s: %s", plain(self.name), note)

    def task(
        self, mode: str = "normal", *, folder: str | os.PathLike[str] = "numweld-dump", layers: str | Sequence[str] = ()
    ) -> "Task":
        """`profile` times each layer. `debug` writes each layer's tensors under `folder`, and finds the first NaN.

        `layers` limits the writing to those whose name or operator matches a pattern, such as "stages.3.*" or "Conv".
        """
        if mode not in MODES:
            raise ModelError(f"mode must be one of {', '.join(MODES)}; got {mode!r}.")
        if layers and mode != "debug":
            raise ModelError("layers chooses what debug mode writes, and does nothing in another mode.")
        self._open_runner()
        return Task(self, mode, Path(folder).absolute(), (layers,) if isinstance(layers, str) else tuple(layers))

    def close(self) -> None:
        """Free its weights. Doing so twice does nothing."""
        runner, self._runner = self._runner, None
        if runner is not None:
            runner.close()

    def _open_runner(self) -> Runner:
        if self._runner is None:
            raise ModelError(f"The model {plain(self.name)} is closed. Load it again.")
        return self._runner

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Model {self.name!r}, {self.engine} on {self.device}{'' if self._runner else ', closed'}>"


class Task:
    """After a run, `profile` or `dump` holds what its mode found."""

    def __init__(self, model: Model, mode: str, folder: Path, layers: Sequence[str] = ()) -> None:
        self.mode = mode
        self.profile: Timings | None = None
        self.dump: Dump | None = None
        self._model: Model | None = model
        self._folder, self._layers = folder, layers

    def run(
        self, inputs: ArrayLike | Sequence[ArrayLike] | Mapping[str, ArrayLike], *, timeout: float | None = None
    ) -> dict[str, NDArray[Any]]:
        """The outputs by name, for one array, a sequence in the order of `model.inputs`, or a mapping by name."""
        if self._model is None:
            raise ModelError("This task is closed. Make another with model.task().")
        runner = self._model._open_runner()
        self.profile = self.dump = None
        arrays = checked_inputs(runner.description, inputs)
        outputs, found = runner.run(self.mode, arrays, self._folder, timeout, self._layers)
        if isinstance(found, Timings):
            self.profile = found
        elif found is not None:
            self.dump = found
        return outputs

    def close(self) -> None:
        self._model = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def load(
    source: str | os.PathLike[str],
    *,
    engine: str = "auto",
    dtype: str | None = None,
    provider: str | None = None,
    provider_options: Mapping[str, object] | None = None,
) -> Model:
    """Load a model into this process, unsupervised, on the current device. `Worker.load` takes the same."""
    choice = LoadOptions(engine, dtype, provider, dict(provider_options or {}))
    return Model(Session(locate(source), choice))
