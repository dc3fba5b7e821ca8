"""Finds photos, and turns each into the array that a classifier takes."""

import json
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy
from numpy.typing import NDArray

from numweld.errors import ModelError
from numweld.leases.wording import plain
from numweld.models.extras import needed
from numweld.models.model import Model

_IMAGENET: dict[str, Any] = {"image_mean": [0.485, 0.456, 0.406], "image_std": [0.229, 0.224, 0.225], "crop_pct": 0.875}
_USUAL_SIZE = 224
# Pillow knows more, but among them are formats that it hands to other programs, such as EPS.
_FORMATS = ("JPEG", "PNG", "WEBP", "AVIF", "GIF", "BMP", "TIFF", "PPM", "JPEG2000")
_SUFFIXES = ".jpg .jpeg .jfif .png .webp .avif .heic .gif .bmp .tif .tiff .ppm .pgm .jp2"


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

    def read(self, path: Path) -> NDArray[Any]:
        """`ModelError` says why a photo cannot be read."""
        library = needed("PIL.Image")
        image = _upright_rgb(path).convert("L" if len(self.mean) == 1 else "RGB")
        scale = min(image.width / self.width, image.height / self.height) * self.crop
        left, top = (image.width - self.width * scale) / 2, (image.height - self.height * scale) / 2
        box = max(left, 0), max(top, 0), min(image.width - left, image.width), min(image.height - top, image.height)
        pixels = numpy.atleast_3d(image.resize((self.width, self.height), library.Resampling.BICUBIC, box))
        if self.dtype.kind == "f":
            pixels = (pixels / numpy.float32(255) - self.mean) / self.deviation
        return (pixels.transpose(2, 0, 1) if self.channels_first else pixels).astype(self.dtype)


def recipe_for(model: Model) -> Recipe:
    """From the model's input and metadata. Where that is silent, ImageNet's usual numbers."""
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
    try:
        usual = _IMAGENET if channels == 3 else _IMAGENET | {"image_mean": 0, "image_std": 1}
        mean, deviation, crop = (json.loads(model.metadata[k]) if k in model.metadata else usual[k] for k in usual)
        mean, deviation = (numpy.broadcast_to(numpy.array(each, "f4"), int(channels)) for each in (mean, deviation))
        if not 0 < crop <= 1 or not deviation.all():
            raise ValueError("crop_pct must be in (0, 1], and image_std not 0")
    except (TypeError, ValueError) as error:
        raise ModelError(f"The image_mean, image_std or crop_pct in {title}'s metadata is wrong: {error}") from None
    return Recipe(height, width, channels_first, dtype, mean, deviation, crop)


def find(paths: Iterable[Path]) -> Iterator[Path]:
    """Each path itself, or the photos in and under it if it is a folder, but for hidden ones."""
    for path in paths:
        if not os.path.isdir(path):
            yield path
            continue
        for folder, inner, names in os.walk(path):
            inner[:] = sorted(name for name in inner if not name.startswith("."))
            photos = (name for name in names if Path(name).suffix.lower() in _SUFFIXES.split())
            yield from (Path(folder, name) for name in sorted(photos) if not name.startswith("."))


def _upright_rgb(path: Path) -> Any:
    library, operations = needed("PIL.Image"), needed("PIL.ImageOps")
    try:
        with library.open(path, formats=[name for name in _FORMATS if name in library.OPEN]) as stored:
            image = operations.exif_transpose(stored)
        if image.mode[0] in "IF":  # Pillow would clip deep greys at 255 instead of scaling them.
            deep = numpy.nan_to_num(numpy.asarray(image, "f4"))
            top = next((top for top in (1, 255) if image.mode == "F" and deep.max() <= top), 65535)
            image = library.fromarray((deep * (255 / top)).clip(0, 255).round().astype("u1"))
        if image.has_transparency_data:
            image = library.alpha_composite(library.new("RGBA", image.size, "white"), image.convert("RGBA"))
        return image.convert("RGB")
    except library.UnidentifiedImageError:
        raise ModelError(f"it is not a photo in a known format ({', '.join(_FORMATS)})") from None
    except Exception as error:  # a damaged file can make a decoder raise nearly anything
        raise ModelError(plain(str(getattr(error, "strerror", None) or error))) from None
