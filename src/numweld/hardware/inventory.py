"""Reads the file that declares a machine's GPUs in place of NVML."""

import json
import re
from dataclasses import replace
from pathlib import Path

from numweld.errors import SettingError
from numweld.hardware.nvml import Gpu
from numweld.settings import parse_size

_VERSION = 1
_KEYS = ("uuid", "name", "memory", "capability")
_TRUE_UUID = re.compile(r"(GPU|MIG)-[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_EXAMPLE = '[{"uuid": "GPU-a", "name": "H100", "memory": "80GB"}]'


def read_inventory(path: Path, real: list[Gpu]) -> list[Gpu]:
    """The declared GPUs. Those that are among the `real` ones get their true index, and what the file leaves out."""
    try:
        declared = [_gpu(index, entry) for index, entry in enumerate(_entries(json.loads(path.read_bytes())))]
        return _join(declared, real)
    except OSError as error:
        raise SettingError(f"NUMWELD_INVENTORY={str(path)!r} cannot be read: {error.strerror}") from None
    except json.JSONDecodeError as error:
        raise SettingError(f"NUMWELD_INVENTORY={str(path)!r} is not JSON: {error}") from None
    except (ValueError, OverflowError, RecursionError) as error:
        raise SettingError(f"NUMWELD_INVENTORY={str(path)!r} is not valid: {error}") from None


def _entries(document: object) -> list[object]:
    if isinstance(document, dict) and "version" in document:
        if document["version"] != _VERSION:
            raise ValueError(f"it has version {document['version']!r}, and this numweld reads version {_VERSION}")
        document = document.get("gpus")
    if not isinstance(document, list):
        raise ValueError(f"expected a list of GPUs such as {_EXAMPLE}")
    return document


def _gpu(index: int, entry: object) -> Gpu:
    if not isinstance(entry, dict):
        raise ValueError(f"entry {index} is {entry!r}; expected a list of GPUs such as {_EXAMPLE}")
    for key in entry:
        if key not in _KEYS:
            raise ValueError(f"entry {index} has the unknown key {key!r}; the keys are {', '.join(_KEYS)}")
    uuid, name, memory, capability = (entry.get(key) for key in _KEYS)
    if not isinstance(uuid, str) or not re.fullmatch(r"[\w./:-]{1,100}", uuid, re.ASCII):
        raise ValueError(f"entry {index} needs a uuid as `nvidia-smi -L` prints it, got {uuid!r}")
    if name is not None and not (isinstance(name, str) and name.isprintable()):
        raise ValueError(f"the name of {uuid} must be printable text, got {name!r}")
    if capability is not None:
        match = re.fullmatch(r"(\d+)\.(\d)", str(capability))
        if match is None:
            raise ValueError(f'the capability of {uuid} must be like "9.0", got {capability!r}')
        capability = int(match[1]), int(match[2])
    try:
        return Gpu(index, uuid, name or "unknown", None if memory is None else parse_size(memory), capability)
    except ValueError as error:
        raise ValueError(f"the memory of {uuid}: {error}") from None


def _join(declared: list[Gpu], real: list[Gpu]) -> list[Gpu]:
    uuids = [gpu.uuid for gpu in declared]
    for uuid in uuids:
        if uuids.count(uuid) > 1:
            raise ValueError(f"{uuid} is listed twice")
    made_up = not any(_TRUE_UUID.fullmatch(uuid) for uuid in uuids) and not any(gpu.uuid in uuids for gpu in real)
    if made_up or not real:
        return declared
    # A container or a batch job is shown only some of the cards, so the others are left out without complaint.
    offered = {gpu.uuid: gpu for gpu in declared}
    return [
        replace(
            gpu,
            name=gpu.name if offer.name == "unknown" else offer.name,
            memory=gpu.memory if offer.memory is None else offer.memory,
            capability=gpu.capability or offer.capability,
        )
        for gpu in real
        if (offer := offered.get(gpu.uuid)) is not None
    ]
