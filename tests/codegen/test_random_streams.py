"""The kernels behind NumPy's streams, on words that a generator would take years to give."""

import math

import numpy
import pytest

from numweld.arrays.functions.draws.drawing import affine
from numweld.codegen import random_streams
from numweld.codegen.random_streams import OVERLAP, SEGMENT
from numweld.graph.random import samplers
from numweld.lazy.lock import lock
from numweld.runtime import selection


def _sample(sampler, words):
    """The values that whole segments of PCG64's `words` give, and how many words they use."""
    segments = len(words) // SEGMENT
    with lock, selection.current_stream() as stream:
        given = stream.take(numpy.pad(words, (0, OVERLAP)).view("u1"))
        out = stream.allocate(8 * len(words))
        count, used = random_streams.sample(stream, sampler, affine(), given.address, segments, out.address, 1 << 40)
        return stream.fetch(out, 0, 8 * count).view(float).copy(), used


def _hard_fractions():
    """Words for fractions u where 1 - u is near a power of two, or near the end of one of the library's intervals."""
    rng = numpy.random.default_rng(0)
    centres = rng.choice([1, 1, 1, 0.5**0.5, 0.70710659027099609375, 0.6875, 15 / 16], 64 * SEGMENT)
    centres *= 0.5 ** (rng.integers(0, 53, centres.size) * rng.integers(0, 2, centres.size))
    near = centres * (1 + rng.uniform(-1, 1, centres.size) * 0.5 ** rng.integers(1, 54, centres.size))
    steps = numpy.clip((1 - near) * 2.0**53, 0, 2**53 - 1).astype("u8")
    return steps << 11, (steps * 2.0**-53).tolist()


def test_log_has_the_c_librarys_bits():
    words, fractions = _hard_fractions()
    got, _ = _sample(samplers.build(samplers.legacy_exponential, False), words)
    assert got.tobytes() == numpy.array([-math.log(1 - u) for u in fractions]).tobytes()


def test_one_form_of_log1p_has_the_c_librarys_bits():
    words, fractions = _hard_fractions()
    forms = [_sample(samplers.build(samplers.inverse_exponential, False, fuses), words)[0] for fuses in (False, True)]
    assert numpy.array([-math.log1p(-u) for u in fractions]).tobytes() in [form.tobytes() for form in forms]


def test_a_segment_that_guesses_its_start_wrongly_is_not_used():
    """After one ordinary word, each attempt falls in the tail and takes two. So all start at odd places."""
    words = numpy.full(3 * SEGMENT, (1 << 64) - (1 << 11), "u8")
    words[0] = 1 << 20
    got, used = _sample(samplers.build(samplers.exponential, False, False), words)
    assert (len(got), used) == (1 + SEGMENT // 2, SEGMENT + 1)


@pytest.mark.parametrize("position", [0, 1, 623, 624])
def test_jumps_follow_the_twisters_recurrence(monkeypatch, position):
    monkeypatch.setattr(random_streams.thresholds, "WORTH_A_JUMP", 1)
    monkeypatch.setattr(selection.current_stream().device, "threads", 7, raising=False)
    bits, blocks = numpy.random.MT19937(position), 700 + position
    bits.random_raw(position)
    state = bits.state["state"]
    with lock, selection.current_stream() as stream:
        buffer = random_streams.twister_words(stream, state["key"], 624 * blocks)
        keys = stream.fetch(buffer, 0, 4 * 624 * (blocks + 1)).view("u4").reshape(-1, 624)
    bits.random_raw(624 - state["pos"])
    for key in keys[1:]:
        bits.random_raw(624)
        numpy.testing.assert_array_equal(key, bits.state["state"]["key"])


def test_every_kind_of_kernel_compiles_for_cuda():
    nvrtc = pytest.importorskip("numweld.codegen.cuda.nvrtc")
    from numweld.codegen.cuda import random_kernels

    sources = [random_kernels.EXTEND, random_kernels.JUMP]
    for arguments in [
        (samplers.uniform32, True),
        (samplers.normal, False, True, True),
        (samplers.exponential, False, False),
        (samplers.legacy_normal, True, False),
        (samplers.integers, False, 8, 1, False),
        (samplers.integers, True, 64, 8, True),
    ]:
        sources += random_kernels.sampler_sources(samplers.build(*arguments), SEGMENT, OVERLAP)
    assert all(nvrtc.compile(source, 75, nvrtc.EXACT).startswith(b"\x7fELF") for source in sources)
