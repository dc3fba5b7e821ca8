"""Names the device that arrays will go to, without starting CUDA, so that the script may still fork."""

from numweld import settings
from numweld.hardware import gpus
from numweld.leases.wording import plain


def describe_device() -> str:
    asked = settings.DEVICE.get()
    if asked != "cpu" and gpus.has_real_gpu():
        from numweld.runtime.selection import missing_extra

        ordinal, visible = int(asked.partition(":")[2] or 0), gpus.visible_gpus()
        if ordinal < len(visible) and not missing_extra():
            return f"cuda:{ordinal} ({plain(visible[ordinal].name)})"
    if asked.startswith("cuda"):
        return f"{asked}, which cannot be used here. Try `numweld doctor`."
    threads = settings.THREADS.get()
    return f"cpu ({threads} thread{'s' * (threads != 1)})"
