"""Writes random loop programs. `python -m loops.writer 0:5000` compares more of them than the suite does."""

import copy
import math
import random
import sys
import textwrap
import warnings

import numpy
from loops.running import compare

DTYPES = ["float64"] * 4 + ["int64"] * 2 + ["float32", "int32", "uint8", "bool", "complex128", "int16", "uint64"]
NUMBERS = ["0", "1", "2", "3", "-1", "7", "0.5", "2.0", "-1.5", "0.1", "0.0", "True"] * 3
NUMBERS += ["255", "1e300", "2**62", "1j", "-0.0", "np.inf", "np.float32(1.5)", "np.int8(100)"]
OPERATORS = ["+", "-", "*"] * 4 + ["/", "/", "//", "%", "&", "|", "^", ">>", "<", ">=", "==", "!="]
UFUNCS = ["sqrt", "exp", "sin", "abs", "tanh", "log", "floor", "sign", "square", "isnan", "negative", "conj"]
SCALAR_FUNCTIONS = [
    "abs",
    "float",
    "int",
    "round",
    "math.sqrt",
    "math.exp",
    "math.floor",
    "math.cos",
    "np.float32",
    "-",
]
REDUCTIONS = ["sum", "sum", "max", "min", "mean", "any", "all", "argmax", "argmin", "prod", "std"]
DRAWS = ["rng.random()", "rng.normal(1, 2)", "rng.integers(5)", "rng.uniform(-1, 3)", "rng.exponential()"]
DRAWS += ["old.randn()", "old.randint(2, 9)", "old.rand()", "old.exponential(2.0)"]
SLICES = ["1:", ":-1", "::-1", ":i", "i:", "::2", "1::2", "2:6", "i:i + 3", "j:j + 3", "-3:", "5:2:-1", ":", "j::-1"]
HELPERS = """
def larger(p, q=1):
    if p > q:
        return p
    return q

def bump(row, k, by):
    for n in range(k % 3 + 1):
        row[n] += by
    return row[k] / by

def scaled(row, by):
    result = row * by
    result[0] = 0
    return result
"""


