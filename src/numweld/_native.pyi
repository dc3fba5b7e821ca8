"""The extension module that is built from `native/`. It loads NumPy only in `set_classes`."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

_Class = TypeVar("_Class", bound=type)
_Hook = Callable[..., Any]

class _Config:
    """The facts that the warm paths test, and the Python functions that they leave the rare cases to."""

    small: int  # arrays with fewer elements stay with NumPy; 0 if every array is to be on the device
    thorough: bool  # whether to take every device path even where NumPy would do, as tests want
    like_cupy: bool  # whether a result with no axes stays a pending array, and floating-point errors are ignored
    unchecked_errstate: object  # an `errstate` that is known to let kernels run; None once the warning filters change
    error_state: Callable[[], object]
    plain_types: set[type]  # of the arguments that neither are arrays nor can hold one
    shown_classes: dict[type, type]  # what `type` gives in the user's code, in place of these

    # runtime/
    default_device: object
    default_is_host: bool
    has_choice: bool  # whether any thread has ever chosen a device or a stream
    stream_on: _Hook
    watchers: list[Any]  # who must be told of each library call
    our_folders: tuple[str, ...]  # whose code is never the user's

    # lazy/
    held_back: Mapping[int, object]
    run_handlers: _Hook
    is_tiered: bool  # whether large work may be given to NumPy for not being worth fusing
    on_numpy: bool  # whether it is now
    always_fused: int  # an operation with this many elements ends that
    unwatched_work: int  # elements that NumPy may be given before `stays_on_numpy` is asked
    stays_on_numpy: _Hook
    note_if_on_gpu: Any
    assignments: dict[Any, Any]  # recipes, by the value's layout or type and the target's layout
    large: int  # elements; it is `small`, unless that is 0
    large_operations: int  # so far, recorded or given to NumPy; a few kinds are not counted
    store_subscr: int  # the opcode
    def end_tiers(self) -> None:
        """Fuse from now on."""
    tape: object
    look: _Hook
    begin: _Hook
    attach: _Hook

    # arrays/
    small_on: _Hook
    layout: _Hook
    read: _Hook
    store: _Hook
    snapshot: _Hook
    materialise: _Hook
    adopt: _Hook
    export: _Hook
    expects_numpy: _Hook
    meet_library: _Hook
    get_item: _Hook
    set_item: _Hook

    # scripts/
    owner_of: _Hook
    cross: _Hook
    override: _Hook

config: _Config

class Lock:
    """Every instance is the one lock. Releasing it runs the handlers that it held back, unless that is done quietly."""

    def acquire(self) -> None: ...
    def try_acquire(self) -> bool: ...
    def release(self) -> None: ...
    def release_quietly(self) -> None: ...
    def is_owned(self) -> bool: ...
    def forget_waiters(self) -> None: ...
    def __enter__(self) -> None: ...
    def __exit__(self, *error: object) -> None: ...

class Workers:
    """Threads that share the chunks of one kernel at a time."""

    def run(self, kernel: int, arguments: int, items: int, per_chunk: int, threads: int, /) -> None: ...
    def call(self, function: Callable[[int], object], count: int, threads: int, /) -> None:
        """Call it with each number below `count`, or until it raises."""
    def stop(self) -> None: ...

COPY_KERNEL: int  # its arguments are the addresses of a target and a source, and its items are bytes
MOVE_MASKED: int
MASK_KERNEL: int  # see `Masking` in `native/masks.c`

class Handle:
    """The fields of a large array."""

class Front:
    """A callable that gives small arrays to `native`, records by `recipes`, and leaves the rest to `general`.

    `growth` and `extents` say how to guess the result's size: see `dispatch/fronts.py`. With up to `pure_up_to`
    positional arguments, `native` changes and keeps none. `rewrites` has cheaper forms for a float array and a number.
    An operator may name the `ufunc` that it comes to for plain numbers, which saves NumPy a step. One that
    `multiplies` gives NumPy a stored matrix times a vector. One that `is_slow` counts for more in the NumPy tier.
    There `on_mask` stands in for `native` when the only argument is a large boolean array.
    """

    _native: Any
    def __init__(
        self,
        native: _Hook,
        general: _Hook,
        growth: int,
        extents: frozenset[int | str],
        pure_up_to: int,
        recipes: Mapping[Any, Any] = ...,
        rewrites: Mapping[Any, Any] = ...,
        in_place: bool = ...,
        ufunc: _Hook | None = ...,
        multiplies: bool = ...,
        is_slow: bool = ...,
        on_mask: _Hook | None = ...,
    ) -> None: ...
    def __call__(self, *args: Any, **kwargs: Any) -> Any: ...
    @classmethod
    def _bind_as_methods(cls) -> None: ...

class Guard:
    tables: list[tuple[Any, ...]]

class Route:
    guard: Guard | None
    def __new__(cls, guard: Guard = ..., /) -> Route: ...

def share_slots(cls: _Class, /) -> _Class:
    """A decorator for the classes whose slots the C code uses."""

def set_classes(host: type, handle: type, operators: Mapping[str, Front], /) -> None: ...
def over(storage: Any, layout: Any, offset: int = 0, base: Any = None, /) -> Any:
    """A new handle. With no storage it is a selection, whose state is `base`."""

def claim(array: Any, /) -> Any:
    """Make a NumPy array that nobody else refers to one of ours, in place."""

def wrap(array: Any, base: Any = None, /) -> Any:
    """A host array of ours over the memory of NumPy's. `base` is ours that it is a view of, if any."""

def plain(array: Any, /) -> Any:
    """A view of NumPy's own class."""

def record(recipe: Any, operands: Sequence[Any], out: Any, device: Any, /) -> Any:
    """The result as a new array, or written to `out`.

    Given a `device`, every array must be at home there. Otherwise the answer is None unless the case is plain.
    """

def put_on_tape(storage: Any, node: Any, site: Any, /) -> None: ...
def holds_ours(value: object, /) -> bool:
    """Whether it is an array of ours, or a list, tuple or dict with one near its start."""

def leads_to_a_buffer(node: Any, /) -> bool:
    """Whether a quick look down one path finds a large buffer under a pending value."""

def list_nodes(
    nodes: list[Any],
    slots: dict[Any, int],
    structure: list[Any],
    scalars: list[Any],
    uses: list[int],
    own: int,
    /,
) -> int:
    """Fill a listing from slot `first` on, and give the weight of that work on the tape."""

def replay_key(roots: list[Any], unwanted: Sequence[Any], /) -> tuple[bytes, list[Any], list[Any]]:
    """The graph and who refers to its nodes, its nodes by slot, and its scalars. The last word is 1 if it is all."""

def user_site() -> Any: ...
def getitem(x: Any, key: Any, /) -> Any:
    """`x[key]` for an array of NumPy's, by `native/masks.c` where the key is a mask that suits it."""

def call_where_they_lie(function: _Hook, /, *args: Any) -> Any:
    """A pure function's result, or NotImplemented unless each argument is a plain value or a computed CPU array."""
