"""Random programs of the kind that analysts write: means, deviations, softmaxes, products and transforms of floats.

Every step is well conditioned, so rounding stays far below the tolerance, and a fault far above it.
"""

import math

import numpy
from programs.writer import Writer

_LARGEST = 1e3
_HELPERS = """
def with_gaps(x):
    return np.where(np.arange(x.size).reshape(x.shape) % 7 == 3, np.nan, x)
"""


class Smooth(Writer):
    helpers = _HELPERS
    tolerance = 1e-6

    def makers(self):
        sums = [self.statistic, self.statistic, self.standardise, self.standardise, self.softmax, self.scan]
        return sums + [self.fresh, self.view, self.binary, self.unary, self.pairwise, self.product, self.library]

    def changers(self):
        return [self.in_place, self.assign, self.drop]

    def is_usable(self, made):
        return made.dtype == float and bool(numpy.all(abs(made) < _LARGEST))

    def fresh(self, shape=None):
        shape, seed = shape or self.shape, self.rng.randrange(1000)
        return self.rng.choice(
            [f"np.array(sample({shape}, 'f8', {seed}))"] * 3
            + [f"np.random.default_rng({seed}).random({shape})", f"np.asarray(sample({shape}, 'f8', {seed}))"]
            + [f"np.linspace(-1, 2, {math.prod(shape)}).reshape({shape})"]
        )

    def statistic(self, a=None):
        a = a or self.pick()
        options = self.reduced_axes(a, keepdims=0.6)
        return self.rng.choice(
            [f"{a}.{name}({options})" for name in ("mean", "mean", "std", "var", "max", "sum")]
            + [f"np.{name}(with_gaps({a}), {options})" for name in ("nanmean", "nanstd", "nansum")]
            + [f"np.sqrt(({a} * {a}).mean({options}) + 1)"]
        )

    def standardise(self):
        """Named statistics, new or old, are spread back over an array, and often feed another reduction."""
        a = self.pick()
        for _ in range(self.rng.randrange(3)):
            if a in self.names:
                self.define(self.statistic(a))
        a = a if a in self.names else self.pick()
        centre, scale = (self.pick(self.of(a).shape) for _ in range(2))
        expression = self.rng.choice([f"({a} - {centre})", f"(({a} - {centre}) / (abs({scale}) + 1))"])
        return self.statistic(expression) if self.rng.random() < 0.7 else expression

    def softmax(self):
        a = self.pick()
        options = f"axis={self.rng.choice([None, self.axis(a)])}, keepdims=True"
        shifted = f"({a} - {a}.max({options}))"
        total = f"np.exp({shifted}).sum({options})"
        return self.rng.choice([f"np.exp({shifted}) / {total}", f"{shifted} - np.log({total})"])

    def scan(self):
        a = self.pick()
        return f"({a} - {self.pick(self.of(a).shape)}).cumsum({self.axis(a)}) / {max(self.of(a).shape)}"

    def binary(self):
        a = self.pick()
        b = self.rng.choice(["0.5", *self.scalars]) if self.rng.random() < 0.3 else self.pick(self.of(a).shape)
        return self.rng.choice([f"{a} + {b}", f"{b} - {a}", f"{a} * np.tanh({b})", f"np.maximum({a}, {b})"])

    def unary(self):
        a = self.pick()
        return self.rng.choice([f"np.sin({a})", f"np.log1p(abs({a}))", f"np.clip({a}, -1, 1) ** 3", f"{a} / 3"])

    def pairwise(self):
        """A costly outer value that is named, and then used in a product."""
        points = f"{self.pick()}.ravel()[:{math.isqrt(self.most)}]"
        kernel = self.define(f"np.exp(-(({points}[:, None] - {points}) ** 2))")
        return f"{kernel} @ np.ones(({len(self.of(kernel))}, 1))" if kernel else self.unary()

    def product(self):
        a = self.pick()
        length = self.of(a).shape[-1]
        columns = self.rng.choice([(), (2,), (10,)] if 10 * length <= self.most else [()])
        return f"np.asarray(np.tanh({a} @ {self.fresh((length, *columns))} / {length}), order='C')"

    def library(self):
        a = self.pick()
        axis, ndim = self.axis(a), self.of(a).ndim
        length, axes = self.of(a).shape[axis], tuple(self.rng.sample(range(ndim), self.rng.randint(1, ndim)))
        sizes = tuple(max(1, self.of(a).shape[k] + self.rng.choice([0, 0, -1, 3])) for k in axes)
        return self.rng.choice(
            [f"np.fft.irfft(np.fft.rfft({a}, axis={axis}) * (1 + 0.5j), {length}, {axis})", f"np.sort({a}, {axis})"]
            + [f"np.fft.ifftn(np.fft.fftn({a}, {sizes}, {axes}) * 0.5, axes={axes}).real"]
            + [f"np.fft.irfftn(np.fft.rfftn({a}, {sizes}, {axes}, 'ortho') * (0.5 - 1j), {sizes}, {axes}, 'ortho')"]
            + [f"np.fft.hfft({a}, axis={axis}, norm='forward')", f"np.median({a}, {axis})"]
        )

    def in_place(self):
        a = self.pick()
        return self.rng.choice([f"{a} -= {a}.mean({self.axis(a)}, keepdims=True)", f"{a} *= 0.5", f"{a}[::2] += 0.25"])

    def assign(self):
        a = self.pick()
        return self.rng.choice(
            [f"{a}[1:-1] = ({a}[2:] + {a}[:-2]) / 2", f"{a}[...] = np.sin({self.pick(self.of(a).shape)})"]
        )

    def loop_step(self):
        a = self.pick()
        smoothed = f"np.fft.ifft(np.fft.fft({a}) * 0.9).real"
        steps = [f"{a} = ({a} + np.roll({a}, 1, 0)) / 2", f"{a} = {smoothed}", f"check({a}.mean())"]
        return self.rng.choice([*steps, self.in_place(), self.assign()])
