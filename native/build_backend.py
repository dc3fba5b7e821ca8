"""scikit-build-core, with Zig's C compiler from its Python package on a machine that has none."""

import os
import shlex
import shutil
import sys
from typing import Any

from scikit_build_core import build
from scikit_build_core.build import *  # noqa: F403

_NEEDS_COMPILER = not os.environ.get("CC") and not any(map(shutil.which, ["cc", "gcc", "clang"]))
_COMPILER = ["ziglang>=0.13"] if _NEEDS_COMPILER else []
if _NEEDS_COMPILER:
    os.environ["CC"] = shlex.join([sys.executable, "-m", "ziglang", "cc", "-mcpu=baseline"])


def get_requires_for_build_wheel(config_settings: Any = None) -> list[str]:  # type: ignore[no-redef]
    return build.get_requires_for_build_wheel(config_settings) + _COMPILER


def get_requires_for_build_editable(config_settings: Any = None) -> list[str]:  # type: ignore[no-redef]
    return build.get_requires_for_build_editable(config_settings) + _COMPILER
