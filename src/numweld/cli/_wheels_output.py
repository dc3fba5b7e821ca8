"""What `numweld wheels` prints: results on standard output, and progress and reasons on standard error."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import click

from numweld.wheels.archs import Arch, dotted, listed
from numweld.wheels.contents import Contents
from numweld.wheels.machine import Machine
from numweld.wheels.pick import Selection
from numweld.wheels.verdict import Verdict

_NEAR_MISSES = 10


def plain(text: str) -> str:
    """Escape control characters: names and messages come from untrusted files."""
    return "".join(char if char.isprintable() or char == "\n" else ascii(char)[1:-1] for char in text)


def say(text: str) -> None:
    click.echo(plain(text))


def note(text: str) -> None:
    click.echo(plain(text), err=True)


def say_json(report: object) -> None:
    click.echo(json.dumps(report, indent=2))


@contextmanager
def progress_bar(filename: str, size: int | None) -> Iterator[Callable[[int], object]]:
    from rich import console, progress

    note(f"downloading {filename}")
    columns = (progress.BarColumn(), progress.DownloadColumn(), progress.TransferSpeedColumn())
    with progress.Progress(*columns, console=console.Console(stderr=True), redirect_stdout=False) as bar:
        task = bar.add_task("", total=size)
        yield lambda count: bar.advance(task, count)


def note_selection(selection: Selection) -> None:
    for link, verdict in selection.misses[:_NEAR_MISSES]:
        note(f"{'refused' if verdict.refusals else 'unknown'}: {link.name.filename}: {'; '.join(verdict.reasons)}")
    if len(selection.misses) > _NEAR_MISSES:
        note(f"and {len(selection.misses) - _NEAR_MISSES} more that are further off (--json lists them)")
    if choice := selection.choice:
        for warning in (*choice.verdict.unknowns, *choice.verdict.warnings):
            note(f"warning: {choice.link.name.filename}: {warning}")


def selection_report(selection: Selection, machine: Machine) -> dict[str, Any]:
    choice = selection.choice
    return {
        "machine": _machine_report(machine),
        "chosen": choice
        and {
            "filename": choice.link.name.filename,
            "location": choice.link.location,
            "path": str(choice.path),
            **_verdict_report(choice.verdict),
        },
        "misses": [
            {"filename": link.name.filename, "location": link.location, **_verdict_report(verdict)}
            for link, verdict in selection.misses
        ],
    }


def contents_report(contents: Contents, verdict: Verdict, machine: Machine) -> dict[str, Any]:
    return {
        "project": contents.metadata.project,
        "version": str(contents.metadata.version),
        "cubins": _names(contents.cubins),
        "ptx": _names(contents.ptx),
        "cuda": sorted(contents.cuda_majors),
        "uses_torch": contents.uses_torch,
        "cxx11abi": contents.cxx11abi,
        "binaries": [
            {"name": binary.name, "cubins": _names(binary.cubins), "ptx": _names(binary.ptx), "cuda": binary.cuda_major}
            for binary in contents.binaries
            if binary.modules
        ],
        "machine": _machine_report(machine),
        **_verdict_report(verdict),
    }


def say_contents(contents: Contents, verdict: Verdict, machine: Machine) -> None:
    if contents.on_stable_abi or not contents.uses_torch:
        abi = "any (torch's stable ABI)" if contents.uses_torch else "any (does not link to torch)"
    else:
        abi = "unknown" if contents.cxx11abi is None else f"cxx11abi={contents.cxx11abi}"
    cuda = ", ".join(map(str, sorted(contents.cuda_majors))) or ("unknown" if contents.gpu_binaries else "none")
    say(f"{contents.metadata.project} {contents.metadata.version}")
    say(f"cubins   {listed(contents.cubins)}\nPTX      {listed(contents.ptx)}\nCUDA     {cuda}\nC++ ABI  {abi}")
    for binary in contents.gpu_binaries if len(contents.gpu_binaries) > 1 else ():
        say(f"  {binary.name}: cubins {listed(binary.cubins)}; PTX {listed(binary.ptx)}")
    say(f"machine  {machine}\nruns     {verdict.runs}")
    for line in (*verdict.reasons, *(f"warning: {warning}" for warning in verdict.warnings)):
        say(f"  {line}")


def _names(archs: set[Arch]) -> list[str]:
    return [str(arch) for arch in sorted(archs)]


def _verdict_report(verdict: Verdict) -> dict[str, Any]:
    route = None if verdict.refusals else verdict.route
    return {"runs": verdict.runs, "route": route, "reasons": verdict.reasons, "warnings": verdict.warnings}


def _machine_report(machine: Machine) -> dict[str, Any]:
    return {
        "capabilities": [dotted(gpu) for gpu in machine.capabilities],
        "cuda": dotted(machine.cuda) or None,
        "driver": dotted(machine.driver) or None,
        "torch": machine.torch and str(machine.torch.version),
        "cxx11abi": machine.torch and machine.torch.cxx11abi,
        "python": str(machine.python),
    }
