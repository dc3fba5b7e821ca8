"""Chooses an engine for a model, and runs it in this process in any of the three modes."""

import time
from collections.abc import Generator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from numweld.errors import ModelError
from numweld.leases.wording import plain
from numweld.models import dump, onnx_file
from numweld.models.description import Arrays
from numweld.models.engine import Engine, Layout
from numweld.models.onnx_runtime import OnnxRuntimeEngine
from numweld.models.timings import Timings
from numweld.runtime import progress, selection

ENGINES = ("auto", "native", "onnxruntime")
DTYPES = ("float32", "float16")
Diagnostics = Timings | dump.Dump | None


@dataclass(frozen=True)
class LoadOptions:
    """How a model is to be run."""

    engine: str = "auto"
    dtype: str | None = None
    provider: str | None = None
    provider_options: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.engine not in ENGINES:
            raise ModelError(f"engine must be one of {', '.join(ENGINES)}; got {self.engine!r}.")
        if self.dtype is not None and self.dtype not in DTYPES:
            raise ModelError(f'dtype must be "float32" or "float16"; got {self.dtype!r}.')
        if self.provider is not None and self.engine == "native":
            raise ModelError("A provider belongs to ONNX Runtime, and cannot go with the native engine.")
        if self.provider_options and self.provider is None:
            raise ModelError("Provider options need the name of their provider.")


class Session:
    def __init__(self, path: Path, choice: LoadOptions) -> None:
        progress.set_phase("loading the model")
        self._engine = _engine(path, choice)
        self.description = self._engine.description

    def prepare(self, mode: str, layout: Layout) -> None:
        progress.set_phase("preparing the model for inputs of this shape")
        self._engine.prepare(mode, layout)

    def run(
        self, mode: str, inputs: Arrays, folder: Path, timeout: float | None = None, layers: Sequence[str] = ()
    ) -> tuple[Arrays, Diagnostics]:
        _refuse_timeout(timeout)
        progress.set_phase("running")
        if mode == "debug":
            return dump.dumped(folder, lambda show: self._engine.trace(inputs, show), layers)
        if mode == "profile":
            outputs, times = self._engine.profile(inputs)
            return outputs, Timings(times)
        return self._engine.run(inputs), None

    def timed_runs(self, inputs: Arrays, timeout: float | None = None) -> Generator[float, None, None]:
        """Yield the time of one run per iteration. With NumPy inputs, a run includes waiting for the device."""
        _refuse_timeout(timeout)
        while True:
            progress.set_phase("running")
            began = time.perf_counter()
            self._engine.run(inputs)
            yield time.perf_counter() - began

    def close(self) -> None:
        del self._engine


def _refuse_timeout(timeout: float | None) -> None:
    if timeout is not None:
        raise ModelError("Only a worker can keep a timeout. Load the model with numweld.tasks.Worker(...).load().")


def _engine(path: Path, choice: LoadOptions) -> Engine:
    model, notes = onnx_file.read(path), []
    on_gpu = choice.provider is None and not selection.current_stream().device.is_host
    if choice.engine == "native" or (choice.engine == "auto" and on_gpu):
        from numweld.models import native  # it needs onnx, whose absence has been explained by now

        try:
            return native.NativeEngine(path, model, choice.dtype)
        except native.UnsupportedError as error:
            if choice.engine == "native":
                raise onnx_file.refusal(path, str(error)) from None
            notes.append(plain(f"It goes to ONNX Runtime, because {error}."))
    if choice.dtype is not None:
        notes.append(f"ONNX Runtime computes in the model's own types; {choice.dtype} is for the native engine.")
    return OnnxRuntimeEngine(path, model, choice.provider, choice.provider_options, on_gpu, notes)
