"""Each primitive as an expression of header-free CUDA C."""

from collections.abc import Sequence

from numweld.graph.kernel import Instruction
from numweld.graph.scalar import ROUTINES, bits

PRELUDE = """\
typedef signed char i8; typedef short i16; typedef int i32; typedef long long i64;
typedef unsigned char u8; typedef unsigned short u16; typedef unsigned u32; typedef unsigned long long u64;
typedef float f32; typedef double f64;
template <class T, int N> struct alignas(sizeof(T) * N) Pack { T at[N]; };
__device__ inline f32 from_half(u16 h) { f32 x; asm("cvt.f32.f16 %0, %1;" : "=f"(x) : "h"(h)); return x; }
__device__ inline u16 to_half(f32 x) { u16 h; asm("cvt.rn.f16.f32 %0, %1;" : "=h"(h) : "f"(x)); return h; }
"""

_OPERATORS = {"add": "+", "sub": "-", "mul": "*", "div": "/", "quot": "/", "rem": "%", "shl": "<<", "shr": ">>"}
_OPERATORS |= {"and": "&", "or": "|", "xor": "^", "lt": "<", "le": "<=", "eq": "==", "ne": "!="}
_FUNCTIONS = {name: name for name in (*ROUTINES, "fma", "sqrt", "copysign", "floor", "ceil", "trunc", "rint")}
_BITCASTS = {
    ("f32", False): "__float_as_int",
    ("f32", True): "__int_as_float",
    ("f64", False): "__double_as_longlong",
    ("f64", True): "__longlong_as_double",
}
_PATTERNS = {
    "select": "{0} ? {1} : {2}",
    "convert": "{0}",
    "from_half": "from_half({0})",
    "to_half": "to_half({0})",
    "inside": "(uindex){0} < (uindex){1}",
    "wrap": "{0} >= {1} ? {0} - {1} : {0}",
}


def expression(instruction: Instruction, args: Sequence[str], types: Sequence[str]) -> str:
    """C for one primitive on `args` of `types`, to be cast to the instruction's type."""
    op, type, _, detail = instruction
    if op == "constant":
        return f"{_BITCASTS[type, True]}({detail:#x}ull)" if type[0] == "f" else f"{detail:#x}ull"
    if op in _PATTERNS:
        return _PATTERNS[op].format(*args)
    if op == "abs":  # `fabs` may leave the sign of a NaN set, which `signbit` and `copysign` would show
        return f"{_BITCASTS[type, True]}({_BITCASTS[type, False]}({args[0]}) & {(1 << bits(type) - 1) - 1:#x})"
    if op in _FUNCTIONS:
        return f"{_FUNCTIONS[op]}{'f' * (type == 'f32')}({', '.join(args)})"
    if op == "bitcast":
        return f"{_BITCASTS[(type, True) if type[0] == 'f' else (types[0], False)]}({args[0]})"
    if op == "not":
        return f"{'!' if type == 'bool' else '~'}{args[0]}"
    if op == "popcount":
        return f"__popcll((u{bits(type)}){args[0]})"
    if type == "index" and op in ("quot", "rem"):
        args = [f"(uindex){arg}" for arg in args]
    elif type[0] in "iu" and type != "index" and op in ("add", "sub", "mul", "neg", "shl"):
        args = [f"(u{max(32, bits(type))}){arg}" for arg in args]  # signed overflow is undefined in C
    return f"-{args[0]}" if op == "neg" else f"{args[0]} {_OPERATORS[op]} {args[1]}"
