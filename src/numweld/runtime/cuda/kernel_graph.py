"""A plan's kernels as a CUDA graph, whose arguments can be changed between launches."""

from collections.abc import Sequence
from typing import Any

from numweld.runtime.cuda.driver import check, driver
from numweld.runtime.device import Device, Geometry, KernelGraph, Stream


class CudaKernelGraph(KernelGraph):
    """Make it, and use it, inside `with stream`."""

    def __init__(self, device: Device, launches: Sequence[tuple[Any, Geometry, Any, Any]]) -> None:
        self._device, self._instance = device, None
        self._graph = check(driver.cuGraphCreate(0))  # an update names a node of it, so it is kept
        self._nodes: list[tuple[Any, Any]] = []
        before: list[Any] = []
        for function, (blocks, threads), _, arguments in launches:
            own = driver.CUDA_KERNEL_NODE_PARAMS()
            own.func, own.kernelParams = function, arguments[0]
            own.gridDimX, own.gridDimY, own.gridDimZ = blocks, 1, 1
            own.blockDimX, own.blockDimY, own.blockDimZ = threads, 1, 1
            before = [check(driver.cuGraphAddKernelNode(self._graph, before, len(before), own))]
            self._nodes.append((before[0], own))
        self._instance = check(driver.cuGraphInstantiate(self._graph, 0))

    def update(self, number: int) -> None:
        check(driver.cuGraphExecKernelNodeSetParams(self._instance, *self._nodes[number]))

    def launch(self, stream: Stream) -> None:
        check(driver.cuGraphLaunch(self._instance, stream.handle))

    def __del__(self) -> None:
        try:
            if self._device.is_usable():
                if self._instance is not None:
                    driver.cuGraphExecDestroy(self._instance)  # the driver waits for any launch that is still queued
                driver.cuGraphDestroy(self._graph)
        except Exception:  # it was never made, or the interpreter is closing
            return
