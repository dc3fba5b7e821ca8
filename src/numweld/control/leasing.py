"""`lease()`: hold GPUs, and work on the first of them."""

from contextlib import ExitStack
from typing import Self

from numweld import leases
from numweld.hardware import gpus as hardware
from numweld.lazy import pending
from numweld.lazy.lock import lock
from numweld.lazy.tape import tape
from numweld.runtime import selection


class lease:
    """Hold `gpus` GPUs until `release()` or the end of the `with` block. `devices` names them; the first is current.

    `memory` asks for that much of each GPU instead of all of it. `wait` queues for so many seconds.
    `fallback="cpu"` takes the CPU in place of a `LeaseError`.
    """

    def __init__(
        self,
        name: str,
        gpus: int = 1,
        *,
        memory: str | int | None = None,
        wait: float | None = None,
        fallback: str | None = None,
    ) -> None:
        self._lease = leases.acquire(name, gpus, memory=memory, wait=wait, fallback=fallback)
        self.name, self.devices, self.reason = name, self._lease.devices, self._lease.reason
        self._held = ExitStack()
        _tell_devices()
        self._held.callback(_tell_devices)
        self._held.callback(self._lease.release)
        self._held.callback(self._tidy)
        # A declared inventory may name GPUs that CUDA cannot open, and the holder may want them only for torch.
        if self.devices == ["cpu"] or (hardware.has_real_gpu() and not selection.missing_extra()):
            self._held.enter_context(selection.preferring(self.devices[0]))

    def release(self) -> None:
        self._held.close()

    def _tidy(self) -> None:
        """Finish the work on these GPUs and give back their cached memory, before anyone else is let in."""
        with lock:
            for device in selection.opened():
                if device.name in self.devices and not device.is_host and device.is_usable():
                    if tape.stream is not None and tape.stream.device is device:
                        pending.compute_all(spare_expansions=True)
                    device.release_cached()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.release()

    def __repr__(self) -> str:
        return repr(self._lease)


def _tell_devices() -> None:
    for device in selection.opened():
        if device.is_usable():
            device.limit_changed()
