"""Finds a model's ONNX file: as given, or exported once from a Hugging Face ResNet and kept in the cache."""

import hashlib
import os
import tempfile
from pathlib import Path

from numweld import settings
from numweld.errors import ModelError
from numweld.leases.wording import plain
from numweld.models import resnet
from numweld.models.extras import needed

_PREFIX = "hf:"


def locate(source: str | os.PathLike[str]) -> Path:
    """For an ONNX file, `hf:OWNER/NAME`, or a folder that holds what such a repository does."""
    if not isinstance(source, str | os.PathLike):
        raise ModelError(
            f'A model is a path or a name such as "hf:microsoft/resnet-50", not a {type(source).__name__}.'
        )
    if isinstance(source, str) and source.startswith(_PREFIX):
        repository = source.removeprefix(_PREFIX)
        return _exported(_downloaded(repository), repository.rpartition("/")[2])
    path = Path(source).expanduser().absolute()
    return _exported(path, path.resolve().name) if os.path.isdir(path) else path


def _downloaded(repository: str) -> Path:
    hub = needed("huggingface_hub")

    def fetch(name: str) -> Path:
        try:
            return Path(hub.hf_hub_download(repository, name))
        except Exception as error:  # the errors of the hub's client and of its transport share no other base
            reason = str(error).strip().partition("\n")[0]
            raise ModelError(
                plain(f"{name} could not be fetched from {repository} on Hugging Face: {reason}")
            ) from None

    config = fetch(resnet.FILES[0])
    resnet.read_config(config)  # before gigabytes of some other kind of model
    for name in resnet.FILES[1:]:
        fetch(name)
    return config.parent


def _exported(folder: Path, name: str) -> Path:
    try:
        files = [(folder / file).resolve() for file in resnet.FILES]
        identity = [resnet.VERSION, *((str(file), file.stat().st_size, file.stat().st_mtime_ns) for file in files)]
    except OSError:
        needs = ", ".join(resnet.FILES)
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
