"""A flush that repeats is not listed again, and one that only looks the same is."""

from unittest import mock

import numpy
from oracle import LARGE, assert_same, check, sample

import numweld as np
from numweld.lazy import flush, pending


def test_later_turns_are_not_listed_and_get_their_own_scalars():
    host = sample(LARGE)
    x = np.array(host)
    with mock.patch.object(flush, "Listing", wraps=flush.Listing) as listing:
        for turn in range(30):
            host, x = host * 0.5 + turn, x * 0.5 + turn
            assert x.max() == host.max()
    assert 1 <= listing.call_count <= 2
    assert_same(x, host)


def test_a_buffer_that_was_dead_in_one_turn_is_spared_in_a_turn_that_keeps_it():
    def program(np, x):
        kept = []
        for turn in range(12):
            kept += [x] * (turn % 4 == 3) + [x + 2] * (turn % 5 == 4)
            middle = x * 3
            kept += [middle] * (turn % 3 == 2)
            x = middle + 1
            del middle
            x.max()
        return kept

    check(program, sample(LARGE))


def test_a_graph_that_outgrows_the_keys_room():
    x, host = np.ones(LARGE), numpy.ones(LARGE)
    for _ in range(2):
        for k in range(90):
            x, host = np.where(x > k, x, k)[::-1], numpy.where(host > k, host, k)[::-1]
        assert_same(x, host)


def test_work_that_dies_unread_never_adds_up_to_a_cut():
    x = np.array(sample(LARGE))
    np.synchronize()
    with mock.patch.object(pending, "_flush_all", wraps=pending._flush_all) as cut:
        for _ in range(400):
            np.sqrt(abs(x * 2 - 1) + x * x) / 3
            x = np.minimum((x + 1) * 0.5 - 1, 3)
            x.max()
    assert not cut.called
