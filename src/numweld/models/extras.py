"""Imports the heavy libraries that models need, naming the install command when one is missing."""

import importlib
from typing import Any

from numweld.errors import ModelError


def needed(module: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ModelError(f'Models need packages that are missing ({error}): pip install "numweld[models]"') from error
