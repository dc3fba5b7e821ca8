"""Runs scripts under `numweld run` and under plain Python, in real processes."""

import json
import os
import subprocess
import sys
import textwrap
from pathlib import Path

import numweld
from numweld.hardware.gpus import has_real_gpu

NUMWELD = [sys.executable, "-m", "numweld"]
PATIENCE = 120


def write(folder, files):
    for name, source in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(textwrap.dedent(source))


def environment(folder, **variables):
    """The CPU unless asked otherwise, leases in the test's own folder, and a path that holds in any folder."""
    path = [os.path.abspath(entry) for entry in os.environ.get("PYTHONPATH", "").split(os.pathsep) if entry]
    path += [str(variables.pop("PYTHONPATH", Path(numweld.__file__).parent.parent))]
    inherited = {name: value for name, value in os.environ.items() if name != "NUMWELD_LEASE_PARENT"}
    ours = {"NUMWELD_LEASE_DIR": folder / ".leases", "NUMWELD_DEVICE": "cpu", "PYTHONPATH": os.pathsep.join(path)}
    return {name: str(value) for name, value in (inherited | ours | variables).items()}


def call(folder, *command, env=None, **options):
    if "stdin" not in options:
        options.setdefault("input", "")
    variables = environment(folder, **(env or {}))
    return subprocess.run(
        command, cwd=folder, env=variables, capture_output=True, text=True, timeout=PATIENCE, **options
    )


def run(folder, *arguments, **options):
    return call(folder, *NUMWELD, "run", *arguments, **options)


def report(finished):
    return json.loads(finished.stderr.splitlines()[-1])


def on_test_device(folder):
    """Variables for the device that the suite is testing. A GPU is declared, since other tests use it with no lease."""
    if not has_real_gpu():
        return {}
    inventory = folder / ".gpus.json"
    inventory.write_text('[{"uuid": "GPU-under-test", "name": "GPU", "memory": "8GB"}]')
    return {"NUMWELD_DEVICE": os.environ.get("NUMWELD_DEVICE", "auto"), "NUMWELD_INVENTORY": str(inventory)}
