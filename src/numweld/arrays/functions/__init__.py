"""NumPy's functions, one file for each chapter of its reference. Importing a file registers its functions."""

from numweld.arrays.functions import (  # noqa: F401
    conversion,
    creation,
    decompositions,
    einsum,
    fft,
    histograms,
    linalg,
    manipulation,
    mathematics,
    matmul,
    methods,
    reductions,
    selecting,
    sets,
    sorting,
    statistics,
    views,
)
