"""Finds a model's ONNX file: as given, or exported once from a Hugging Face ResNet and kept in the cache."""

import hashlib
import os
import re
import tempfile
from pathlib import Path

from numweld import settings
from numweld.errors import ModelError
from numweld.leases.wording import plain
from numweld.models import resnet
from numweld.models.extras import needed

_PREFIX = "hf:"
_REPOSITORY = re.compile(r"\w[\w.-]*/[\w.-]+(?<!\.onnx)(@.+)?", re.IGNORECASE)


def locate(source: str | os.PathLike[str]) -> Path:
    """For an ONNX file, `hf:OWNER/NAME[@REVISION]`, or a folder that holds what such a repository does."""
    if not isinstance(source, str | os.PathLike):
        raise ModelError(
            f'A model is a path or a name such as "hf:microsoft/resnet-50", not a {type(source).__name__}.'
        )
    if isinstance(source, str) and source.startswith(_PREFIX):
        repository, at, revision = source.removeprefix(_PREFIX).partition("@")
        if at and not revision:
            raise ModelError(plain(f"{source} lacks its revision: put a branch, a tag or a commit after the @."))
        return _exported(_downloaded(repository, revision or None), repository.rpartition("/")[2])
    path = Path(source).expanduser().absolute()
    if isinstance(source, str) and _REPOSITORY.fullmatch(source) and not os.path.lexists(path):
        raise ModelError(plain(f"{source} cannot be loaded: no such file. If it is on Hugging Face, write hf:{source}"))
    return _exported(path, path.resolve().name) if os.path.isdir(path) else path


def _downloaded(repository: str, revision: str | None) -> Path:
    hub = needed("huggingface_hub")

    def fetch(name: str) -> Path:
        try:
            return Path(hub.hf_hub_download(repository, name, revision=revision))
        except Exception as error:  # the errors of the hub's client and of its transport share no other base
            reason = " ".join([line for line in str(error).splitlines() if line][:2])  # the status, and its meaning
            place = f"{repository}@{revision}" if revision else repository
            raise ModelError(plain(f"{name} could not be fetched from {place} on Hugging Face: {reason}")) from None

    config = fetch(resnet.FILES[0])
    # The config is checked before gigabytes of some other kind of model are fetched.
    for name in resnet.files_for(resnet.read_config(config))[1:]:
        fetch(name)
    return config.parent


def _exported(folder: Path, name: str) -> Path:
    config = folder / resnet.FILES[0]
    names = resnet.files_for(resnet.read_config(config)) if os.path.exists(config) else resnet.FILES
    try:
        files = [(folder / file).resolve() for file in names]
        identity = [resnet.VERSION, *((str(file), file.stat().st_size, file.stat().st_mtime_ns) for file in files)]
    except OSError:
        needs = ", ".join(names)
        raise ModelError(plain(f"{folder} is a folder, and not a ResNet's, which has {needs}.")) from None
    path = (
        settings.CACHE_DIR.get() / "models" / hashlib.sha256(repr(identity).encode()).hexdigest()[:16] / f"{name}.onnx"
    )
    if not path.exists():
        data = resnet.export_folder(folder).SerializeToString()
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
                Path(scratch, "part").write_bytes(data)
                Path(scratch, "part").replace(path)
        except OSError as error:
            raise ModelError(f"{path} cannot be written: {error.strerror}. Set NUMWELD_CACHE_DIR.") from None
    return path
