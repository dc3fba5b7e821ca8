"""The kernels of `masking` in LLVM IR. They read a mask 64 elements at a time, and visit only the true ones.

The arguments are the mask, its length, a number for each piece of it, the full array, the packed array, and for
indices the elements in one step along the axis and the axis's extent.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from numweld.codegen.llvm.tasks import Task

PIECE = 1 << 14  # elements of the mask in one item of work


@contextmanager
def _each_word(f: Task, piece: str) -> Iterator[tuple[str, str]]:
    """Loop over a piece, with the place of each 64 elements and a bit for each of them."""
    first, word = f.integer("mul", piece, PIECE), f.variable("i64", "0")
    stop = f.call("i64", "llvm.smin.i64", [("i64", f.integer("add", first, PIECE)), ("i64", f.argument(1))])
    with f.loop(first, stop, ["64"]) as place:
        mask, left = f.address("i8", f.argument(0, "ptr"), place), f.integer("sub", stop, place)
        with f.when(f.integer("icmp sge", left, 64)):
            flags = f.emit(f"icmp ne <64 x i8> {f.emit(f'load <64 x i8>, ptr {mask}, align 1')}, zeroinitializer")
            f.set(word, "i64", f.emit(f"bitcast <64 x i1> {flags} to i64"))
        with f.when(f.integer("icmp slt", left, 64)):
            f.set(word, "i64", "0")
            with f.loop("0", left, ["1"]) as k:
                flag = f.emit(f"icmp ne i8 {f.emit('load i8, ptr ' + f.address('i8', mask, k))}, 0")
                f.increase(word, f.integer("shl", f.emit(f"zext i1 {flag} to i64"), k))
        yield place, word


def _population(f: Task, word: str) -> str:
    return f.call("i64", "llvm.ctpop.i64", [("i64", f.get(word))])


def counting() -> str:
    """Sets each piece's number to its count of true elements."""
    f = Task()
    with f.loop("%start", "%stop", ["1"]) as piece:
        count = f.variable("i64", "0")
        with _each_word(f, piece) as (_, word):
            f.increase(count, _population(f, word))
        f.set(f.address("i64", f.argument(2, "ptr"), piece), "i64", f.get(count))
    return f.module()


def moving(action: str, nbytes: int) -> str:
    """Each piece's number is where it starts in the packed array, whose items have `nbytes`.

    The action is to "pack" the full array's items, to "unpack" into it, or to list the "places" or the "indices".
    """
    f, item = Task(), f"[{nbytes} x i8]"
    with f.loop("%start", "%stop", ["1"]) as piece:
        done = f.variable("i64", f.get(f.address("i64", f.argument(2, "ptr"), piece)))
        with _each_word(f, piece) as (first, word), f.loop("0", _population(f, word), ["1"]):
            bits = f.get(word)
            place = f.integer("add", first, f.call("i64", "llvm.cttz.i64", [("i64", bits), ("i1", "true")]))
            f.set(word, "i64", f.integer("and", bits, f.integer("sub", bits, 1)))
            packed = f.address(item, f.argument(4, "ptr"), f.get(done))
            f.increase(done, 1)
            if action == "places":
                f.set(packed, "i64", place)
            elif action == "indices":
                f.set(packed, "i64", f.integer("urem", f.integer("udiv", place, f.argument(5)), f.argument(6)))
            else:
                ends = [("ptr", packed), ("ptr", f.address(item, f.argument(3, "ptr"), place))]
                ends = ends if action == "pack" else ends[::-1]
                f.call("void", "llvm.memcpy.p0.p0.i64", [*ends, ("i64", str(nbytes)), ("i1", "false")])
    return f.module()
