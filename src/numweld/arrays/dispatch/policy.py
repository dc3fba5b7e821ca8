"""Where work runs, decided by cost: with NumPy at once, in a fused kernel or in a library; on the host or the device.

The sizes that it goes by are in `thresholds.py`. Each refusal carries its reason, which the profile shows.
"""

import math
from collections.abc import Mapping, Sequence

import numpy

from numweld import settings, thresholds
from numweld.arrays.core import residency
from numweld.arrays.core.array import Array, is_structured, storage_of
from numweld.arrays.core.config import config, error_state, small_on
from numweld.arrays.core.declined import Declined
from numweld.arrays.dispatch import float_warnings
from numweld.lazy import forks, tiers
from numweld.lazy.storage import Storage
from numweld.lazy.tape import tape
from numweld.runtime import selection
from numweld.runtime.device import Device, DType

_FEW_OPERATIONS = 16  # small ones on a CPU array, before it is worth running its readers early to make them quick
_FEW_FLUSHES = 3  # of small work alone, before small work leaves a GPU
_NARROW = 4  # a product that uses each element of its largest array this often is bound by memory, as a sum is
_TINY_MATRIX = 8  # rows and columns; libraries are slow on stacks of these
_EINSUM_REUSE = 16  # the libraries' einsum copies its operands about, so it must have more to gain
_TALL = 8  # rows for each column; most of such a matrix's SVD is a QR, which a GPU does well
_BATCHED_SVD = 32  # rows and columns; cuSOLVER takes a whole stack of these at once
_FEW_ROWS, _FEW_COLUMNS = 1 << 8, 1 << 18  # too few to fill a GPU with one scan each
_MOST_DECOMPOSED = 1 << 30  # elements; CuPy calls cuSOLVER with 32-bit sizes


def configure(all_on_device: bool = False, like_cupy: bool = False) -> None:
    """Read the settings. A program that names a GPU gets it for `all` its arrays."""
    fuse = settings.FUSE.get()
    config.thorough = fuse == "always"
    all_on_device = all_on_device or config.thorough or settings.DEVICE.get().startswith("cuda")
    config.small = 0 if all_on_device else thresholds.SMALL
    config.large, config.always_fused = thresholds.SMALL, thresholds.ALWAYS_FUSED
    config.like_cupy = like_cupy
    config.unchecked_errstate = None
    tape.at_once = tape.eager = fuse == "never"


def device_for(arrays: Sequence[Array], size: int) -> Device:
    """Where to run an operation over `size` elements. It is declined if NumPy on the host is the better place."""
    device = residency.device_of(arrays)
    if not size:
        raise Declined("it has no elements")
    if any(map(is_structured, arrays)):
        raise Declined("kernels do not handle this dtype")
    if error_state() is not config.unchecked_errstate:
        require_no_error_checks()
    if size < small_on(device):
        storages = [storage for x in arrays if (storage := storage_of(x)) is not None]
        if not any(map(_is_between_large_steps, storages)) and all(map(_is_due_on_host, storages)):
            for storage in storages:
                if not storage.device.is_host or storage.small_operations > _FEW_OPERATIONS:
                    storage.to_host()
            raise Declined("it is too small to gain from a kernel")
    device = device or selection.current_device()
    if config.is_tiered:
        _require_fused_tier(size, device, arrays)
    return device


def _require_fused_tier(size: int, device: Device, arrays: Sequence[Array] = (), slow: bool = False) -> None:
    if config.on_numpy and (size < config.small or tiers.stays_on_numpy(size, slow)):
        for x in () if device.is_host else arrays:  # work has come back from the GPU, and its arrays follow
            if (storage := storage_of(x)) is not None and storage.host is None and storage.can_move_to_host():
                storage.settle()
                if 2 * x.nbytes >= storage.nbytes() or _is_due_on_host(storage, x.nbytes):
                    storage.to_host()
        raise Declined(tiers.REASON)
    if size >= config.small or not device.is_host:
        tiers.charge(tiers.DISPATCH)


def is_small(size: int, device: Device | None = None) -> bool:
    """Whether a new array of `size` elements is left to NumPy. An empty one always is."""
    return size < max(1, small_on(device))


