"""One run of a compiled loop: its state, the memory that it is lent, and its calls back into Python."""

import contextvars
import ctypes
import mmap
import struct
import threading
from time import perf_counter
from typing import Any

import numpy

from numweld.codegen.llvm import loop_support
from numweld.lazy import lock
from numweld.loops import marshalling
from numweld.loops.lower import appends, draws
from numweld.loops.lower.program import Program
from numweld.loops.lower.statements import GO_ON, LEAVE_NOW, LEAVE_SOON
from numweld.loops.lower.values import SINGLE, ArrayType, Known
from numweld.loops.marshalling import Marshal

_ARENA, _LOG, _RECORDS = 64 << 20, 8 << 20, 1 << 20  # bytes; only the pages that are touched take memory
# With other threads about, a loop leaves this often to exchange variables with them: between iterations if it can.
_SOON, _NOW = 0.05, 2.0
_HEADER = struct.Struct("=9Q")
_WORD = struct.Struct("=q")
_STREAM = struct.Struct("=4Q")
_Buffer = ctypes.c_char * (1 << 16)  # for the arguments and the result of a call
_spare_machines: list["_Machine"] = []


class _Machine:
    """What a run needs and the next can use again. A finaliser may start a loop inside a run, so there is a pool."""

    def __init__(self) -> None:
        self.program: Program | None = None
        self.started = 0.0
        self._result: Any = None  # of the last call, until the loop has copied it
        self._memory = mmap.mmap(-1, _ARENA + _LOG + _RECORDS, mmap.MAP_PRIVATE)
        self._strict = contextvars.Context()
        self._strict.run(numpy.seterr, all="raise", under="ignore")
        poll = ctypes.PYFUNCTYPE(ctypes.c_int64)(self._poll)
        call = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_int, ctypes.c_size_t)(self._call)
        self._callbacks = poll, call
        arena = ctypes.addressof(ctypes.c_char.from_buffer(self._memory))
        log, addresses = arena + _ARENA, [ctypes.cast(x, ctypes.c_void_p).value for x in self._callbacks]
        self.records = numpy.frombuffer(self._memory, numpy.uint8, offset=_ARENA + _LOG)
        self.first_record = log + _LOG
        self.header = _HEADER.pack(arena, log, log, log, log + _LOG, log + _LOG, log + _LOG + _RECORDS, *addresses)

    def _poll(self) -> int:
        if lock.held_back and threading.current_thread() is threading.main_thread():
            return LEAVE_NOW
        seconds = perf_counter() - self.started if threading.active_count() > 1 else 0
        return LEAVE_NOW if seconds > _NOW else LEAVE_SOON if seconds > _SOON else GO_ON

    def _call(self, number: int, address: int) -> int:
        """1 if all went well. On any error the loop leaves, and Python meets the error again on the user's line."""
        assert self.program is not None
        function, arguments, names, kind = self.program.python_calls[number]
        buffer, take, array = _Buffer.from_address(address), marshalling.take, marshalling.raw_array
        values = [x.value if type(x) is Known else take(buffer, offset, x, array) for x, offset in arguments]
        try:
            keywords = {name: values.pop() for name in reversed(names)} if names else {}
            result = self._result = self._strict.run(function, *values, **keywords)
            if not _has_type(result, kind) or (type(kind) is ArrayType and id(result) in map(id, values)):
                return 0
            Marshal().put(buffer, 0, kind, result)
        except Exception:
            return 0
        return 1


def _has_type(value: Any, kind: Any) -> bool:
    if type(kind) is not ArrayType:
        return type(value) is kind
    if type(value) is not numpy.ndarray or value.dtype.type is not kind.element or value.ndim != len(kind.axes):
        return False
    return SINGLE not in kind.axes or all(
        n == 1 for n, axis in zip(value.shape, kind.axes, strict=True) if axis == SINGLE
    )


class Run:
    """Use it in a `with` block. Signal handlers wait until its end, when the frame and the arrays agree again."""

    def __init__(self, program: Program, makes_ours: bool) -> None:
        self._program = program
        self.state = bytearray(program.state)
        self.marshal = Marshal(makes_ours)
        self._locks: list[Any] = []

    def __enter__(self) -> "Run":
        lock.lock.acquire()
        self._machine = _spare_machines.pop() if _spare_machines else _Machine()
        self.state[: _HEADER.size] = self._machine.header
        return self

    def __exit__(self, *error: object) -> None:
        for held in self._locks:
            held.release()
        self._machine.program = None
        _spare_machines.append(self._machine)
        del self.marshal  # the arrays' memory goes back
        lock.lock.release()

    def put_generator(self, offset: int, generator: Any) -> None:
        guard = draws.bit_generator_of(generator).lock
        if guard not in self._locks:
            if not guard.acquire(blocking=False):
                raise marshalling.Unreachable("another thread draws from its generator")
            self._locks.append(guard)
        _STREAM.pack_into(self.state, offset, *draws.words_of(generator))

    def word(self, offset: int) -> int:
        return _WORD.unpack_from(self.state, offset)[0]

    def call(self, function: Any, position: int) -> int:
        _WORD.pack_into(self.state, loop_support.POSITION, position)
        self._machine.program, self._machine.started = self._program, perf_counter()
        number = lock.call_unlocked(function, ctypes.addressof(ctypes.c_char.from_buffer(self.state)))
        if nbytes := self.word(loop_support.RECORDS) - self._machine.first_record:
            appends.flush(self._program.appends, self.marshal.growing, self._machine.records[:nbytes])
        return number
