"""What debug mode does: writes each layer's tensors as .npy files, and finds the first NaN."""

import itertools
import json
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy

from numweld.errors import ModelError
from numweld.leases.wording import plain
from numweld.models.description import Arrays
from numweld.models.engine import LayerData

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

    def __str__(self) -> str:
        text = f"The tensors of {self.layers} layers are in {self.folder}. "
        if (nan := self.first_nan) is None:
            return plain(text + "None holds a NaN.")
        return plain(text + f'The first NaN is in the {nan.role} "{nan.tensor}" of layer "{nan.layer}": {nan.file}')


def dumped(parent: Path, trace: Callable[[Callable[[LayerData], None]], Arrays]) -> tuple[Arrays, Dump]:
    """The outputs of `trace`, whose layers go into a new folder under `parent`, so that nothing is overwritten."""
    index: list[dict[str, Any]] = []
    nans: list[Nan] = []

    def write(layer: LayerData) -> None:
        place = folder / f"{len(index):04}_{re.sub(r'[^A-Za-z0-9]+', '_', layer.name).strip('_')[-_LONGEST_NAME:]}"
        place.mkdir()
        files = {}
        for role, tensors in (("weight", layer.weights), ("input", layer.inputs), ("output", layer.outputs)):
            for number, (name, value) in enumerate(tensors.items()):
                if not isinstance(value, numpy.ndarray):  # a sequence or a map
                    continue
                file = place / f"{role}{number}.npy"
                numpy.save(file, value.astype(str) if value.dtype.kind == "O" else value, allow_pickle=False)
                files[file.name] = name
                if not nans and value.dtype.kind in "fc" and (count := int(numpy.isnan(value).sum())):
                    nans.append(Nan(layer.name, role, name, count, file))
        index.append({"name": layer.name, "operator": layer.operator, "folder": place.name, "files": files})

    try:
        folder = _new_folder(parent)
        outputs = trace(write)
        (folder / "index.json").write_text(json.dumps({"version": VERSION, "layers": index}, indent=2) + "\n")
    except OSError as error:
        raise ModelError(plain(f"The dump cannot be written to {parent}: {error.strerror or error}.")) from None
    return outputs, Dump(folder, len(index), nans[0] if nans else None)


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
