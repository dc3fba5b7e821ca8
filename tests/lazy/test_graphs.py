"""A plan of short kernels that repeats runs as one graph, with each turn's own scalars and buffers."""

from unittest import mock

import numpy
import pytest
from oracle import assert_same, sample

import numweld as np
from numweld.lazy import graphs


@pytest.fixture
def launches(as_on_gpu, new_plans):
    new_plans()
    with mock.patch.object(graphs.GraphPlan, "run", autospec=True, side_effect=graphs.GraphPlan.run) as run:
        yield run


def steps(xp, u, scalar, keeps=lambda turn: False):
    kept = []
    for turn in range(40):
        for _ in range(3):
            u[1:-1, 1:-1] = (u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2]) * 0.25
            u[0] = u[1]
            u[:, -1] = u[:, -2] * scalar(turn)
        kept += [u.max(), xp.signbit(u[5, -1])] + [u.copy()] * keeps(turn)
    return u, kept


@pytest.mark.parametrize("scalar", [lambda turn: 0.5, lambda turn: turn / 40, lambda turn: 0.0 * (-1) ** (turn // 3)])
@pytest.mark.parametrize("keeps", [lambda turn: False, lambda turn: turn % 3 == 0], ids=["same memory", "new memory"])
def test_later_turns_run_as_a_graph(launches, scalar, keeps):
    start = abs(sample((200, 200)))
    assert_same(steps(np, np.array(start), scalar, keeps), steps(numpy, start, scalar, keeps))
    assert launches.call_count >= 10


def test_a_profile_still_sees_every_kernel(launches):
    with np.profile() as seen:
        steps(np, np.ones((200, 200)), float)
    assert seen.kernels >= 120 and not launches.called


def test_with_no_room_for_all_its_buffers_it_runs_step_by_step(launches, as_on_gpu, monkeypatch):
    monkeypatch.setattr(as_on_gpu, "new_graph", mock.Mock(side_effect=MemoryError))
    start = sample((200, 200))
    assert_same(steps(np, np.array(start), float), steps(numpy, start, float))
    assert 1 <= launches.call_count <= 2
