"""The ufuncs of `scipy.special` that fuse, on real floats, written in primitives."""

import math
import sys
from collections.abc import Callable

from numweld.graph.reals import is_nan
from numweld.graph.scalar import Value

Formula = Callable[..., Value]
_LARGEST_EXPONENT = math.log(sys.float_info.max)


def _in_double(formula: Formula) -> Formula:
    return lambda *args: formula(*(x.to("f64") for x in args)).to(args[0].type)


def _erfc(x: Value) -> Value:
    """SciPy's tail is a multiple of exp(-x * x), whose rounded square costs it up to 500 ULP. This follows it there."""
    square, exact = x * x, x.call("erfc")
    tail = exact + exact * x.call("fma", x, -square)
    return (x > 1).pick((square > _LARGEST_EXPONENT).pick(0, tail), exact)


def _logit(x: Value) -> Value:
    """Near one half the odds are close to 1, and their logarithm would lose its digits."""
    centred = (x - 0.5) * 2
    near = centred.call("log1p") - (-centred).call("log1p")
    return (abs(centred) < 0.4).pick(near, (x / (x.like(1) - x)).call("log"))


def _log_expit(x: Value) -> Value:
    rest = (-abs(x)).call("exp").call("log1p")
    return (x < 0).pick(x - rest, -rest)


def _times(logarithm: str) -> Formula:
    return lambda x, y: (x.eq(0) & ~is_nan(y)).pick(0, x * y.call(logarithm))


def _relative_entropy(x: Value, y: Value) -> Value:
    ratio = x / y
    is_normal = (ratio > sys.float_info.min) & (ratio < math.inf)
    far = is_normal.pick(ratio.call("log"), x.call("log") - y.call("log"))
    inside = x * ((ratio > 0.5) & (ratio < 2)).pick(((x - y) / y).call("log1p"), far)
    edge = (x.eq(0) & (y >= 0)).pick(x.like(0), math.inf)
    return (((x <= 0) | (y <= 0)) & ~is_nan(x) & ~is_nan(y)).pick(edge, inside)


_BY_NAME: dict[str, Formula] = {
    "erf": lambda x: x.call("erf"),
    "erfc": _in_double(_erfc),
    "ndtr": _in_double(lambda x: _erfc(x * -math.sqrt(0.5)) * 0.5),
    "gammaln": _in_double(lambda x: x.eq(-math.inf).pick(x, x.call("lgamma"))),
    "expit": lambda x: x.like(1) / ((-x).call("exp") + 1),
    "logit": _logit,
    "log_expit": _log_expit,
    "xlogy": _times("log"),
    "xlog1py": _times("log1p"),
    "entr": lambda x: x.eq(0).pick(0, (x < 0).pick(-math.inf, -x * x.call("log"))),
    "rel_entr": _in_double(_relative_entropy),
    "expm1": lambda x: x.call("expm1"),
    "log1p": lambda x: x.call("log1p"),
    "exp2": lambda x: x.call("exp2"),
    "cbrt": lambda x: x.call("cbrt"),
}
FORMULAS = {f"special.{name}": formula for name, formula in _BY_NAME.items()}
