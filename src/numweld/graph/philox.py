"""The Philox4x32-10 generator of Salmon, Moraes, Dror and Shaw (2011), written in primitives."""

from collections.abc import Callable

from numweld.graph.scalar import Value

_MULTIPLIERS = 0xD2511F53, 0xCD9E8D57
_KEY_STEPS = 0x9E3779B9, 0xBB67AE85
_ROUNDS = 10


def _halves(word: Value) -> tuple[Value, Value]:
    return word.to("u32"), word.call("shr", 32).to("u32")


def philox(counter_low: Value, counter_high: Value, key: Value, second: Value) -> Value:
    """The first or `second` 64 bits of the block for a 128-bit counter. Words are joined low first."""
    words = [*_halves(counter_low), *_halves(counter_high)]
    keys = _halves(key)
    for _ in range(_ROUNDS):
        low0, high0 = _halves(words[0].to("u64") * _MULTIPLIERS[0])
        low1, high1 = _halves(words[2].to("u64") * _MULTIPLIERS[1])
        words = [high1 ^ words[1] ^ keys[0], low1, high0 ^ words[3] ^ keys[1], low0]
        keys = keys[0] + _KEY_STEPS[0], keys[1] + _KEY_STEPS[1]
    low, high = second.ne(0).pick(words[2], words[0]), second.ne(0).pick(words[3], words[1])
    return low.to("u64") | high.to("u64").call("shl", 32)


def _fraction(type: str, digits: int) -> Callable[..., Value]:
    """The leading bits as a float in [0, 1), exactly."""
    return lambda *args: (
        philox(*args).call("shr", 64 - digits).to("i64" if digits > 31 else "i32").to(type) * 2.0**-digits
    )


GENERATORS = {"random_uint64": philox, "random_float64": _fraction("f64", 53), "random_float32": _fraction("f32", 24)}
