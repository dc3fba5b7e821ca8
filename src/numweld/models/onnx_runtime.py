"""The engine that hands a whole model to ONNX Runtime, on any of its providers."""

import json
import tempfile
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy

from numweld import settings
from numweld.errors import ModelError
from numweld.leases.wording import plain
from numweld.models import onnx_file
from numweld.models.description import Arrays
from numweld.models.engine import LayerData, LayerTime, Layout
from numweld.models.extras import needed
from numweld.models.provider_errors import logged_by
from numweld.runtime import activity

_CPU, _CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"
_ONLY_FATAL = 4  # Its errors come back as exceptions, and need not be printed too.


class OnnxRuntimeEngine:
    def __init__(
        self, path: Path, model: Any, provider: str | None, options: Mapping[str, Any], on_gpu: bool, notes: list[str]
    ) -> None:
        self._runtime, self._path = needed("onnxruntime"), path
        available = self._runtime.get_available_providers()
        if provider is not None and provider not in available:
            raise ModelError(f"This ONNX Runtime has no provider {provider!r}. It has {', '.join(available)}.")
        if provider is None and on_gpu and _CUDA not in available:
            notes.append("This ONNX Runtime has no CUDA provider, so it uses the CPU. onnxruntime-gpu has one.")
        is_asked_for = provider is not None
        provider = provider or (_CUDA if on_gpu and _CUDA in available else _CPU)
        self._providers = list({_CPU: {}, provider: {key: str(value) for key, value in options.items()}}.items())[::-1]
        self._session = self._open(str(path), self._options())
        used = _providers_in_use(self._session)
        if provider not in self._session.get_providers():
            # ONNX Runtime silently dropped the provider. Open it again with the log captured, to learn why.
            cause = logged_by(lambda: self._open(str(path), self._options())) or "ONNX Runtime gave no reason"
            if is_asked_for:
                raise onnx_file.refusal(path, f"{provider} did not start: {cause}")
            notes.append(plain(f"{provider} did not start, so it uses the CPU: {cause}."))
            self._providers = [(_CPU, {})]
        elif provider not in used:
            notes.append(f"{provider} took none of the layers, so they run on {', '.join(used)}.")
        self.description = onnx_file.describe(model, path.name, "onnxruntime", ", ".join(used), notes)
        self._names = [port.name for port in self.description.outputs]
        self._profiling: tuple[Any, tempfile.TemporaryDirectory[str]] | None = None
        self._tracing: tuple[Any, Any, Arrays] | None = None

    def prepare(self, mode: str, layout: Layout) -> None:
        if mode == "profile" and self._profiling is None:
            options, folder = self._options(), tempfile.TemporaryDirectory(prefix="numweld-profile-")
            options.enable_profiling, options.profile_file_prefix = True, f"{folder.name}/run"
            self._profiling = self._open(str(self._path), options), folder
        if mode == "debug" and self._tracing is None:
            self._tracing = self._open_with_every_output()

    def run(self, inputs: Arrays) -> Arrays:
        return self._run(self._session, self._names, inputs)

    def profile(self, inputs: Arrays) -> tuple[Arrays, list[LayerTime]]:
        """A session gives its profile only once, so each of these runs has its own."""
        self.prepare("profile", {})
        assert self._profiling is not None
        (session, folder), self._profiling = self._profiling, None
        with folder:
            self._run(session, self._names, inputs)  # The first run allocates, and is left out.
            outputs = self._run(session, self._names, inputs)
            events = json.loads(Path(session.end_profiling()).read_bytes(), strict=False)
        began = max(event["ts"] for event in events if event["name"] == "model_run")
        return outputs, [
            LayerTime(event["name"].removesuffix("_kernel_time"), event["args"]["op_name"], event["dur"] / 1e6)
            for event in events
            if event["cat"] == "Node" and event["name"].endswith("_kernel_time") and event["ts"] >= began
        ]

    def trace(self, inputs: Arrays, show: Callable[[LayerData], None]) -> Arrays:
        self.prepare("debug", {})
        assert self._tracing is not None
        session, nodes, weights = self._tracing
        values = _on_host(inputs) | self._run(session, [output.name for output in session.get_outputs()], inputs)
        for node in nodes:
            groups = (weights, node.input), (values, node.input), (values, node.output)
            tensors = [{name: source[name] for name in names if name in source} for source, names in groups]
            show(LayerData(onnx_file.layer_name(node), node.op_type, *tensors))
        return {name: values[name] for name in self._names}

    def _open_with_every_output(self) -> tuple[Any, Any, Arrays]:
        onnx, model = needed("onnx"), onnx_file.read(self._path)
        onnx_file.read_weights(model, self._path)
        inner = [name for node in model.graph.node for name in node.output if name and name not in self._names]
        model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in inner)
        options = self._options()
        options.graph_optimization_level = self._runtime.GraphOptimizationLevel.ORT_DISABLE_ALL
        try:
            whole = model.SerializeToString()
        except Exception:  # protobuf's errors share no base with any other
            raise onnx_file.refusal(self._path, "debug mode needs a model under 2 GB") from None
        weights = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in model.graph.initializer}
        return self._open(whole, options), model.graph.node, weights

    def _options(self) -> Any:
        options = self._runtime.SessionOptions()
        options.log_severity_level = _ONLY_FATAL
        options.intra_op_num_threads = settings.THREADS.get()
        options.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
        return options

    def _open(self, source: str | bytes, options: Any) -> Any:
        try:
            with activity.doing("compile", "ONNX Runtime session"):
                # With its fallback on, a provider's bad option would be printed and the CPU taken in silence.
                return self._runtime.InferenceSession(source, options, self._providers, enable_fallback=0)
        except Exception as error:  # its errors derive straight from Exception
            raise onnx_file.refusal(self._path, f"ONNX Runtime says: {error}") from None

    def _run(self, session: Any, names: list[str], inputs: Arrays) -> Arrays:
        inputs = _on_host(inputs)
        try:
            with activity.doing("library", "ONNX Runtime"):
                return dict(zip(names, session.run(names, inputs), strict=True))
        except Exception as error:
            reason = " ".join(str(error).split())
            raise ModelError(plain(f"{self._path.name} failed on these inputs. ONNX Runtime says: {reason}")) from None


def _on_host(inputs: Arrays) -> Arrays:
    return {name: numpy.asarray(value) if hasattr(value, "shape") else value for name, value in inputs.items()}


def _providers_in_use(session: Any) -> list[str]:
    """Those that were given layers; an older ONNX Runtime can say only which ones started."""
    started: list[str] = session.get_providers()
    with suppress(AttributeError):
        assigned = {part.ep_name for part in session.get_provider_graph_assignment_info()}
        return [provider for provider in started if provider in assigned] or started
    return started
