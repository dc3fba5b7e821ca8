"""FFTs, sorts, masks and gathers of one large array, beside NumPy.

    python benchmarks/cores.py [WORD ...]

It times the calls that have any of these words in them, or all. Each is warm, and the median of 3 runs.
"""

import sys

import numpy
import timing

import numweld

CALLS = """
np.fft.fft2(grid)
np.fft.irfft2(np.fft.rfft2(grid))
np.fft.fftn(x.reshape(128, 128, -1))
np.fft.fft(x)
np.sort(x)
np.sort(few)
np.sort(grid)
np.sort(grid, 0)
np.argsort(x)
np.argsort(few)
np.argsort(x, stable=True)
np.argsort(few, stable=True)
np.searchsorted(np.linspace(0, 1, 1000), x)
x[half].copy()
x[rare].copy()
x.reshape(-1, 4)[half[::4].copy()].copy()
x.copy().__setitem__(half, chosen)
np.nonzero(half)
np.nonzero(half.reshape(grid.shape))
x[order]
"""


def main(words):
    rng = numpy.random.default_rng(0)
    x = rng.random(1 << 22)
    inputs = {"x": x, "grid": x.reshape(2048, -1), "few": (9 * x).astype(int), "order": rng.permutation(x.size)}
    inputs |= {"half": x < 0.5, "rare": x < 0.001, "chosen": x[x < 0.5]}
    ours = {name: numweld.array(value) for name, value in inputs.items()}
    print(f"{'ms':46}{'numweld':>10}{'numpy':>10}{'ratio':>8}")
    for call in CALLS.strip().splitlines():
        if not words or any(word in call for word in words):
            own = timing.median(
                eval, 3, before=lambda call=call: [call, {"np": numweld, **ours}], wait=numweld.synchronize
            )
            theirs = timing.median(eval, 3, before=lambda call=call: [call, {"np": numpy, **inputs}])
            print(f"{call:46}{own * 1e3:10.1f}{theirs * 1e3:10.1f}{theirs / own:7.1f}x", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
