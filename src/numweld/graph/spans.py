"""Which part of each buffer a range of a kernel's rows can read, by interval arithmetic on its indices."""

import math
from collections import Counter
from collections.abc import Iterable

from numweld.graph.kernel import stages
from numweld.graph.plan import Launch
from numweld.graph.scalar import bits

Interval = tuple[int, int]  # the least and the greatest value
Span = tuple[int, int]  # the first byte, and the one after the last


class Reads:
    """The loads of one launch, through the pointers that it never stores to."""

    def __init__(self, launch: Launch) -> None:
        kernel, code = launch.kernel, launch.kernel.instructions
        *self._extents, self._length = launch.indices[kernel.integers :][: kernel.axes + 1]
        self._integers, self.rows = launch.indices, math.prod(self._extents)
        self._arithmetic = [(place, x) for place, x in enumerate(code) if x.type == "index"]
        written = {x.detail for x in code if x.op == "store"}
        self._loads: list[tuple[int, int, int, int]] = []  # the pointer, the address's place, scalars, and their size
        self.bytes_a_row = Counter[int]()  # by pointer; what is loaded twice counts twice
        for stage in stages(kernel):
            for op, type, args, detail in map(code.__getitem__, stage.places):
                if op == "load" and detail[0] not in written:
                    (pointer, count), size = detail, max(1, bits(type) // 8)
                    self._loads.append((pointer, args[0], count, size))
                    self.bytes_a_row[pointer] += count * size * (self._length if stage.looped else 1)

    def spans(self, start: int, stop: int) -> dict[int, Span]:
        """By pointer, for the rows from `start` up to `stop`. A span may pass the ends of its buffer.

        A pointer is left out if nothing bounds its addresses, as in a gather.
        """
        values, found, unbounded = self._evaluate(start, stop), dict[int, Span](), set[int]()
        for pointer, address, count, size in self._loads:
            if (interval := values.get(address)) is None:
                unbounded.add(pointer)
                continue
            low, high = interval[0] * size, (interval[1] + count) * size
            known = found.get(pointer, (low, high))
            found[pointer] = min(low, known[0]), max(high, known[1])
        return {pointer: span for pointer, span in found.items() if pointer not in unbounded}

    def _evaluate(self, start: int, stop: int) -> dict[int, Interval]:
        rows, axes, values = (start, stop - 1), list[Interval](), dict[int, Interval]()
        for extent in reversed(self._extents):
            axes.insert(0, _remainder(rows, extent))
            rows = rows[0] // extent, rows[1] // extent
        for place, (op, _, args, detail) in self._arithmetic:
            found: Interval | None = None
            if op == "axis":
                found = axes[detail]
            elif op == "step":
                found = 0, self._length - 1
            elif op == "integer":
                found = (self._integers[detail],) * 2
            elif op == "constant":
                found = (detail - (detail >> 63 << 64),) * 2  # its bits, as a signed number
            elif len(args) == 2 and args[0] in values and args[1] in values:
                found = _apply(op, values[args[0]], values[args[1]])
            if found is not None:
                values[place] = found
        return values


def merged(spans: Iterable[Span]) -> list[Span]:
    """Those that overlap become one."""
    found: list[Span] = []
    for start, stop in sorted(spans):
        if found and start < found[-1][1]:
            found[-1] = found[-1][0], max(stop, found[-1][1])
        else:
            found.append((start, stop))
    return found


def _apply(op: str, a: Interval, b: Interval) -> Interval | None:
    if op == "add":
        return a[0] + b[0], a[1] + b[1]
    if op == "sub":
        return a[0] - b[1], a[1] - b[0]
    if op == "mul":
        products = [x * y for x in a for y in b]
        return min(products), max(products)
    (low, high), n = a, b[0]
    if low < 0 or n != b[1] or n <= 0:  # indices are divided as unsigned numbers
        return None
    if op == "quot":
        return low // n, high // n
    return _remainder(a, n) if op == "rem" or (op == "wrap" and high < 2 * n) else None


def _remainder(x: Interval, n: int) -> Interval:
    return (x[0] % n, x[1] % n) if x[0] // n == x[1] // n else (0, n - 1)
