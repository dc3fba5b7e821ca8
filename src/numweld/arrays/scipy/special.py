"""The ufuncs of `scipy.special`, which NumPy's protocol sends to us."""

import sys
from collections.abc import Sequence
from typing import Any

from numweld.arrays.core.declined import Declined
from numweld.arrays.core.ownership import as_array
from numweld.arrays.dispatch import elementwise
from numweld.arrays.functions import ufuncs
from numweld.graph.special import FORMULAS


def fused(ufunc: Any, inputs: Sequence[Any], out: Any = (None,), **others: Any) -> Any:
    special, formula = sys.modules.get("scipy.special"), f"special.{ufunc.__name__}"
    if special is None or formula not in FORMULAS or getattr(special, ufunc.__name__, None) is not ufunc:
        raise Declined("the ufunc is not one of NumPy's own, nor one of SciPy's that fuse")
    if others or any(action != "ignore" for error, action in special.geterr().items() if error != "memory"):
        raise Declined("it has a keyword that only SciPy takes, or SciPy is asked to report errors")
    (target,) = out
    result = elementwise.apply(
        ufuncs.formula_rule(ufunc, formula), inputs, None if target is None else as_array(target)
    )
    return result if target is None else target
