"""What debug mode does: writes each layer's tensors as .npy files, and finds the first NaN."""

import itertools
import json
import re
import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, NamedTuple

import numpy

from numweld.errors import ModelError
from numweld.leases.wording import plain
from numweld.models.description import Arrays
from numweld.models.engine import LayerData
from numweld.settings import format_size

VERSION = 1
_LONGEST_NAME = 100


class Nan(NamedTuple):
    layer: str
    role: str  # "weight", "input" or "output"
    tensor: str
    elements: int  # how many are NaN
    file: Path


@dataclass(frozen=True)
class Dump:
    folder: Path
    layers: int
    first_nan: Nan | None
    files: int = 0
    nbytes: int = 0

    def __str__(self) -> str:
        layers = f"{self.layers} layer{'s' * (self.layers != 1)}"
        text = f"Wrote {format_size(self.nbytes)} in {self.files} files, for {layers}, to {self.folder}. "
        if (nan := self.first_nan) is None:
            return plain(text + "No layer holds a NaN.")
        return plain(text + f'The first NaN is in the {nan.role} "{nan.tensor}" of layer "{nan.layer}": {nan.file}')


def dumped(
    parent: Path, trace: Callable[[Callable[[LayerData], None]], Arrays], patterns: Sequence[str] = ()
) -> tuple[Arrays, Dump]:
    """The outputs of `trace`, whose layers go into a new folder under `parent`, so that nothing is overwritten.

    With `patterns`, only the layers that match one are written, and the one that holds the first NaN.
    """
    try:
        writer = _Writer(_new_folder(parent), patterns)
        outputs = trace(writer.write)
        if patterns and not writer.matched:
            shutil.rmtree(writer.folder)
            raise ModelError(plain(_no_match(patterns, writer.seen)))
        index = json.dumps({"version": VERSION, "layers": writer.index}, indent=2)
        (writer.folder / "index.json").write_text(index + "\n")
        sizes = [file.stat().st_size for file in writer.folder.rglob("*") if file.is_file()]
    except OSError as error:
        raise ModelError(plain(f"The dump cannot be written to {parent}: {error.strerror or error}.")) from None
    return outputs, Dump(writer.folder, len(writer.index), writer.first_nan, len(sizes), sum(sizes))


class _Writer:
    def __init__(self, folder: Path, patterns: Sequence[str]) -> None:
        self.folder, self._patterns = folder, patterns
        self.seen: list[tuple[str, str]] = []  # each layer's name and operator
        self.index: list[dict[str, Any]] = []
        self.first_nan: Nan | None = None
        self.matched = False

    def write(self, layer: LayerData) -> None:
        safe_name = re.sub(r"[^A-Za-z0-9]+", "_", layer.name).strip("_")[-_LONGEST_NAME:]
        place = self.folder / f"{len(self.seen):04}_{safe_name}"
        self.seen.append((layer.name, layer.operator))
        tensors = [
            (place / f"{role}{number}.npy", role, name, value)
            for role, group in (("weight", layer.weights), ("input", layer.inputs), ("output", layer.outputs))
            for number, (name, value) in enumerate(group.items())
            if isinstance(value, numpy.ndarray)  # and not a sequence or a map
        ]
        is_wanted = not self._patterns or any(_matches(layer, pattern) for pattern in self._patterns)
        self.matched |= is_wanted
        for file, role, name, value in tensors:
            if not self.first_nan and value.dtype.kind in "fc" and (count := int(numpy.isnan(value).sum())):
                self.first_nan, is_wanted = Nan(layer.name, role, name, count, file), True
        if not is_wanted:
            return
        place.mkdir()
        for file, _, _, value in tensors:
            numpy.save(file, value.astype(str) if value.dtype.kind == "O" else value, allow_pickle=False)
        files = {file.name: name for file, _, name, _ in tensors}
        self.index.append({"name": layer.name, "operator": layer.operator, "folder": place.name, "files": files})


def _matches(layer: LayerData, pattern: str) -> bool:
    # A name may hold brackets, which a pattern would misread. A fused layer's operator is such as "Conv+Relu".
    texts = layer.name, layer.operator, *layer.operator.split("+")
    return any(text == pattern or fnmatchcase(text, pattern) for text in texts)


def _no_match(patterns: Sequence[str], layers: list[tuple[str, str]]) -> str:
    names = ", ".join(name for name, _ in layers[:: len(layers) // 4 + 1])
    kinds = ", ".join(sorted({operator for _, operator in layers}))
    return f"No layer matches {' or '.join(patterns)}. Layers have names such as {names}; their operators are {kinds}."


def _new_folder(parent: Path) -> Path:
    parent.mkdir(parents=True, exist_ok=True)
    numbers = itertools.count(1)
    while True:
        folder = parent / f"run-{next(numbers):04}"
        try:
            folder.mkdir()
        except FileExistsError:
            continue
        return folder
