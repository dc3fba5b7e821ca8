"""Turns a photo into the array that a classifier takes."""

import json
import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy
from numpy.typing import NDArray

from numweld.errors import ModelError
from numweld.leases.wording import plain
from numweld.models.extras import needed
from numweld.models.model import Model
from numweld.models.photo_files import FORMATS, Skipped, opened, photos_under

_IMAGENET: dict[str, Any] = {
    "image_mean": [0.485, 0.456, 0.406],
    "image_std": [0.229, 0.224, 0.225],
    "crop_pct": 0.875,
    "crop_mode": "center",
    "rescale_factor": 1 / 255,
    "resample": 3,  # Pillow's number for bicubic
}
_CROP_MODES = ("center", "squash")
_EXPECTED: dict[str, tuple[str, Callable[[Any], Any]]] = {
    "image_mean": ("a number, or one for each channel", lambda mean: numpy.isfinite(mean).all()),
    "image_std": ("a number other than 0, or one for each channel", lambda deviation: deviation.all()),
    "crop_pct": ("a number in (0, 1]", lambda crop: 0 < crop <= 1),
    "crop_mode": (" or ".join(_CROP_MODES), lambda mode: mode in _CROP_MODES),
    "rescale_factor": ("a number above 0", lambda factor: factor > 0),
    "resample": ("one of Pillow's filters, 0 to 5", lambda number: isinstance(number, int) and 0 <= number <= 5),
}
_USUAL_SIZE = 224


@dataclass(frozen=True)
class Recipe:
    """How a model wants its photos: scaled, cut from the middle and normalised."""

    height: int
    width: int
    channels_first: bool
    dtype: numpy.dtype[Any]
    mean: NDArray[numpy.float32]  # one for each channel
    deviation: NDArray[numpy.float32]
    crop: float
    is_warped: bool = False  # stretched to the model's proportions, instead of cut to them
    rescale: float = 1 / 255
    resample: int = 3

    def read(self, path: Path) -> NDArray[Any]:
        """`ModelError` says why a photo cannot be read."""
        image = _upright_rgb(path).convert("L" if len(self.mean) == 1 else "RGB")
        pixels = numpy.atleast_3d(image.resize((self.width, self.height), self.resample, self._middle(*image.size)))
        if self.dtype.kind == "f":
            pixels = (pixels * numpy.float32(self.rescale) - self.mean) / self.deviation
        return (pixels.transpose(2, 0, 1) if self.channels_first else pixels).astype(self.dtype)

    def _middle(self, width: int, height: int) -> tuple[float, float, float, float]:
        """The box that transformers keeps: it scales the photo to whole pixels, and then crops to whole pixels."""
        across, down = (int(side / self.crop + 1e-6) for side in (self.width, self.height))
        if not self.is_warped:
            across, down = max(across, down * width // height), max(down, across * height // width)
        left, top = (across - self.width) // 2, (down - self.height) // 2
        right, bottom = left + self.width, top + self.height
        return left * width / across, top * height / down, right * width / across, bottom * height / down


def recipe_for(model: Model) -> Recipe:
    """From the model's input and metadata. Where that says nothing, ImageNet's usual numbers."""
    needed("PIL.Image").init()  # now, since photos are read in several threads
    title = plain(model.name)
    shape = model.inputs[0].shape or () if len(model.inputs) == 1 else ()
    dtype = model.inputs[0].dtype if shape else None
    if len(shape) != 4 or not {shape[1], shape[3]} & {1, 3} or dtype is None or dtype.char not in "efdB":
        takes = ", ".join(map(str, model.inputs)) or "nothing"
        raise ModelError(f"{title} takes {takes}, not one batch of photos such as float32 [batch, 3, 224, 224].")
    channels_first = shape[1] in (1, 3)
    channels, *sides = shape[1:] if channels_first else (shape[3], *shape[1:3])
    height, width = (side if isinstance(side, int) else _USUAL_SIZE for side in sides)
    usual = _IMAGENET if channels == 3 else _IMAGENET | {"image_mean": 0, "image_std": 1}
    given = {key: _setting(model, key, default, int(channels)) for key, default in usual.items()}
    normalising = given["image_mean"], given["image_std"]
    scaling = given["crop_pct"], given["crop_mode"] == "squash", given["rescale_factor"], given["resample"]
    return Recipe(height, width, channels_first, dtype, *normalising, *scaling)


def find(paths: Iterable[Path], skipped: list[Skipped] | None = None) -> Iterator[Path]:
    """Each path itself, or the photos in and under it if it is a folder. What is left out is added to `skipped`."""
    for path in paths:
        yield from photos_under(path, [] if skipped is None else skipped) if os.path.isdir(path) else [path]


def _setting(model: Model, key: str, default: Any, channels: int) -> Any:
    """A value from the metadata, where each is JSON or a bare word. Null stands for the default."""
    text = model.metadata.get(key, "null")
    try:
        value = text if text in _CROP_MODES else json.loads(text)
        value = default if value is None else value
        if key in ("image_mean", "image_std"):
            value = numpy.broadcast_to(numpy.array(value, "f4"), channels)
        if _EXPECTED[key][1](value):
            return value
    except (TypeError, ValueError):
        pass
    raise ModelError(plain(f"The {key} in {model.name}'s metadata is wrong: expected {_EXPECTED[key][0]}, got {text}."))


def _upright_rgb(path: Path) -> Any:
    library, operations = needed("PIL.Image"), needed("PIL.ImageOps")
    try:
        with opened(path) as stored:
            image = operations.exif_transpose(stored)
        if image.mode[0] in "IF":  # Pillow would clip deep greys at 255 instead of scaling them.
            deep = numpy.nan_to_num(numpy.asarray(image, "f4"))
            top = next((top for top in (1, 255) if image.mode == "F" and deep.max() <= top), 65535)
            image = library.fromarray((deep * (255 / top)).clip(0, 255).round().astype("u1"))
        if image.has_transparency_data:
            image = library.alpha_composite(library.new("RGBA", image.size, "white"), image.convert("RGBA"))
        return image.convert("RGB")
    except library.UnidentifiedImageError:
        raise ModelError(f"it is not a photo in a known format ({', '.join(FORMATS)})") from None
    except Exception as error:  # a damaged file can make a decoder raise nearly anything
        raise ModelError(plain(str(getattr(error, "strerror", None) or error))) from None
