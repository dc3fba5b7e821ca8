"""The counter-based generator: known answers, statistics, and fusion."""

import math

import numpy
import pytest
from oracle import assert_same

import numweld as np
from numweld.arrays.core import layouts, values
from numweld.graph.node import Node, op
from numweld.runtime import selection

# From kat_vectors in Random123, by Salmon, Moraes, Dror and Shaw: counter, key and result as 32-bit words.
KNOWN = [
    ("0 0 0 0", "0 0", "6627e8d5 e169c58d bc57ac4c 9b00dbd8"),
    ("ffffffff ffffffff ffffffff ffffffff", "ffffffff ffffffff", "408f276d 41c83b0e a20bc7c6 6d5451fd"),
    ("243f6a88 85a308d3 13198a2e 03707344", "a4093822 299f31d0", "d16cfe09 94fdcceb 5001e420 24126ea1"),
]


def _joined(words):
    return numpy.array([int(word, 16) for word in words.split()], "<u4").view("<u8")


def _philox(counter, key):
    """The reference, on Python integers."""
    words, keys = [counter >> 32 * k & 0xFFFFFFFF for k in range(4)], [key & 0xFFFFFFFF, key >> 32]
    for _ in range(10):
        first, second = words[0] * 0xD2511F53, words[2] * 0xCD9E8D57
        words = [
            second >> 32 ^ words[1] ^ keys[0],
            second & 0xFFFFFFFF,
            first >> 32 ^ words[3] ^ keys[1],
            first & 0xFFFFFFFF,
        ]
        keys = [keys[0] + 0x9E3779B9 & 0xFFFFFFFF, keys[1] + 0xBB67AE85 & 0xFFFFFFFF]
    return [words[0] | words[1] << 32, words[2] | words[3] << 32]


@pytest.mark.parametrize(("counter", "key", "result"), KNOWN)
def test_published_known_answers(counter, key, result):
    (low, high), (key,), word = _joined(counter).tolist(), _joined(key).tolist(), numpy.dtype("uint64")
    halves = Node(op("position", numpy.dtype("int64"), 2))
    node = Node(op("random_uint64", word, 2, (word,) * 4), (low, high, key, halves))
    assert_same(
        values.build(selection.current_stream().device, layouts.dense((2,), word), lambda: node), _joined(result)
    )
    assert _philox(low | high << 64, key) == _joined(result).tolist()


@pytest.mark.parametrize("count", [1, 7, 40_000, 40_001])
def test_uniform_bits_are_the_same_on_every_device(count):
    rng = np.random.device_rng(2**40 + 9)
    doubles, singles = rng.random(count), rng.random(count, "float32")
    for place in {0, count // 2, count - 1}:
        first, second = (_philox(place // 2 | draw << 64, 2**40 + 9)[place % 2] for draw in (0, 1))
        assert (doubles[place], singles[place]) == ((first >> 11) / 2**53, (second >> 40) / 2**24)


def test_statistics():
    stats = pytest.importorskip("scipy.stats")
    rng, n = np.random.device_rng(1), 400_000
    uniform, other = np.to_numpy(rng.uniform(-1, 3, n)), np.to_numpy(rng.random(n))
    assert stats.kstest(uniform, stats.uniform(-1, 4).cdf).pvalue > 1e-3
    assert stats.kstest(np.to_numpy(rng.normal(2, 3, n)), stats.norm(2, 3).cdf).pvalue > 1e-3
    assert stats.kstest(np.to_numpy(rng.standard_normal(n, "float32")), "norm").pvalue > 1e-3
    assert stats.pearsonr(uniform, other).pvalue > 1e-3 and stats.pearsonr(other[1:], other[:-1]).pvalue > 1e-3
    assert stats.chisquare(numpy.bincount(np.to_numpy(rng.integers(-3, 4, n)) + 3)).pvalue > 1e-3
    wide = np.to_numpy(rng.integers(0, 3 << 62, n, "uint64"))
    assert stats.chisquare(numpy.bincount((wide >> 62).astype(int))).pvalue > 1e-3
    assert stats.chisquare(numpy.bincount((wide % 3).astype(int))).pvalue > 1e-3


def test_shapes_scalars_and_bad_arguments():
    rng = np.random.device_rng(0)
    assert type(rng.random()) is numpy.float64 and rng.integers(5, 6) == 5
    assert rng.normal(np.zeros(3), 1).shape == (3,) and rng.random((2, 0)).shape == (2, 0)
    assert rng.integers(0, 255, (4, 5), "uint8", endpoint=True).dtype == "uint8"
    for call in (
        lambda: rng.integers(3, 3),
        lambda: rng.normal(0, -1),
        lambda: np.random.device_rng(-1),
        lambda: rng.random(-2),
    ):
        with pytest.raises(ValueError):
            call()


def test_monte_carlo_stores_no_large_array():
    rng, n = np.random.device_rng(7), 10**7
    np.memory.release_cached()
    before = np.memory.stats()
    x, y = rng.random(n), rng.random(n)
    inside = x * x + y * y < 1
    assert 4 * inside.sum() / n == pytest.approx(math.pi, abs=3e-3)
    after = np.memory.stats()
    assert after.used + after.cached - before.used - before.cached < n // 10
