"""`numweld wheels`: pick, inspect, install, build and index prebuilt CUDA wheels."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from numweld.cli import _wheels_output as output
from numweld.errors import WheelError
from numweld.wheels.archs import parse_arch
from numweld.wheels.build import prepare
from numweld.wheels.contents import read_installed, read_wheel
from numweld.wheels.fit import judge_contents
from numweld.wheels.index import write_index
from numweld.wheels.install import install
from numweld.wheels.machine import find_machine
from numweld.wheels.pick import Choice, pick

Decorator = Callable[[Callable[..., None]], Callable[..., None]]


def _together(*decorators: Decorator) -> Decorator:
    def apply(function: Callable[..., None]) -> Callable[..., None]:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return apply


_FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)
_json = click.option("--json", "as_json", is_flag=True, help="Report as JSON.")
_machine = _together(
    click.option("--gpu", metavar="T4", help="A GPU by name, in place of this machine's."),
    click.option("--arch", metavar="7.5", help="A GPU by compute capability."),
    click.option("--cuda", metavar="12.1", help="The CUDA version. Default: torch's."),
    click.option("--driver", metavar="12.4", help="The newest CUDA that the driver supports."),
    click.option("--torch", metavar="2.4.0", help="The torch version."),
    click.option("--cxx11abi", type=bool, help="torch's C++ ABI, if it is not an official build."),
    click.option("--python", metavar="3.11", help="The Python version."),
)
_choosing = _together(
    click.argument("package"),
    click.option("--from", "source", required=True, help="A folder, a wheel, an index's URL or github:owner/repo."),
    _machine,
    click.option("--allow-unknown", is_flag=True, help="Failing a sure fit, take a wheel whose fit is unknown."),
    _json,
)


class _Group(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except (WheelError, OSError) as error:
            raise click.ClickException(output.plain(str(error))) from None


@click.group("wheels", cls=_Group)
def command() -> None:
    """Pick, inspect, install and build prebuilt CUDA wheels."""


@command.command("pick")
@_choosing
def _pick(package: str, source: str, allow_unknown: bool, as_json: bool, **described: Any) -> None:
    """Print the wheel of PACKAGE that runs here, and why the near misses do not."""
    choice, report = _choose(package, source, allow_unknown, as_json, described)
    output.say_json(report) if as_json else output.say(choice.link.location)


@command.command("install")
@_choosing
@click.option("--no-deps", is_flag=True, help="Do not install missing dependencies.")
def _install(package: str, source: str, allow_unknown: bool, as_json: bool, no_deps: bool, **described: Any) -> None:
    """Install the wheel of PACKAGE that runs here, replacing any other variant and leaving torch alone."""
    choice, report = _choose(package, source, allow_unknown, as_json, described)
    install(choice, dependencies=not no_deps)
    output.say_json(report) if as_json else output.say(f"installed {choice.link.name.filename}")


@command.command("inspect")
@click.argument("target", metavar="WHEEL_OR_PACKAGE")
@_machine
@_json
def _inspect(target: str, as_json: bool, **described: Any) -> None:
    """Tell from its binaries what a wheel or an installed package was built for, and whether it runs here."""
    machine = find_machine(**described)
    contents = read_wheel(Path(target)) if target.endswith(".whl") or "/" in target else read_installed(target)
    verdict = judge_contents(contents, machine)
    if as_json:
        output.say_json(output.contents_report(contents, verdict, machine))
    else:
        output.say_contents(contents, verdict, machine)


@command.command("build")
@click.argument("source", metavar="SOURCE_DIR", type=_FOLDER)
@click.option("--arch", "targets", required=True, metavar="75,80,89", help="One wheel is built for each.")
@click.option("--out", type=click.Path(file_okay=False, path_type=Path), default="wheelhouse", show_default=True)
@click.option("--ptx", is_flag=True, help="Add PTX, so that each wheel also runs on newer GPUs.")
@click.option("--force", is_flag=True, help="Build even what is already built.")
@_json
def _build(source: Path, targets: str, out: Path, ptx: bool, force: bool, as_json: bool) -> None:
    """Build the CUDA extension in SOURCE_DIR once for each architecture. No GPU is needed."""
    archs = list(dict.fromkeys(map(parse_arch, re.split(r"[,;]", targets))))
    builder = prepare(source, out, archs, ptx)
    results = []
    for arch in archs:
        wheel, error = None if force else builder.existing(arch), None
        status = "skipped" if wheel else "built"
        output.note(f"{arch}: already built" if wheel else f"{arch}: building, with a log in {builder.log(arch)}")
        try:
            wheel = wheel or builder.build(arch)
        except WheelError as failure:  # The other targets may take hours, so they go on.
            status, error = "failed", str(failure)
            output.note(error)
        results.append({"arch": str(arch), "status": status, "wheel": wheel and str(wheel), "error": error})
        if wheel and not as_json:
            output.say(str(wheel))
    if as_json:
        output.say_json(results)
    if failed := [str(result["arch"]) for result in results if result["error"]]:
        raise WheelError(f"no wheel was made for {', '.join(failed)}")


@command.command("index")
@click.argument("folder", metavar="DIR", type=_FOLDER)
@_json
def _index(folder: Path, as_json: bool) -> None:
    """Write a static index, with hashes, of the wheels in DIR."""
    entries = write_index(folder)
    for entry in entries:
        if not entry.standard:
            output.note(f"warning: {entry.path}: pip will refuse it, since its name and its metadata disagree")
    if as_json:
        output.say_json([{"path": entry.path, "sha256": entry.sha256, "pip": entry.standard} for entry in entries])
    else:
        output.say(f"wheels indexed: {len(entries)}, in {folder / 'index.html'} and {folder / 'simple'}")


def _choose(
    package: str, source: str, allow_unknown: bool, as_json: bool, described: dict[str, Any]
) -> tuple[Choice, dict[str, Any]]:
    machine = find_machine(**described)
    selection = pick(package, source, machine, output.progress_bar, allow_unknown)
    report = output.selection_report(selection, machine)
    output.note_selection(selection)
    if selection.choice is None:
        if as_json:
            output.say_json(report)
        unsure = any(verdict.runs == "unknown" for _, verdict in selection.misses) and not allow_unknown
        advice = "; --allow-unknown takes one whose fit is unknown" if unsure else ""
        raise WheelError(f"no wheel of {package} fits {machine}{advice}")
    return selection.choice, report
