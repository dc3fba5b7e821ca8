"""Translates how transformers or timm prepares a model's photos into the metadata that `photos.py` reads."""

from typing import Any

Size = tuple[int, int]  # height and width

_WARPED_FROM = 384  # ConvNeXT's processor, which ResNets use, does not crop at this size or above.
_BILINEAR, _BICUBIC = 2, 3  # Pillow's numbers, which transformers uses too
_TIMM_FILTERS = {"nearest": 0, "lanczos": 1, "bilinear": _BILINEAR, "bicubic": _BICUBIC}


def from_transformers(config: dict[str, Any]) -> tuple[Size, dict[str, Any]]:
    """For a preprocessor_config.json. What it omits, or gives as null, has the value that transformers gives it."""
    given = {key: value for key, value in config.items() if value is not None}
    kind = given.get("image_processor_type") or given.get("feature_extractor_type") or "ConvNext"
    is_convnext = str(kind).startswith("ConvNext")
    size = given.get("size", _WARPED_FROM if is_convnext else 224)
    edge = size.get("shortest_edge") if isinstance(size, dict) else size if is_convnext else None
    height, width = _size(edge or size)
    is_warped = not isinstance(edge, int) or (is_convnext and edge >= _WARPED_FROM)
    crop = given.get("crop_pct", 0.875) if is_convnext and not is_warped else 1
    if given.get("do_center_crop") and "crop_size" in given:
        cropped = _size(given["crop_size"])
        crop *= min(cropped[0] / height, cropped[1] / width, 1)
        height, width = cropped
    is_normalised = given.get("do_normalize", True)
    return (height, width), {
        "crop_mode": "squash" if is_warped else "center",
        "crop_pct": crop,
        "resample": given.get("resample", _BICUBIC if is_convnext else _BILINEAR),
        "rescale_factor": given.get("rescale_factor", 1 / 255) if given.get("do_rescale", True) else 1,
        "image_mean": given.get("image_mean", 0.5) if is_normalised else 0,
        "image_std": given.get("image_std", 0.5) if is_normalised else 1,
    }


def from_timm(config: dict[str, Any]) -> tuple[Size, dict[str, Any]]:
    """For the `pretrained_cfg` in a config.json."""
    keys = {"crop_mode": "crop_mode", "crop_pct": "crop_pct", "mean": "image_mean", "std": "image_std"}
    metadata = {ours: config[theirs] for theirs, ours in keys.items() if config.get(theirs) is not None}
    return _size(config["input_size"][1:]), metadata | {
        "resample": _TIMM_FILTERS[config.get("interpolation", "bicubic")]
    }


def _size(size: Any) -> Size:
    sides = (
        (size["height"], size["width"]) if isinstance(size, dict) else size if isinstance(size, list) else [size] * 2
    )
    if len(sides) != 2 or not all(isinstance(side, int) and side > 0 for side in sides):
        raise ValueError(f"its size for photos, {size!r}, is not one or two whole numbers above 0")
    return sides[0], sides[1]
