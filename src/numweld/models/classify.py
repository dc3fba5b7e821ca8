"""Sends photos through a classifier in batches, going on past those that cannot be read."""

import itertools
import warnings
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import numpy

from numweld import settings
from numweld.errors import ModelError
from numweld.leases.wording import plain
from numweld.models.labels import Guess, activation_for, likeliest
from numweld.models.model import Model, Task
from numweld.models.photos import recipe_for

_GUESSES = 5


class Prediction(NamedTuple):
    path: Path
    guesses: list[Guess]
    error: str | None = None


def classify(
    model: Model,
    task: Task,
    paths: Iterable[Path],
    labels: list[str],
    batch: int,
    timeout: float | None,
    activation: str | None = None,
) -> Iterator[list[Prediction]]:
    """The predictions for each batch, in the order of the paths. A model with a fixed batch size gets that size."""
    recipe, remaining = recipe_for(model), iter(paths)
    activation = activation or activation_for(model)
    fixed = (model.inputs[0].shape or "?")[0]
    batch = fixed if isinstance(fixed, int) else batch
    while group := list(itertools.islice(remaining, batch)):
        photos: dict[int, Any] = {}
        predictions: dict[int, Prediction] = {}
        # Decoding takes longer than a GPU's run. Pillow warns of flaws that it reads past, without naming the file.
        with warnings.catch_warnings(action="ignore"), ThreadPoolExecutor(settings.THREADS.get()) as threads:
            readings = [threads.submit(recipe.read, path) for path in group]
        for place, reading in enumerate(readings):
            try:
                photos[place] = reading.result()
            except ModelError as error:
                predictions[place] = Prediction(group[place], [], str(error))
        if photos:
            pixels = list(photos.values())
            # Pad the last batch: the native engine tunes for each batch size, which costs more than the spare rows.
            if isinstance(fixed, int) or model.engine == "native":
                pixels += pixels[-1:] * (batch - len(pixels))
            scores = task.run(numpy.stack(pixels), timeout=timeout)[model.outputs[0].name]
            if not _is_one_row_each(scores, len(pixels)):
                raise ModelError(f"{plain(model.name)} gives {model.outputs[0]}, not one row of scores for each photo.")
            for place, row in zip(photos, scores, strict=False):
                guesses = likeliest(row, labels, _GUESSES, activation)
                fault = None if guesses else "its scores are NaN or infinite; debug mode finds the first NaN"
                predictions[place] = Prediction(group[place], guesses, fault)
        yield [predictions[place] for place in range(len(group))]


def _is_one_row_each(scores: Any, count: int) -> bool:
    if isinstance(scores, numpy.ndarray) and scores.ndim == 1 and scores.dtype.kind == "f":  # one score for each
        return len(scores) == count
    if not isinstance(scores, numpy.ndarray) or scores.ndim < 2 or scores.dtype.kind not in "fiu":
        return False
    return len(scores) == count and scores[0].size == max(scores.shape[1:]) > 0
