"""`lease()`: hold GPUs, and work on the first of them."""

import os
import sys
import threading
from collections.abc import Sequence
from contextlib import ExitStack
from types import FrameType
from typing import Self

from numweld.control import reruns
from numweld.hardware import gpus as hardware
from numweld.hardware.cuda_packages import missing_extra
from numweld.lazy import pending
from numweld.lazy.lock import lock
from numweld.lazy.tape import tape
from numweld.leases import Lease
from numweld.leases.grants import grant
from numweld.leases.request import Duration, checked_request
from numweld.runtime import selection

# By process, thread and name: the leases that no `with` block will release.
_outside_blocks: dict[tuple[int, threading.Thread, str], "lease"] = {}


class lease:
    """Hold GPUs until `release()` or the end of the `with` block. `devices` names them; the first is current.

    `gpus` is a number, by default 1, or "all". `memory` asks for that much of each GPU instead of all of it.
    `wait` queues for so long, such as 90 or "2h". `fallback="cpu"` takes the CPU in place of a `LeaseError`, and
    `fallback="none"` never does. `kind`, `min_memory` and `index` narrow the choice, and `share` accepts a GPU that
    is in use without a lease. `timeout` and `idle_timeout` end this process if it holds the GPUs for too long.

    When a notebook's cell is run again, its lease takes the place of the earlier one of that name.
    """

    _lease: Lease
    _held: ExitStack

    def __init__(
        self,
        name: str,
        gpus: int | str | None = None,
        *,
        memory: str | int | None = None,
        wait: Duration = None,
        fallback: str | None = None,
        kind: str | None = None,
        min_memory: str | int | None = None,
        index: int | Sequence[int] | None = None,
        share: bool = False,
        timeout: Duration = None,
        idle_timeout: Duration = None,
    ) -> None:
        self._request = checked_request(
            name,
            gpus,
            memory=memory,
            wait=wait,
            fallback=fallback,
            kind=kind,
            min_memory=min_memory,
            index=index,
            share=share,
            timeout=timeout,
            idle_timeout=idle_timeout,
            for_command=False,
        )
        self._key = os.getpid(), threading.current_thread(), name
        caller, earlier = sys._getframe(1), _outside_blocks.pop(self._key, None)
        self._made_under: FrameType | None = reruns.top_level(caller)
        if earlier is not None and not reruns.supersedes(caller, earlier, earlier._made_under):
            earlier = None
        if earlier is not None and earlier._request == self._request and earlier._lease.reason is None:
            # The same GPUs, with no gap in which a waiter could take them from under the arrays.
            self._lease, self._held = earlier._lease, earlier._held.pop_all()
        else:
            if earlier is not None:
                earlier.release()
            self._hold()
        self.name, self.id, self.devices, self.reason = name, self._lease.id, self._lease.devices, self._lease.reason
        _outside_blocks[self._key] = self

    def _hold(self) -> None:
        self._lease = grant(self._request)
        self._held = ExitStack()
        _tell_devices()
        self._held.callback(_tell_devices)
        self._held.callback(self._lease.release)
        self._held.callback(self._tidy)
        # A declared inventory may name GPUs that CUDA cannot open, and the holder may want them only for torch.
        if self._lease.devices == ["cpu"] or (hardware.has_real_gpu() and not missing_extra()):
            self._held.enter_context(selection.preferring(self._lease.devices[0]))

    def release(self) -> None:
        self._forget()
        self._held.close()

    def _forget(self) -> None:
        if _outside_blocks.get(self._key) is self:
            del _outside_blocks[self._key]

    def _tidy(self) -> None:
        """Finish the work on these GPUs and give back their cached memory, before anyone else is let in."""
        with lock:
            for device in selection.opened():
                if device.name in self.devices and not device.is_host and device.is_usable():
                    if tape.stream is not None and tape.stream.device is device:
                        pending.compute_all(spare_expansions=True)
                    device.release_cached()

    def __enter__(self) -> Self:
        self._forget()
        return self

    def __exit__(self, *exception: object) -> None:
        self.release()

    def __repr__(self) -> str:
        return repr(self._lease)


def _tell_devices() -> None:
    for device in selection.opened():
        if device.is_usable():
            device.limit_changed()
