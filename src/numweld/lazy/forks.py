"""Arrays across a fork. CUDA does not survive one, so the GPU's arrays go to the host first.

The child's become the CPU's. The parent's go back when a kernel needs them, so a pool's forks share one download.
"""

import contextlib
import os
import sys
from typing import Any

from numweld import cgroups
from numweld.errors import NumweldError
from numweld.lazy.lock import lock
from numweld.lazy.storage import Storage
from numweld.lazy.tape import on_gpus, tape
from numweld.runtime import selection
from numweld.runtime.device import Buffer

# Their children go straight on to run another program.
_ONLY_EXEC = ("subprocess", "os", "joblib.externals.loky.backend.fork_exec", "loky.backend.fork_exec")

_inherited: dict[Storage, Any] = {}  # each storage of a GPU, and its values on the host if they could be brought
_parents_nodes: list[Any] = []  # a child must never free its parent's GPU memory


def watch() -> None:
    """Hooks run in reverse order before a fork, so this one comes before the lock's and the thread pools'."""
    os.register_at_fork(before=_before, after_in_parent=_in_parent, after_in_child=_in_child)


def _before() -> None:
    lock.acquire()
    caller = sys._getframe().f_back
    if caller is not None and caller.f_globals.get("__name__") in _ONLY_EXEC:
        return
    if any(not device.is_host and device.is_usable() for device in selection.opened()):
        room = cgroups.usable_memory() // 2  # what does not fit stays behind, and is an error only if the child uses it
        for storage in sorted(_gpu_storages(), key=Storage.nbytes):
            room -= storage.nbytes()
            _inherited[storage] = None
            if room >= 0 or storage.host is not None:
                with contextlib.suppress(MemoryError, NumweldError):
                    _inherited[storage] = _on_host(storage)


def _gpu_storages() -> list[Storage]:
    tape.live()  # it notes the newest ones
    found = filter(None, [reference() for reference in on_gpus.copy()])
    return [x for x in found if not x.device.is_host and (x.node is not None or x.host is not None)]


def _on_host(storage: Storage) -> Any:
    if storage.can_move_to_host():
        return storage.to_host()
    node = storage.computed()  # another library has its address, so the child gets a copy
    assert node.buffer is not None
    with storage.stream as stream:
        return stream.fetch(node.buffer, 0, node.buffer.nbytes).view(node.op.dtype)


def _in_parent() -> None:
    _inherited.clear()
    lock.release()


def _in_child() -> None:
    cpu = selection.device_named("cpu")
    for storage, host in _inherited.items():
        _parents_nodes.append(node := storage.node)
        if host is None:  # as a computed array, any use of it meets the GPU's own refusal
            storage.hold(Buffer(0, node.op.nbytes, None, storage.device.default_stream), node.op.dtype)
            continue
        if node is not None:
            storage.host, storage.node, storage.export = host, None, None
        storage.device = cpu
    _inherited.clear()
    if tape.stream is not None and not tape.stream.device.is_host:  # the child must not try to run what stayed behind
        tape.stream, tape.owners = cpu.default_stream, []
        tape.restart(0)
    lock.release()
