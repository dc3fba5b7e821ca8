"""Copies a wheel under a new version, so that its name, folders, METADATA and RECORD all agree."""

import base64
import csv
import hashlib
import io
import re
import tempfile
import zipfile
from pathlib import Path
from typing import IO

from packaging.version import Version

from numweld.wheels.archive import dist_info, open_wheel, read_metadata


def relabel(wheel: Path, version: Version, tag_text: str, folder: Path, comment: bytes) -> Path:
    """Write the copy to `folder` atomically, with `comment` as its archive comment."""
    with open_wheel(wheel) as source, tempfile.TemporaryDirectory(dir=folder, prefix=".") as scratch:
        old = dist_info(source).removesuffix(".dist-info")
        new = f"{read_metadata(source).project.replace('-', '_')}-{version}"
        partial, record = Path(scratch, "partial"), f"{new}.dist-info/RECORD"
        rows = []
        with zipfile.ZipFile(partial, "w", zipfile.ZIP_DEFLATED) as target:
            for member in source.infolist():
                top, slash, rest = member.filename.partition("/")
                if top in (f"{old}.dist-info", f"{old}.data"):
                    top = new + top.removeprefix(old)
                name = top + slash + rest
                # A signature of the old RECORD would be wrong for the new one.
                if member.is_dir() or name in (record, f"{record}.jws", f"{record}.p7s"):
                    continue
                with source.open(member) as stream:
                    data = _with_version(stream, version) if name == f"{new}.dist-info/METADATA" else stream
                    rows.append(_copy(data, member, name, target))
            text = io.StringIO()
            csv.writer(text, lineterminator="\n").writerows([*rows, (record, "", "")])
            _copy(io.BytesIO(text.getvalue().encode()), source.getinfo(f"{old}.dist-info/RECORD"), record, target)
            target.comment = comment
        return partial.replace(folder / f"{new}-{tag_text}.whl")


def _with_version(metadata: IO[bytes], version: Version) -> IO[bytes]:
    return io.BytesIO(re.sub(rb"(?im)^Version:[^\r\n]*", f"Version: {version}".encode(), metadata.read(), count=1))


def _copy(data: IO[bytes], like: zipfile.ZipInfo, name: str, target: zipfile.ZipFile) -> tuple[str, str, str]:
    """Writes one member, with the date and permissions of `like`, and returns its row of RECORD."""
    member = zipfile.ZipInfo(name, like.date_time)
    member.external_attr, member.compress_type, member.file_size = (
        like.external_attr,
        target.compression,
        like.file_size,
    )
    digest, size = hashlib.sha256(), 0
    with target.open(member, "w") as stream:
        while chunk := data.read(1 << 20):
            digest.update(chunk)
            size += stream.write(chunk)
    return name, f"sha256={base64.urlsafe_b64encode(digest.digest()).rstrip(b'=').decode()}", str(size)
