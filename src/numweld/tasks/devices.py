"""Queries the state and other users of a lease's GPUs in a thread, so that a stuck driver cannot block a report."""

import os
import threading
from contextlib import suppress
from typing import Any

from numweld.errors import NumweldError
from numweld.leases import Lease
from numweld.leases.status import machine_status
from numweld.tasks.report import DeviceState


class DeviceQuery(threading.Thread):
    """`states` is None until the driver has answered."""

    def __init__(self, lease: Lease) -> None:
        super().__init__(name="numweld-device-query", daemon=True)
        self._lease = lease
        self.states: list[DeviceState] | None = None
        self.start()

    def run(self) -> None:
        if self._lease.devices == ["cpu"]:
            self.states = [DeviceState("cpu")]
            return
        with suppress(NumweldError, OSError):
            shown = self._lease.child_environment()["CUDA_VISIBLE_DEVICES"].split(",")
            gpus = machine_status()["gpus"]
            self.states = [self._state(gpu) for gpu in gpus if str(gpu["index"]) in shown or gpu["uuid"] in shown]

    def _state(self, gpu: dict[str, Any]) -> DeviceState:
        ours = self._lease.name, os.getpid()
        holders = [holder for holder in gpu["holders"] if (holder["name"], holder["pid"]) != ours]
        others = [f'"{holder["name"]}" ({holder["user"]}, pid {holder["pid"]})' for holder in holders]
        others += [f"unleased pid {process['pid']}" for process in gpu["unleased"] or ()]
        known = others if others or gpu["unleased"] is not None else None
        return DeviceState(f"GPU {gpu['index']}", gpu["name"], gpu["memory"], gpu["memory_used"], gpu["load"], known)