def device_for_new(size: int, device: Device | None = None, slow: bool = False) -> Device:
    """Where to make an array that is computed from no other: on `device`, or else the current one."""
    if is_small(size, device):
        raise Declined("it is too small to gain from a kernel")
    device = device or selection.current_device()
    if config.is_tiered:
        _require_fused_tier(size, device, slow=slow)
    return device


def require_no_error_checks() -> None:
    """Decline work whose floating-point errors must stop the program, since kernels report none."""
    state: Mapping[str, object] = {} if config.like_cupy else numpy.geterr()
    if not {"ignore", "warn"}.issuperset(state.values()):
        raise Declined("errstate asks for floating-point errors to be reported, and kernels report none")
    if float_warnings.are_errors(state):
        raise Declined("floating-point warnings are turned into errors, and kernels give none")
    config.unchecked_errstate = error_state()


def moves_to_host(x: Array, after: int) -> bool:
    """Count one access to a single element. More than `after` of them may take the storage to the host."""
    storage = storage_of(x)
    if storage is None or config.thorough:
        return False
    if storage.host is None and not (_is_due_on_host(storage) and storage.small_operations > after):
        return False
    storage.to_host()
    return True


def _is_between_large_steps(storage: Storage) -> bool:
    """Whether it is on a GPU that is still being given large work. Small results will soon be wanted there again."""
    return storage.node is not None and not storage.device.is_host and tape.small_flushes < _FEW_FLUSHES


def _is_due_on_host(storage: Storage, nbytes: int = 0) -> bool:
    """Count an operation on a small part, and say whether those have now cost as much as moving to the host."""
    node = storage.node
    if node is None:
        return True
    if node.buffer is None or storage.is_shared():
        return False
    storage.small_operations += 1 + nbytes // thresholds.BYTES_PER_SMALL_ACCESS
    return storage.device.is_host or storage.small_operations * thresholds.BYTES_PER_SMALL_ACCESS > node.op.nbytes


def is_built_from_parts(device: Device) -> bool:
    """Whether to build a function from sorts and kernels. On the CPU, NumPy's own is as good, but tests want ours."""
    return config.thorough or not device.is_host


def require_gpu(arrays: Sequence[Array]) -> None:
    """Decline a function that is worth building only for a GPU, if its arrays are not for one."""
    device = residency.device_of(arrays)
    if device is None and all(x.size < small_on(None) for x in arrays):
        return  # it is too small anyway, and asking for the current device could start CUDA
    if not is_built_from_parts(device or selection.current_device()):
        raise Declined("on the CPU, NumPy's own routine is as quick")


def require_gpu_or_threads(arrays: Sequence[Array], size: int) -> None:
    """As `require_gpu`, but the CPU has a share too if `size` elements are enough for several threads."""
    if size < 2 * thresholds.WORTH_A_THREAD:
        require_gpu(arrays)


def require_gpu_or_large_result(size: int, device: Device) -> None:
    """Decline a library call on the CPU whose result has only `size` elements, if that is small."""
    if not is_built_from_parts(device) and is_small(size, device):
        raise Declined("its result is small, and what follows from that is quicker on NumPy")


def why_a_library_multiplies(dtype: DType, volume: int, largest: int, longest: int | None = None) -> str | None:
    """None if a sum of `volume` products is better fused.

    `largest` is the size of the largest operand or the result. `longest` is the longest side of a matrix product's
    matrices, and None for an einsum.
    """
    is_tiny = volume <= thresholds.SMALL_PRODUCT or (longest is not None and longest <= _TINY_MATRIX)
    if is_tiny or dtype.kind not in "fc" or volume <= (_EINSUM_REUSE if longest is None else _NARROW) * largest:
        return None  # no library is quick with integers
    return "it uses each element many times, which BLAS does better than a fused sum"


def sums_down_columns(a: Array, b: Array) -> bool:
    """Whether a product runs along the slow axis of its larger operand, and that is a matrix."""
    matrix, summed = (a, 1) if a.size >= b.size else (b, 0)
    return matrix.ndim == 2 and matrix.strides[summed] > matrix.strides[1 - summed]


