"""Flags in mapped host memory that a GPU's streams write, and the host can read even while a kernel is stuck."""

import ctypes
from typing import Any

from numweld.runtime.cuda.driver import check, driver
from numweld.runtime.device import Device, Stream

_PORTABLE_AND_MAPPED = 3
_WRITE_PTX = b"""
.version 7.0
.target sm_60
.address_size 64
.visible .entry mark(.param .u64 address, .param .u32 value) {
    .reg .u64 a;
    .reg .u32 v;
    ld.param.u64 a, [address];
    ld.param.u32 v, [value];
    st.volatile.global.u32 [a], v;
    ret;
}\0"""


class MappedFlags:
    def __init__(self, words: memoryview) -> None:
        self._host = ctypes.addressof(ctypes.c_char.from_buffer(words))
        self._nbytes = words.nbytes
        self._pinned = False
        self._addresses: dict[Device, int] = {}
        self._kernels: dict[Device, Any] = {}

    def device_address(self, stream: Stream) -> int:
        """The first word's address for this stream's device, or 0 if the driver will not map it.

        Pinning may wait for the device, so call this before queueing the work that is to be watched.
        """
        if stream.device not in self._addresses:
            with stream:
                if not self._pinned:
                    self._pinned = not driver.cuMemHostRegister(self._host, self._nbytes, _PORTABLE_AND_MAPPED)[0]
                status, address = driver.cuMemHostGetDevicePointer(self._host, 0)
            self._addresses[stream.device] = 0 if status else int(address)
        return self._addresses[stream.device]

    def write(self, stream: Stream, word: int, value: int) -> bool:
        """Queue a write behind the stream's work, and say whether that was possible."""
        address = self.device_address(stream)
        return bool(address) and not driver.cuStreamWriteValue32(stream.handle, address + 4 * word, value, 0)[0]

    def write_in_graph(self, stream: Stream, word: int, value: int) -> None:
        """As `write`, but with a kernel, because stream memory operations make a CUDA graph far slower to launch."""
        if address := self.device_address(stream):
            if stream.device not in self._kernels:
                module = check(driver.cuModuleLoadData(_WRITE_PTX))
                self._kernels[stream.device] = check(driver.cuModuleGetFunction(module, b"mark"))
            arguments = (address + 4 * word, value), (ctypes.c_uint64, ctypes.c_uint32)
            check(driver.cuLaunchKernel(self._kernels[stream.device], 1, 1, 1, 1, 1, 1, 0, stream.handle, arguments, 0))
