"""Names the device that arrays will go to, without starting CUDA, so that the script may still fork."""

from numweld import settings


def describe_device() -> str:
    asked = settings.DEVICE.get()
    if asked != "cpu" and (gpu := _usable_gpu(int(asked.partition(":")[2] or 0))):
        return gpu
    if asked.startswith("cuda"):
        return f"{asked}, which cannot be used here. Try `numweld doctor`."
    threads = settings.THREADS.get()
    return f"cpu ({threads} thread{'s' * (threads != 1)})"


def _usable_gpu(ordinal: int) -> str | None:
    from numweld.hardware import gpus

    if not gpus.has_real_gpu():
        return None
    from numweld.leases.wording import plain
    from numweld.runtime.selection import missing_extra

    if ordinal >= len(visible := gpus.visible_gpus()) or missing_extra():
        return None
    return f"cuda:{ordinal} ({plain(visible[ordinal].name)})"