def why_numpy_multiplies(a: Array, b: Array, device: Device) -> str | None:
    """None unless a narrow product is better left to NumPy's BLAS, at once, than fused on `device`."""
    matrix, other = (a, b) if a.size >= b.size else (b, a)
    if not device.is_host or config.thorough or matrix.ndim != 2 or other.ndim > 2:
        return None
    has_rows = matrix.itemsize in matrix.strides and min(matrix.strides) > 0
    is_thin = min(matrix.shape) <= _TINY_MATRIX
    if not has_rows or matrix.dtype != other.dtype or matrix.dtype.char not in "fdFD" or (is_thin and other.ndim == 2):
        return None
    storage = storage_of(matrix)
    if storage is None or matrix.nbytes < storage.nbytes():
        return "its matrix is a slice or NumPy's own, and planning each new one would cost more than BLAS takes"
    is_stored = (node := storage.node) is None or node.buffer is not None
    is_stored_vector = other.ndim == 1 and residency.is_in_host_memory(other)
    is_rest_small = max(other.size, a.size * b.size // a.shape[-1] ** 2) < config.small  # with the result
    if is_stored and not is_thin and (is_stored_vector or is_rest_small or sums_down_columns(a, b)):
        return "its matrix is stored, and BLAS reads it more quickly than a fused sum would"
    return None


def why_numpy_decomposes(name: str, shape: Sequence[int]) -> str | None:
    """None if a GPU's `eigh`, `qr` or `svd` is the quicker, for a matrix or a stack of them of this shape."""
    if config.thorough or len(shape) < 2:
        return None
    short, long = sorted(shape[-2:])
    if name == "svd":
        is_tall = long >= _TALL * short and short * long >= thresholds.GPU_SVD
        is_quicker = long <= _BATCHED_SVD or is_tall or short * short >= thresholds.GPU_SVD
    else:
        is_quicker = name == "eigh" or 2 * short * long >= thresholds.SMALL  # a stack's QRs are taken one by one
    if is_quicker and thresholds.SMALL <= math.prod(shape) <= _MOST_DECOMPOSED:
        return None
    return "LAPACK on the host is quicker for matrices of this size, or they are too large for the GPU's library"


def why_one_pass_sums(x: Array, device: Device, outer: int, length: int, inner: int) -> str | None:
    """None if a fused scan is the better way for a `cumsum` along the middle of these extents."""
    storage = storage_of(x)
    is_stored = storage is not None and storage.node is not None and storage.node.buffer is not None
    if device.is_host or not is_stored or x.dtype.char not in "fdlL" or x.nbytes < thresholds.ONE_PASS_SCAN:
        return None
    few, piece = (_FEW_ROWS, thresholds.GPU_PIECE) if inner <= 4 else (_FEW_COLUMNS, thresholds.GPU_COLUMN_PIECE)
    is_cut_up = outer * inner < few and length > 8 * piece
    return "its array is stored, and a fused scan of this length would read it twice" if is_cut_up else None


def fuses_concatenation(pieces: Sequence[Array]) -> bool:
    """False if the device's library should join them."""
    if len(pieces) > thresholds.MOST_PIECES and all(map(residency.is_on_host, pieces)):
        raise Declined("it joins many pieces, and all are on the host")
    return len(pieces) <= thresholds.MOST_PIECES


def calls_at_once(device: Device, work: int) -> bool:
    """Whether a library call of about `work` multiply-adds runs now, so that it never has to run under the lock."""
    return device.is_host and work >= thresholds.LONG_CALL


def device_for_draw(size: int, parameters: Sequence[Array], slow: bool) -> Device:
    """Where to make a draw from one of NumPy's streams. A `slow` one counts for more in the tiers."""
    if size < thresholds.PARALLEL_DRAW and not config.thorough:
        raise Declined("it is too small to gain from a kernel")
    return device_for_new(size, residency.device_of(parameters), slow)


configure()
float_warnings.on_change(lambda: setattr(config, "unchecked_errstate", None))
forks.watch()
