"""A classifier's labels, and the likeliest of them for a row of its scores."""

import json
from pathlib import Path
from typing import Any, NamedTuple

import numpy
from numpy.typing import NDArray

from numweld.errors import ModelError
from numweld.leases.wording import plain
from numweld.models.model import Model

ACTIVATIONS = ("softmax", "sigmoid", "none")


class Guess(NamedTuple):
    number: int
    label: str
    probability: float


def labels_in_file(path: Path) -> list[str]:
    """One a line."""
    try:
        data = path.read_bytes()
        text = data.decode("utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig")
    except (OSError, UnicodeError) as error:
        raise ModelError(plain(f"The labels in {path} cannot be read: {error}")) from None
    if not text.strip():
        raise ModelError(plain(f"{path} has no labels."))
    return [line.strip() for line in text.rstrip().splitlines()]


def labels_in_model(model: Model) -> list[str]:
    """The JSON list under "labels" in its metadata; empty if it has none."""
    try:
        labels = json.loads(model.metadata.get("labels", "[]"))
    except ValueError:
        return []
    return [str(label) for label in labels] if isinstance(labels, list) else []


def activation_for(model: Model) -> str | None:
    """What turns its scores into probabilities, where the model says so."""
    if model._open_runner().description.last_operator in ("Softmax", "Sigmoid", "HardSigmoid"):
        return "none"
    return "sigmoid" if "multi_label" in model.metadata.get("problem_type", "") else None


def likeliest(scores: NDArray[Any], labels: list[str], count: int, activation: str | None = None) -> list[Guess]:
    """Empty if any score is not finite.

    With no activation given, one score gets a sigmoid, and several get softmax unless they are probabilities already.
    """
    scores = scores.astype(numpy.float64).ravel()
    if labels and len(labels) != len(scores):
        raise ModelError(f"The model scores {len(scores)} classes, but there are {len(labels)} labels.")
    if not numpy.isfinite(scores).all():
        return []
    if activation is None:
        are_logits = scores.min() < 0 or abs(scores.sum() - 1) > 0.01
        activation = "sigmoid" if len(scores) == 1 else "softmax" if are_logits else "none"
    best = numpy.argsort(-scores, kind="stable")[:count].tolist()
    if activation == "softmax":
        scores = numpy.exp(scores - scores.max())
        scores /= scores.sum()
    elif activation == "sigmoid":
        scores = numpy.exp(-numpy.logaddexp(0, -scores))  # 1 / (1 + exp(-x)), without the overflow
    return [Guess(number, labels[number] if labels else f"class {number}", float(scores[number])) for number in best]