class Writer:
    """Each statement is tried once as it is written, so that most programs run for a while before they raise."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.pick = self.random.choice
        palette = self.random.sample(DTYPES, self.pick([1, 2, 4]))
        lines = [f"rng, old = np.random.default_rng({seed}), np.random.RandomState({seed})"]
        for name, shape in {"a": 8, "b": 8, "c": 8, "t": 8, "A": (8, 8), "B": (8, 8)}.items():
            dtype = self.pick(palette)
            values = (
                f"rng.integers(0, 9, {shape})" if "int" in dtype or dtype == "bool" else f"rng.normal(1, 2, {shape})"
            )
            values = f"({values} + 1j * {values})" if "complex" in dtype else values
            lines.append(f"{name} = {values}.astype('{dtype}'){self.pick(['', '', '', '', '.T', '[::-1]'])}")
        lines += [f"{name} = {self.pick([self.pick(NUMBERS), 'a[0]', 'A[1, 1]'])}" for name in "xyz"]
        self.setup = "\n".join([*lines, "order = rng.permutation(8)", "i = j = w = 1", "log = []"])
        self.namespace = {"np": numpy, "math": math}
        exec(HELPERS + self.setup, self.namespace)

    def filled(self, template, depth):
        makers = {"S": self.scalar, "R": self.row, "M": self.matrix}
        choices = {"I": ["i", "j", "i - 1", "-j", "0", "-1", "(i + j) % 8", "order[i]", "i + 1"], "O": OPERATORS}
        choices |= {
            "U": UFUNCS,
            "F": SCALAR_FUNCTIONS,
            "D": REDUCTIONS,
            "L": SLICES,
            "r": "abct",
            "m": "AB",
            "v": "xyz",
        }
        choices |= {"N": NUMBERS, "G": DRAWS, "o": ["+", "-", "*", "/", "+"]}
        first, *pieces = template.split("$")
        return first + "".join(
            (makers[piece[0]](depth - 1) if piece[0] in makers else self.pick(choices[piece[0]])) + piece[1:]
            for piece in pieces
        )

    def scalar(self, depth):
        leaves = ["$v", "$v", "$N", "$r[$I]", "$m[$I, $I]", "i", "j"]
        inner = ["($S $O $S)"] * 10 + [
            "$F($S)",
            "np.$U($S)",
            "$R.$D()",
            "np.$D($M)",
            "($R @ $R)",
            "np.dot($R, $R)",
            "$G",
        ]
        inner += ["min($S, $S)", "max($S, $S)", "($S if $S > $S else $S)", "($S and $S)", "(not $S)", "($S) ** 2"]
        inner += ["larger($S)", "larger($S, q=$S)", "bump($r, $I, $S)", "len($R)", "($S < $S <= $S)", "$m[$I][$I]"]
        inner += ["np.linalg.norm($R)", "np.maximum($S, $S)", "abs($S) ** 0.3", "($S).real", "($S, $S)[i % 2]"]
        return self.filled(self.pick(inner if depth > 0 and self.random.random() < 0.8 else leaves), depth)

    def row(self, depth):
        leaves = ["$r", "$r", "$m[$I]", "$m[:, $I]", "$r[::-1]", "$r[$L]", "$m[$I, $L]"]
        inner = ["($R $O $R)", "($R $O $S)", "($S $O $R)"] * 3 + [
            "np.$U($R)",
            "($M @ $R)",
            "np.dot($R, $M)",
            "$R.copy()",
        ]
        inner += ["np.where($R > $S, $R, $S)", "np.minimum($R, $R)", "$r[order]", "$M.sum(axis=0)", "($R ** 2)"]
        inner += ["scaled($R, $S)", "np.zeros(8)", "np.array([$S, $S, 1])", "(abs($R) ** 1.5)", "np.roll($R, i)"]
        return self.filled(self.pick(inner if depth > 0 and self.random.random() < 0.7 else leaves), depth)

    def matrix(self, depth):
        leaves = ["$m", "$m", "$m.T", "$m[$L, $L]", "$m[$L]"]
        inner = ["($M $O $M)", "($M $O $R)", "($M $O $S)", "($R[:, None] $O $R)", "np.$U($M)", "($M @ $M)"]
        inner += ["np.dot($M, $M)", "np.outer($R, $R)", "$M.copy()", "np.zeros_like($M)"]
        return self.filled(self.pick(inner if depth > 0 and self.random.random() < 0.6 else leaves), depth)

    def valid(self, templates):
        while True:
            line = self.filled(self.pick(templates), self.pick([2, 2, 3]))
            trial = {name: copy.copy(value) if name in "abctAB" else value for name, value in self.namespace.items()}
            try:
                with warnings.catch_warnings(action="ignore" if self.random.random() < 0.2 else "error"):
                    exec(line, trial)
                return line
            except Exception:
                continue

    def block(self, depth):
        simple = ["$v = $S", "$v $o= $S", "$r[$I] = $S", "$m[$I, $I] $o= $S"] * 3 + [
            "t = $R",
            "$r[$L] = $R",
            "$r $o= $R",
        ]
        simple += ["$r[$L] $o= $S", "$m[$I] = $R", "$m[$L, $L] = $M", "B = $M", "$r[1:] $o= $r[:-1]", "a, b = b, a"]
        simple += ["$r[$I], $r[$I] = $S, $S", "x, y = $S, $S", "$r[$R > $S] = $S", "u = $r[$L]", "V = $m[$L, $L]"]
        simple += ["log.append($S)", "log.append(($S, i))", "$r[$I] $o= $S"]
        simple += ["$r[$L] = $r[$L]", "np.add($R, $R, out=$r)", "x = $r[$I] = $S", "pair = $S, $R"]
        lines = []
        for _ in range(self.pick([1, 2, 2, 3])):
            kind = self.random.random() if depth else 1
            if kind < 0.2:
                rare = self.pick(["break", "continue", "print(i, x)", "x = 10**30", None, None, None])
                lines += [self.valid(["if $S > $S: pass"])[:-5], _indented(rare or self.block(depth - 1))]
                lines += ["else:", _indented(self.block(depth - 1))] * (self.random.random() < 0.4)
            elif kind < 0.4:
                lines.append(self.loop("j", depth - 1))
            else:
                lines.append(self.valid(simple))
        return "\n".join(lines)

    def loop(self, index, depth):
        heads = ["for {} in range(7):"] * 3 + ["for {} in range(6, -1, -2):", "for {} in range(i):", "for {} in order:"]
        heads += ["for {}, z in enumerate(a):", "for {}, (y, t) in enumerate(zip(b[1:], A)):", "for {} in (0, 2, 5):"]
        heads += ["for {} in reversed(range(5)):", "while w % 6:\n    w += 1\n    {} = w % 7"]
        text = f"{self.pick(heads).format(index)}\n{_indented(self.block(depth))}"
        return text + f"\nelse:\n    {self.valid(['$v = $S'])}" * (self.random.random() < 0.15)

    def program(self):
        body = f"{self.setup}\n{self.loop('i', 2)}"
        if self.random.random() < 0.3:
            return HELPERS + body
        return f"{HELPERS}def main():\n    try:\n{_indented(_indented(body))}\n    finally:\n        keep()\nmain()"


def _indented(text):
    return textwrap.indent(text, "    ")


if __name__ == "__main__":
    seeds, failures, compiled, whole = range(*map(int, sys.argv[1].split(":"))), 0, 0, 0
    for seed in seeds:
        try:
            fared = compare(Writer(seed).program())
        except AssertionError as error:
            failures += 1
            print(f"seed {seed}", str(error).replace(HELPERS, ""), sep="\n", flush=True)
        else:
            compiled, whole = compiled + bool(fared.entries), whole + (fared.entries and not fared.exits)
    print(f"{len(seeds)} programs: {failures} wrong, {compiled} compiled, {whole} of them with no exit")
    sys.exit(bool(failures))
