"""NVIDIA's compute-sanitizer finds no stray access and no race in generated kernels."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.parametrize("tool", ["memcheck", "racecheck", "synccheck"])
def test_clean(gpu, tool):
    if not shutil.which("compute-sanitizer"):
        pytest.skip("needs compute-sanitizer")
    options = ["--tool", tool, "--error-exitcode", "9", "--kernel-name", "kns=numweld_", "--report-api-errors", "no"]
    command = ["compute-sanitizer", *options, sys.executable, str(Path(__file__).with_name("sanitized.py"))]
    done = subprocess.run(command, env=os.environ | {"NUMWELD_FUSE": "always"}, capture_output=True, text=True)
    if "Device not supported" in done.stdout:
        pytest.skip("compute-sanitizer does not support this device or sandbox")
    assert done.returncode == 0 and " kernels" in done.stdout, done.stdout[-3000:] + done.stderr[-3000:]
