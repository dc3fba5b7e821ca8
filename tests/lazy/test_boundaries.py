"""A grid's boundary rows fuse with its step, and a slice that moves does not."""

from unittest import mock

import numpy
import pytest
from oracle import assert_same, check, sample

import numweld as np
from numweld.arrays.core.config import config
from numweld.lazy import flush

BOUNDARIES = [
    "u[0] = u[1]; u[-1] = 1; u[:, 0] = u[:, 1]; u[:, -1] = u[:, -2]",
    "u[0, :] = u[-2, :]; u[-1, :] = u[1, :]; u[:, 0] = u[:, -2]; u[:, -1] = u[:, 1]",
    "u[0] = 2 * u[1] - u[2]; u[:, 0] += turn",
    "u[0, 1:] = u[0, :-1]; u[::-1, 0] = u[:, 0]; u[-1] = u[:, 3]",
    "u[:2] = np.float32(turn) / 3; u[-2:] = u[2]",
]


def program_with(boundary, turns):
    code = compile(f"u[1:-1, 1:-1] = (u[2:, 1:-1] + u[1:-1, :-2]) / 2\n{boundary}", "<step>", "exec")

    def program(np, u):
        for turn in range(turns):
            exec(code, {"np": np, "u": u, "turn": turn})
        return u

    return program


@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize("boundary", BOUNDARIES)
def test_many_steps_share_a_flush(boundary, dtype):
    with mock.patch.object(flush.executor, "run", wraps=flush.executor.run) as run:
        check(program_with(boundary, 60), sample((200, 200), dtype))
    assert run.call_count <= 10


def test_later_turns_make_their_assignments_natively(monkeypatch):
    program, u = program_with(BOUNDARIES[0], 10), np.array(sample((200, 200)))
    program(np, u)
    monkeypatch.setattr(config, "set_item", in_python := mock.Mock(wraps=config.set_item))
    program(np, u)
    assert in_python.call_count <= 4


def test_a_moving_row_soon_stops_making_plans(new_plans):
    def program(np, u):
        u *= 2
        for row in range(1, 200):
            u[row] = u[row - 1] - u[row]
        return u

    plans = new_plans()
    check(program, sample((200, 200)))
    assert len(plans) <= 6


@pytest.mark.parametrize(("dtype", "value"), [("uint8", -1), ("int32", 2**40), ("int64", float("nan"))])
def test_a_number_that_does_not_fit_raises_in_a_later_turn_too(dtype, value):
    u, host = np.ones((200, 200), dtype), numpy.ones((200, 200), dtype)
    for x in (u, host):
        x[1:] = 2
        x[1:] = 3
        with pytest.raises((OverflowError, ValueError)):
            x[1:] = value
    assert_same(u, host)


def test_a_cell_that_is_run_again_and_again_needs_no_more_plans(new_plans):
    cell = "saved = np.zeros((200, 200))\nfor k in range(40): saved[:, k] = column * k"
    np.synchronize()
    plans, counts = new_plans(), []
    for run in range(4):
        exec(compile(cell + f"\nrun = {run}", "<cell>", "exec"), {"np": np, "column": np.ones(40000)[:200]})
        counts.append(len(plans))
    assert counts[1] == counts[3]
