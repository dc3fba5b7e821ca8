"""A model's inputs for a benchmark: read from .npy and .npz files, or made up to fit the model."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy

from numweld.errors import ModelError
from numweld.leases.wording import plain
from numweld.models.description import Arrays, Port, checked_inputs
from numweld.models.model import Model
from numweld.settings import format_size

Shape = tuple[int, ...]
SUFFIXES = (".npy", ".npz")
EVERY_INPUT = ""  # in place of a name: a shape for each input whose own is not fixed
_LARGEST_MADE_UP = 4 * 10**9


def read_arrays(paths: Sequence[Path]) -> Arrays:
    """Each array under its name: a .npy file's stem, or its key in a .npz file."""
    arrays: Arrays = {}
    for path in paths:
        for name, value in _read(path).items():
            # Files in different folders may share a name, and are then taken in order.
            arrays[f"{name} ({len(arrays) + 1})" if name in arrays else name] = value
    return arrays


def matched(model: Model, arrays: Arrays) -> Arrays:
    """Match arrays to inputs by name if any name matches, so that none is silently misplaced; else by position."""
    are_named = arrays.keys() & {port.name for port in model.inputs}
    return checked_inputs(model._open_runner().description, arrays if are_named else list(arrays.values()))


def made_up(model: Model, batch: int, shapes: Mapping[str, Shape]) -> Arrays:
    """Seeded noise for floats and pixels. Other integers are 1, which is nearly always a valid index or mask."""
    ports = model.inputs
    known = ", ".join(map(str, ports)) or "nothing"
    if unknown := shapes.keys() - {EVERY_INPUT, *(port.name for port in ports)}:
        raise ModelError(f'The model has no input "{plain(min(unknown))}". It takes {known}.')
    random, arrays, size = numpy.random.default_rng(0), {}, 0
    for port in ports:
        if port.dtype is None or port.dtype.kind not in "fiub":
            raise ModelError(f"No values can be made up for the input {port}. Give them in a .npy or .npz file.")
        shape = _shape(port, batch, shapes)
        size += math.prod(shape) * port.dtype.itemsize
        if size > _LARGEST_MADE_UP:
            raise ModelError(
                f"The inputs would take over {format_size(_LARGEST_MADE_UP)}. Use a smaller batch or shape."
            )
        if port.dtype.kind == "f":
            arrays[port.name] = random.random(shape, numpy.float32).astype(port.dtype, copy=False)
        elif port.dtype == numpy.uint8:
            arrays[port.name] = random.integers(0, 256, shape, numpy.uint8)
        else:
            arrays[port.name] = numpy.ones(shape, port.dtype)
    if EVERY_INPUT in shapes and all(array.shape != shapes[EVERY_INPUT] for array in arrays.values()):
        raise ModelError(f"The shape {list(shapes[EVERY_INPUT])} is for no input. The model takes {known}.")
    return checked_inputs(model._open_runner().description, arrays)


def _shape(port: Port, batch: int, shapes: Mapping[str, Shape]) -> Shape:
    """A free first axis is the batch. Other free sizes are not guessed, since the time depends on them."""
    if port.name in shapes:
        return shapes[port.name]
    sizes = ("?", "?") if port.shape is None else port.shape
    if EVERY_INPUT in shapes and not all(isinstance(size, int) for size in sizes):
        return shapes[EVERY_INPUT]
    if not all(isinstance(size, int) for size in sizes[1:]):
        first = sizes[0] if isinstance(sizes[0], int) else batch
        example = "x".join([str(first), *(str(size) if isinstance(size, int) else "N" for size in sizes[1:])])
        raise ModelError(
            f"The size of the input {port} is not fixed. Give it as --shape {example}, with a number for N, "
            "or give a .npy or .npz file."
        )
    return tuple(size if isinstance(size, int) else batch for size in sizes)


def _read(path: Path) -> Arrays:
    try:
        with path.open("rb") as file:
            if not file.read(6).startswith((numpy.lib.format.MAGIC_PREFIX, b"PK")):
                raise ValueError("it was not written by numpy.save or numpy.savez")
            file.seek(0)
            loaded = numpy.load(file, allow_pickle=False)
            arrays = {path.stem: loaded} if isinstance(loaded, numpy.ndarray) else dict(loaded)
    except Exception as error:  # NumPy's header parser, zipfile and its decompressors each have their own
        raise ModelError(plain(f"{path} cannot be read: {getattr(error, 'strerror', None) or error}")) from None
    return arrays
