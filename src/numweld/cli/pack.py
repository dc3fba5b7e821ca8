"""`numweld pack`: make a wheel of the GPU kernels that a run of a script uses."""

import os
import re
import signal
import tempfile
from pathlib import Path
from typing import Any

import click

from numweld import settings
from numweld.cli import _wheels_output as output
from numweld.cli._lease_options import choice_options, lease_options
from numweld.errors import ScriptError, WheelError
from numweld.hardware.gpus import has_real_gpu
from numweld.leases import exit_like, run_command
from numweld.leases.messages import show_lease_messages
from numweld.scripts.device_choice import lease_for_script
from numweld.scripts.launch import launch
from numweld.scripts.program import check_script
from numweld.wheels.archs import listed, parse_arch
from numweld.wheels.kernel_pack import check_compiler, write_pack


@click.command("pack")
@click.argument("argv", metavar="SCRIPT [-- ARGS...]", nargs=-1, required=True, type=click.UNPROCESSED)
@click.option("--arch", "targets", required=True, metavar="75,80,90", help="The GPUs to compile for.")
@click.option("--out", type=click.Path(file_okay=False, path_type=Path), default="wheelhouse", show_default=True)
@click.option("--json", "as_json", is_flag=True, help="Report as JSON.")
@lease_options
@choice_options
def command(argv: tuple[str, ...], targets: str, out: Path, as_json: bool, name: str | None, **request: Any) -> None:
    """Run SCRIPT, and make a wheel of the GPU kernels that it used. No GPU is needed.

    With that wheel installed, the script's first run on a fresh machine compiles none of them. The script's own
    output goes to standard error, and the wheel's path to standard output.
    """
    check_script(argv[0])
    archs = sorted(set(map(parse_arch, re.split(r"[,;]", targets))))
    check_compiler(archs)
    stem = Path(argv[0]).stem
    try:
        out.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=out).close()  # Fail on an unwritable folder before the script runs.
        kernels = _record(argv, stem[:200] if name is None else name, request)
        output.note(f"numweld: compiling {len(kernels)} kernel{'s' * (len(kernels) != 1)} for {listed(archs)}")
        wheel = write_pack(stem, kernels, archs, out)
    except OSError as error:
        raise WheelError(output.plain(f"the pack cannot be written in {out}: {error.strerror}")) from None
    if as_json:
        output.say_json({"wheel": str(wheel), "kernels": len(kernels), "archs": [str(arch) for arch in archs]})
    else:
        output.say(str(wheel))


def _record(argv: tuple[str, ...], name: str, request: dict[str, Any]) -> list[dict[str, Any]]:
    from numweld.scripts.recording import recorded  # It needs the CUDA packages, which are now known to be there.

    show_lease_messages()
    lease, variables = lease_for_script(name, **(request if has_real_gpu() else request | {"gpus": 0}))
    with lease, tempfile.TemporaryDirectory(prefix="numweld-") as folder, open(os.dup(2), "wb") as stderr:
        recording = {"folder": folder, "all_on_device": settings.DEVICE.get().startswith("cuda")}
        run = launch(lambda x: run_command(lease, x, variables), argv, recording=recording, stdout=stderr.fileno())
        kernels = recorded(folder)
    if run.status == -signal.SIGINT:
        exit_like(run.status)
    if run.status:
        ending = f"status {run.status}" if run.status > 0 else f"signal {-run.status}"
        raise ScriptError(f"the script ended with {ending}, so no pack was made")
    if not kernels:
        raise ScriptError("the script used no kernel, so there is nothing to pack. Small arrays stay with NumPy.")
    return kernels
