"""A state-vector simulator runs a random quantum circuit, then its adjoint, and must arrive where it began.

numweld run --compare examples/quantum.py
"""

import argparse
import cmath
import math
import random
import sys
import time

import numpy as np

HALF = math.sqrt(0.5)
GATES = {
    "I": ((1, 0), (0, 1)),
    "X": ((0, 1), (1, 0)),
    "Y": ((0, -1j), (1j, 0)),
    "Z": ((1, 0), (0, -1)),
    "H": ((HALF, HALF), (HALF, -HALF)),
    "S": ((1, 0), (0, 1j)),
    "T": ((1, 0), (0, cmath.exp(0.25j * math.pi))),
    "SX": ((0.5 + 0.5j, 0.5 - 0.5j), (0.5 - 0.5j, 0.5 + 0.5j)),  # the square root of NOT
}


def adjoint(gate):
    return tuple(tuple(entry.conjugate() for entry in column) for column in zip(*gate, strict=True))


GATES |= {f"{name}dg": adjoint(GATES[name]) for name in ("S", "T", "SX")}


def apply(state, gate, target, control=None):
    """The state after `gate` has acted on the `target` qubit, where the `control` qubit is 1. Qubit k is bit k."""
    (a, b), (c, d) = [map(complex, row) for row in gate]
    pairs = state.reshape(-1, 2, 2**target)
    zero, one = pairs[:, 0], pairs[:, 1]
    after = np.stack([a * zero + b * one, c * zero + d * one], axis=1).reshape(-1)
    if control is None:
        return after
    after.reshape(-1, 2, 2**control)[:, 0] = state.reshape(-1, 2, 2**control)[:, 0]
    return after


def random_circuit(qubits, layers):
    """A Hadamard on each qubit, then layers with one gate on each, of which about a third are controlled."""
    chance = random.Random(1)
    circuit = [(GATES["H"], qubit, None) for qubit in range(qubits)]
    for target in list(range(qubits)) * layers:
        control = chance.choice([qubit for qubit in range(qubits) if qubit != target])
        circuit.append((chance.choice(list(GATES.values())), target, control if chance.random() < 1 / 3 else None))
    return circuit


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--qubits", type=int, default=23, choices=range(2, 33), metavar="2..32")
    parser.add_argument("--layers", type=int, default=1)
    parser.add_argument("--dtype", choices=["complex64", "complex128"], default="complex128")
    args = parser.parse_args()
    circuit = random_circuit(args.qubits, args.layers)
    digits = 10 if args.dtype == "complex128" else 4

    start = time.perf_counter()
    state = np.zeros(2**args.qubits, dtype=args.dtype)
    state[0] = 1
    for gate, target, control in circuit:
        state = apply(state, gate, target, control)
    probabilities = np.abs(state) ** 2
    for qubit in range(min(args.qubits, 4)):
        print(f"P(qubit {qubit} is 1) = {probabilities.reshape(-1, 2, 2**qubit)[:, 1].sum():.{digits}f}")
    for gate, target, control in reversed(circuit):
        state = apply(state, adjoint(gate), target, control)
    print(f"P(all 0) after the adjoint circuit = {abs(state[0]) ** 2:.{digits}f}")
    print(f"{2 * len(circuit)} gates took {time.perf_counter() - start:.2f} s", file=sys.stderr)


if __name__ == "__main__":
    main()
