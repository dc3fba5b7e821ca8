"""Names the device that arrays will go to, without starting CUDA or NumPy, so that the script may still fork."""

from numweld import settings


def describe_device() -> str:
    if gpu := usable_gpu():
        return gpu
    if (asked := settings.DEVICE.get()).startswith("cuda"):
        return f"{asked}, which cannot be used here. Try `numweld doctor`."
    threads = settings.THREADS.get()
    return f"cpu ({threads} thread{'s' * (threads != 1)})"


def usable_gpu() -> str | None:
    """The GPU that the settings lead to, if they lead to one."""
    if (asked := settings.DEVICE.get()) == "cpu":
        return None
    from numweld.hardware import gpus

    if not gpus.has_real_gpu():
        return None
    from numweld.hardware.cuda_packages import missing_extra
    from numweld.leases.wording import plain

    ordinal = int(asked.partition(":")[2] or 0)
    if ordinal >= len(visible := gpus.visible_gpus()) or missing_extra():
        return None
    return f"cuda:{ordinal} ({plain(visible[ordinal].name)})"
