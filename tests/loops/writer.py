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
# `$` and a letter stand for one of that letter's alternatives, which `;` separates. Repeats make one likelier.
GRAMMAR = {
    "N": "0; 1; 2; 3; -1; 7; 0.5; 2.0; -1.5; 0.1; 0.0; True;" * 3
    + "255; 1e300; 2**62; 1j; -0.0; np.inf; np.float32(1.5); np.int8(100)",
    "O": "+; -; *;" * 4 + "/; /; //; %; &; |; ^; >>; <; >=; ==; !=",
    "o": "+; +; -; *; /",
    "U": "sqrt; exp; sin; abs; tanh; log; floor; sign; square; isnan; negative; conj",
    "F": "abs; float; int; round; math.sqrt; math.exp; math.floor; math.cos; np.float32; -",
    "D": "sum; sum; max; min; mean; any; all; argmax; argmin; prod; std",
    "G": """rng.random(); rng.normal(1, 2); rng.integers(5); rng.uniform(-1, 3); rng.exponential(); old.randn();
        old.randint(2, 9); old.rand(); rng.choice(7); old.choice($R); rng.choice([-1, 1]); old.choice(3);
        old.poisson(9.5); rng.poisson($S); old.exponential(2.0); old.choice(2, p=[0.3, 0.7])""",
    "I": "i; j; i - 1; -j; 0; -1; (i + j) % 8; order[i]; i + 1",
    "L": "1:; :-1; ::-1; :i; i:; ::2; 1::2; 2:6; i:i + 3; j:j + 3; -3:; 5:2:-1; :; j::-1",
    "A": "0; 1; 2",
    "v": "x; y; z",
    "r": "a; b; c; t",
    "m": "A; B",
    "S": "$v; $v; $N; $r[$I]; $m[$I, $I]; i; j",
    "R": "$r; $r; $m[$I]; $m[:, $I]; $r[::-1]; $r[$L]; $m[$I, $L]",
    "M": "$m; $m; $m.T; $m[$L, $L]; $m[$L]",
}
# Scalars, rows and matrices have these alternatives too, until they are nested too deeply.
NESTED = {
    "S": "($S $O $S);" * 10
    + """$F($S); np.$U($S); $R.$D(); np.$D($M); ($R @ $R); np.dot($R, $R); $G; min($S, $S); max($S, $S); (not $S);
        ($S if $S > $S else $S); ($S and $S); ($S) ** 2; larger($S); larger($S, q=$S); bump($r, $I, $S); len($R);
        peek(); ($S < $S <= $S); $m[$I][$I]; np.linalg.norm($R); np.maximum($S, $S); abs($S) ** 0.3; ($S).real;
        ($S, $S)[i % 2]; ($S).item(); math.log($S, 3); np.round($S); np.mean([$S, $S]); sum($R); max($R);
        np.polyval($R, $S); np.trace($M); np.searchsorted(np.cumsum(abs($R)), $S); np.allclose($R, $R); np.sum($S)""",
    "R": "($R $O $R); ($R $O $S); ($S $O $R);" * 3
    + """np.$U($R); ($M @ $R); np.dot($R, $M); $R.copy(); np.where($R > $S, $R, $S); np.minimum($R, $R); $r[order];
        $M.sum(axis=0); ($R ** 2); $M.$D(axis=0); np.$D($M, -1); np.clip($R, $S, $S); $m[$m > $S]; old.randn(8);
        rng.integers(0, 9, size=8); rng.uniform($S, 9, 8); scaled($R, $S); np.zeros(8); np.array([$S, $S, 1]);
        (abs($R) ** 1.5); np.round($R); $M.ravel()[8:16]; np.diff($R); np.roll($R, i); rng.normal($R, $S);
        old.uniform($S, $R); old.normal(scale=abs($R)); np.cumsum($R); np.polyval($R[:3], $R); np.round($R, 1);
        np.concatenate(($R[:3], $R[3:])); np.linalg.norm($M, axis=1); np.where($R > $S)[0]; np.linspace($S, $S, 8);
        $m[order, order]; np.cross($R[:3], $R[:3])""",
    "M": """($M $O $M); ($M $O $R); ($M $O $S); ($R[:, None] $O $R); np.$U($M); ($M @ $M); np.dot($M, $M); $M.copy();
        ($M[:, None] $O $M).$D(axis=$A); old.randint(5, size=(8, 8)); np.outer($R, $R); np.zeros_like($M);
        $M.reshape(-1, 8); $R.reshape((8, 1)); old.normal($M, abs($R)); rng.poisson(abs($M));
        np.roll($M, j, axis=1); $m[order];
        np.vstack(($M[:2], $M[2:])); ($M - $M.$D(axis=1, keepdims=True)); np.diag($R); $m[$R > $S]""",
}
STATEMENTS = (
    "$v = $S; $v $o= $S; $r[$I] = $S; $m[$I, $I] $o= $S;" * 3
    + """t = $R; $r[$L] = $R; $r $o= $R; $r[$L] $o= $S; $m[$I] = $R; $m[$L, $L] = $M; B = $M; $r[1:] $o= $r[:-1];
    a, b = b, a; $r[$I], $r[$I] = $S, $S; x, y = $S, $S; $r[$R > $S] = $S; u = $r[$L]; V = $M; pair = $S, $R;
    $r[order[:3]] = $S; $r[order] $o= $R; $m[$m > $S] $o= $S; a[b > 2] = $R[b > 2]; log.append($S); $r[$I] $o= $S;
    log.append(($S, i)); $r[$L] = $r[$L]; np.add($R, $R, out=$r); x = $r[$I] = $S"""
)
HEADS = (
    "for {} in range(7):;" * 3
    + """for {} in range(6, -1, -2):; for {} in range(i):; for {} in order:; for {}, z in enumerate(a):;
    for {}, (y, t) in enumerate(zip(b[1:], A)):; for {} in (0, 2, 5):; for {} in reversed(range(5)):;
    while w % 6:\n    w += 1\n    {} = w % 7"""
)
HELPERS = """
def larger(p, q=1):
    if p > q:
        return p
    return q

def peek():
    return x + i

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
            values = f"rng.normal(1, 2, {shape})" if dtype[0] in "fc" else f"rng.integers(0, 9, {shape})"
            values = f"({values} + 1j * {values})" if "complex" in dtype else values
            lines.append(f"{name} = {values}.astype('{dtype}'){self.pick(['', '', '', '', '.T', '[::-1]'])}")
        lines += [f"{name} = {self.expanded('$N; a[0]; A[1, 1]')}" for name in "xyz"]
        self.setup = "\n".join([*lines, "order = rng.permutation(8)", "i = j = w = 1", "log = []"])
        self.namespace = {"np": numpy, "math": math}
        exec(HELPERS + self.setup, self.namespace)

    def expanded(self, alternatives, depth=0):
        text, *pieces = self.pick(alternatives.split(";")).strip().split("$")
        for piece in pieces:
            nests = piece[0] in NESTED and depth > 1 and self.random.random() < 0.75
            text += self.expanded((NESTED if nests else GRAMMAR)[piece[0]], depth - 1) + piece[1:]
        return text

    def valid(self, alternatives):
        while True:
            line = self.expanded(alternatives, self.pick([2, 3, 3]))
            trial = {name: copy.copy(value) if name in "abctAB" else value for name, value in self.namespace.items()}
            try:
                with warnings.catch_warnings(action="ignore" if self.random.random() < 0.2 else "error"):
                    exec(line, trial)
                return line
            except Exception:
                continue

    def block(self, depth):
        lines = []
        for _ in range(self.pick([1, 2, 2, 3])):
            kind = self.random.random() if depth else 1
            if kind < 0.2:
                rare = self.pick(["break", "continue", "print(i, x)", "x = 10**30", None, None, None])
                lines += [self.valid("if $S > $S: pass")[:-5], _indented(rare or self.block(depth - 1))]
                lines += ["else:", _indented(self.block(depth - 1))] * (self.random.random() < 0.4)
            elif kind < 0.4:
                lines.append(self.loop("j", depth - 1))
            else:
                lines.append(self.valid(STATEMENTS))
        return "\n".join(lines)

    def loop(self, index, depth):
        text = f"{self.expanded(HEADS).format(index)}\n{_indented(self.block(depth))}"
        return text + f"\nelse:\n    {self.valid('$v = $S')}" * (self.random.random() < 0.15)

    def program(self):
        body = f"{self.setup}\n{self.loop('i', 2)}"
        if self.random.random() < 0.3:
            return HELPERS + body
        body = "def peek(): return x + i\n" * ("peek" in body) + body  # it makes them closure variables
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
