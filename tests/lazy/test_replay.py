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
    x = np.array(sample(LARGE)) + 1  # the first operation on a stream runs what was pending on another
    np.synchronize()
    with mock.patch.object(pending, "_flush_all", wraps=pending._flush_all) as cut:
        for _ in range(400):
            np.sqrt(abs(x * 2 - 1) + x * x) / 3
            x = np.minimum((x + 1) * 0.5 - 1, 3)
            x.max()
    assert not cut.called


def test_a_sum_of_pairwise_values_that_the_program_holds_is_replayed():
    host = sample(700)
    x = np.array(host)
    with mock.patch.object(flush, "Listing", wraps=flush.Listing) as listing:
        for turn in range(30):
            gaps = x[:, None] - x
            weights = np.sqrt(gaps * gaps + turn)
            assert weights.max() == numpy.sqrt((host.max() - host.min()) ** 2 + turn)
    assert 1 <= listing.call_count <= 2


def test_a_loop_has_the_same_plans_whatever_ran_before_it(new_plans):
    x, plans, counts = np.array(sample(LARGE)), new_plans(), []
    for dead in (0, 5, 11):
        for _ in range(dead):
            x * 2
        (x + 1).max()
        y = x
        for _ in range(100):
            y = np.minimum((y + 1) * 0.5 - 1, 3)
        y.max()
        counts.append(len(plans))
    assert counts[0] > 2 and len(set(counts)) == 1


def test_an_unused_grid_does_not_stop_replays():
    x, grid = np.array(sample(LARGE)), np.meshgrid(np.arange(300.0), np.arange(300.0))
    with mock.patch.object(flush, "Listing", wraps=flush.Listing) as listing:
        for _ in range(30):
            doubled = x * 2
            x, other = doubled + 1, doubled - 1
            del doubled
            np.synchronize(x, other)
    assert 1 <= listing.call_count <= 2 and grid[0][5, 7] == 7


def test_a_flush_that_draws_other_values_in_is_replayed():
    def program(np, x):
        for _ in range(30):
            shared = np.sqrt(abs(x)) * 2
            x, other = shared + 1, shared - 1
            del shared
            other.max()
        return x

    with mock.patch.object(flush, "Listing", wraps=flush.Listing) as listing:
        assert check(program, sample(LARGE)).kernels <= 3 * 30
    assert 1 <= listing.call_count <= 6
