"""The back-end interface: how to map a loop nest onto a device, and how to compile the result."""

import hashlib
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from numweld import settings
from numweld.codegen import cache, packs
from numweld.errors import DeviceError
from numweld.graph.kernel import Kernel
from numweld.runtime import activity
from numweld.runtime.device import Device, Geometry
from numweld.runtime.threads import parallel_map

# Stands for the function's name in generated source. The real name has the source's hash in it.
NAME = "numweld_kernel"


class LoopNest(NamedTuple):
    """A kernel's loops and their cost, before they are mapped onto a device."""

    rows: tuple[int, ...]  # extents of the parallel axes, outermost first
    length: int  # of the loop within a row; 0 if there is none
    loop_innermost: bool  # whether consecutive iterations are adjacent in memory
    unrolled: int  # copies of the body already made for tiny axes
    weight: int  # instructions for one point, with those copies
    narrowest: int  # bytes in the smallest element that is loaded or stored
    widest: int  # bytes in the largest element that is computed
    widest_stored: int  # and in the largest that is stored
    is_stencil: bool  # whether an input is read at several offsets, as a stencil's is
    transposed_axis: int | None  # a row axis, not the last, along which a large input is contiguous
    scans: bool
    parts: int  # pieces that the loop is cut into, each a row of its own
    large: bool  # whether the work is worth a kernel specialised to its alignment and tiny extents


class Unroll(NamedTuple):
    """Unrolling of one axis: each point handles `runs` evenly spaced runs of `width` adjacent elements.

    `tile_size` consecutive points along each axis form a tile, which neighbouring threads run.
    """

    runs: int = 1
    width: int = 1
    tile_size: int = 1


class Tiling(NamedTuple):
    rows: tuple[Unroll, ...]
    loop: Unroll
    lanes: int
    along_loop: bool
    one_step: bool = False


class Backend(ABC):
    narrow_indices: bool  # whether 32-bit addresses are quicker
    most_fields: int  # interleaved in one array, that a kernel writes side by side
    compensates: bool  # whether long float64 sums need, and can afford, error compensation

    def __init__(self, device: Device) -> None:
        self.device = device
        self._functions: dict[Kernel, Any] = {}
        self._by_name: dict[str, Any] = {}

    @abstractmethod
    def parts(self, rows: int, length: int, loop_innermost: bool) -> int:
        """How many pieces to split a loop into. This changes a sum's rounding, so it ignores the hardware model."""

    @abstractmethod
    def tile(self, nest: LoopNest) -> Tiling: ...

    @abstractmethod
    def widths(self, itemsize: int, lane_stride: int) -> Sequence[tuple[int, bool]]:
        """How many adjacent scalars one access may move, best first, and whether that must be aligned."""

    @abstractmethod
    def launch_shape(self, kernel: Kernel, rows: Sequence[int], work: int) -> tuple[Geometry, list[int]]:
        """The launch's size, and the back end's own index arguments. `work` is the instructions in one row."""

    @abstractmethod
    def source(self, kernel: Kernel) -> str: ...

    @abstractmethod
    def compiler(self) -> str:
        """Everything but the source that a binary depends on."""

    @abstractmethod
    def compile(self, source: str) -> bytes: ...

    @abstractmethod
    def scatter(self, memory: Any, indices: Any, updates: Any, fold: str) -> None:
        """On library arrays: `memory[indices] = updates`, where the last write wins, or `ufunc.at` for `fold`."""

    @abstractmethod
    def tally(self, indices: Any, weights: Any, size: int) -> Any:
        """A weighted histogram with `size` bins, as rows of partial sums for the caller to add up."""

    def solve_tridiagonal(self, lower: Any, diagonal: Any, upper: Any, x: Any, bounds: Any) -> None:
        """LAPACK's `dgtsv` in place, on a GPU's arrays. Rows are coupled only between neighbouring `bounds`."""
        raise NotImplementedError

    def cumsum(self, out: Any, x: Any, outer: int, length: int, inner: int) -> None:
        """Along the middle axis of a GPU's dense array, in one pass."""
        raise NotImplementedError

    def raw_kernel(self, source: str, name: str, options: Sequence[str]) -> Any:
        """Compile and load a user's CUDA C."""
        raise DeviceError(f"The kernel {name} is CUDA C, so it needs a GPU, and this is the CPU device.")

    def targets(self) -> list["Backend"]:
        """The back ends that each graph is planned for. The last one's plan is run."""
        return [self]

    def functions(self, kernels: Sequence[Kernel]) -> list[Any]:
        """Each kernel, loaded: from this process, else from the disk cache, else compiled."""
        new = [kernel for kernel in dict.fromkeys(kernels) if kernel not in self._functions]
        if new:
            self._functions.update(zip(new, self.load([self.source(kernel) for kernel in new]), strict=True))
        return [self._functions[kernel] for kernel in kernels]

    def loaded_kernels(self) -> int:
        return len(self._by_name)

    def load(self, sources: list[str]) -> list[Any]:
        names = [f"numweld_{hashlib.sha256(source.encode()).hexdigest()[:32]}" for source in sources]
        new = {
            name: source.replace(NAME, name)
            for name, source in zip(names, sources, strict=True)
            if name not in self._by_name
        }
        for name, binary in zip(new, binaries(list(new.values()), self.compiler(), self.compile), strict=True):
            self._by_name[name] = self.device.load(binary, name)
        return [self._by_name[name] for name in names]


def binaries(sources: list[str], compiler: str, compile: Callable[[str], bytes]) -> list[bytes]:
    """Each source's binary, from the disk cache or an installed pack, or else compiled in parallel."""
    if settings.DEBUG.get() >= 2:
        print(*sources, sep="\n", file=sys.stderr)
    found = {source: cache.read(compiler, source) or packs.read(compiler, source) for source in sources}
    missing = sorted([source for source, binary in found.items() if binary is None], key=len, reverse=True)
    if missing:
        with activity.doing("compile", "compile", pieces=len(missing)):
            for source, binary in zip(missing, parallel_map(compile, missing, settings.THREADS.get()), strict=True):
                cache.write(compiler, source, binary)
                found[source] = binary
    packs.offer(compiler, found)
    return [found[source] or b"" for source in sources]
