"""`numweld explain`: print a saved hang report, or a DPU runtime's timeout dump, in plain words."""

import codecs
import json
from dataclasses import asdict
from typing import BinaryIO

import click

from numweld.errors import TaskError
from numweld.leases.wording import plain
from numweld.tasks import Report
from numweld.tasks.dpu import Dump, read_dump
from numweld.tasks.report import FORMAT, checked_fields

_MOST_BYTES = 64 << 20
_DUMP_VERSION = 1


@click.command("explain")
@click.argument("file", type=click.File("rb"))
@click.option("--json", "as_json", is_flag=True, help="Print the facts as JSON.")
def command(file: BinaryIO, as_json: bool) -> None:
    """Explain a saved task report, or a DNNDK or VART timeout dump.

    FILE may be a whole log with the dump somewhere in it, or - for standard input.
    """
    try:
        found = _read(file.read(_MOST_BYTES + 1))
    except TaskError as error:
        raise TaskError(f"{plain(getattr(file, 'name', 'The input'))} cannot be explained: {error}.") from None
    if not as_json:
        click.echo(found)
    elif isinstance(found, Report):
        click.echo(found.to_json())
    else:
        cores = [asdict(core) | {"outstanding": core.outstanding()} for core in found.cores]
        click.echo(json.dumps({"version": _DUMP_VERSION, **asdict(found), "cores": cores}, indent=2))


def _read(data: bytes) -> Report | Dump:
    if len(data) > _MOST_BYTES:
        raise TaskError(f"it is larger than {_MOST_BYTES >> 20} MiB; cut out the part around the timeout")
    is_wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))  # as PowerShell saves a log
    text = data.decode("utf-16" if is_wide else "utf-8-sig", "replace").replace("\N{NO-BREAK SPACE}", " ").strip()
    if not text:
        raise TaskError("it is empty")
    if text.startswith("{"):
        try:
            return Report(**checked_fields(json.loads(text)))
        except (ValueError, RecursionError) as error:
            if FORMAT in text:
                raise TaskError(f"the report is damaged or cut off ({error})") from None
    if dump := read_dump(text):
        return dump
    raise TaskError("it is neither a numweld task report nor a timeout dump from DNNDK or VART")
