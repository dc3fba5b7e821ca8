"""`fit_batch`: the largest batch that fits in memory."""

import gc
import sys
from collections.abc import Callable, Hashable, Iterable
from typing import Any, TypeVar, overload

from numweld.control.waiting import synchronize
from numweld.errors import OutOfMemoryError
from numweld.lazy import pending
from numweld.runtime import selection, spilling

Bucket = TypeVar("Bucket", bound=Hashable)

_MOST = 1 << 40


@overload
def fit_batch(
    step: Callable[[int], object], buckets: None = None, *, minimum: int = 1, maximum: int | None = None
) -> int: ...


@overload
def fit_batch(
    step: Callable[[int, Bucket], object], buckets: Iterable[Bucket], *, minimum: int = 1, maximum: int | None = None
) -> dict[Bucket, int]: ...


def fit_batch(
    step: Callable[..., object],
    buckets: Iterable[Bucket] | None = None,
    *,
    minimum: int = 1,
    maximum: int | None = None,
) -> int | dict[Bucket, int]:
    """The largest `size` for which `step(size)` has enough memory, found by doubling and then bisecting.

    With `buckets`, it calls `step(size, bucket)` and returns a dict of each bucket's size. All that a step leaves
    pending is computed, and counts. Errors other than running out of memory pass through.
    """
    if (
        not isinstance(minimum, int)
        or minimum < 1
        or (maximum is not None and (not isinstance(maximum, int) or maximum < minimum))
    ):
        raise ValueError(f"Expected whole numbers with 1 <= minimum <= maximum, got {minimum!r} and {maximum!r}.")
    synchronize()
    if buckets is None:
        return _search(step, (), minimum, maximum)
    return {bucket: _search(step, (bucket,), minimum, maximum) for bucket in buckets}


def _search(step: Callable[..., object], rest: tuple[Any, ...], minimum: int, maximum: int | None) -> int:
    if (reason := _try_size(step, minimum, rest)) is not None:
        where = f" for {rest[0]!r}" if rest else ""
        raise OutOfMemoryError(f"Not even the smallest batch, {minimum}, fits{where}. {reason}")
    fits, fails = minimum, None
    while fits != maximum and fails != fits + 1:
        if fits >= _MOST:
            raise ValueError(f"A batch of {fits} fits, so `step` does not seem to use its size. Give a maximum.")
        size = min(2 * fits, maximum or _MOST) if fails is None else (fits + fails) // 2
        fits, fails = (size, fails) if _try_size(step, size, rest) is None else (fits, size)
    return fits


def _try_size(step: Callable[..., object], size: int, rest: tuple[Any, ...]) -> str | None:
    """Run one step, and return the out-of-memory message, or None if it fits."""
    try:
        with pending.keeping_unread(), spilling.forbidden():
            result = step(size, *rest)
            synchronize()
        del result
        reason = None
    except Exception as error:
        if not _is_out_of_memory(error):
            raise
        reason = str(error)
    _release(collect=reason is not None)
    return reason


def _is_out_of_memory(error: Exception) -> bool:
    """CuPy's error is a MemoryError, like ours. torch's is not, nor is what its CPU allocator raises."""
    torch = sys.modules.get("torch")
    if torch is not None and isinstance(error, torch.cuda.OutOfMemoryError):
        return True
    words = "out of memory", "can't allocate memory", "CUBLAS_STATUS_ALLOC_FAILED", "CUFFT_ALLOC_FAILED"
    return isinstance(error, MemoryError) or (isinstance(error, RuntimeError) and any(w in str(error) for w in words))


def _release(collect: bool) -> None:
    """Free all caches, so that each try starts alike. After an error, a traceback may hold arrays in a cycle."""
    if collect:
        gc.collect()
    for device in selection.opened():
        device.release_cached()
    if (torch := sys.modules.get("torch")) is not None and torch.cuda.is_initialized():
        torch.cuda.empty_cache()
    if "cupy" in sys.modules:
        sys.modules["cupy"].get_default_memory_pool().free_all_blocks()
