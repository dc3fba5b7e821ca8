"""Restates one of timm's plain ResNets in transformers' terms, so that one exporter serves both."""

import re
from collections import Counter
from typing import Any

from numweld.models.description import Arrays

# Names with a letter after the depth, such as resnet50d, have another stem or other shortcuts.
_PLAIN = re.compile(r"resnet\d+|wide_resnet\d+_2")
_RENAMES = (
    (r"^conv1\.", "resnet.embedder.embedder.convolution."),
    (r"^bn1\.", "resnet.embedder.embedder.normalization."),
    (r"^layer(\d)\.", lambda match: f"resnet.encoder.stages.{int(match[1]) - 1}.layers."),
    (r"\.conv(\d)\.", lambda match: f".layer.{int(match[1]) - 1}.convolution."),
    (r"\.bn(\d)\.", lambda match: f".layer.{int(match[1]) - 1}.normalization."),
    (r"\.downsample\.0\.", ".shortcut.convolution."),
    (r"\.downsample\.1\.", ".shortcut.normalization."),
    (r"^fc\.", "classifier.1."),
)


def is_timm(config: dict[str, Any]) -> bool:
    return "architecture" in config and "pretrained_cfg" in config


def is_plain_resnet(config: dict[str, Any]) -> bool:
    is_altered = config.get("model_args") or config.get("global_pool", "avg") != "avg"
    return _PLAIN.fullmatch(str(config["architecture"])) is not None and not is_altered


def restated(config: dict[str, Any], weights: Arrays) -> tuple[dict[str, Any], Arrays]:
    """timm's config gives only the network's name, so its depths are counted from the weights."""
    blocks = Counter(match[1] for name in weights if (match := re.fullmatch(r"(layer\d)\.\d+\.conv1\.weight", name)))
    return {
        "depths": [blocks[stage] for stage in sorted(blocks)],
        "layer_type": "bottleneck" if "layer1.0.conv3.weight" in weights else "basic",
        "num_channels": weights["conv1.weight"].shape[1],
        "id2label": dict(enumerate(config.get("label_names") or [])),
    }, {_renamed(name): value for name, value in weights.items()}


def _renamed(name: str) -> str:
    for pattern, replacement in _RENAMES:
        name = re.sub(pattern, replacement, name)
    return name
