"""The verifier rejects each kind of broken plan, made here by damaging a sound one."""

import numpy
import pytest
from oracle import LARGE, sample

import numweld as np
from numweld.codegen.targets import backend_for
from numweld.fusion.plan import make_plan
from numweld.graph.plan import Allocate, Free, Launch, Publish, Reuse
from numweld.graph.verifier import InvalidPlan, verify
from numweld.lazy import liveness, plan_cache


@pytest.fixture
def plan(new_plans):
    """Two kernels with a sort between them. The first reads its input at two places."""
    x = np.array(sample(LARGE))
    np.synchronize(x)
    new_plans()
    np.synchronize(np.sort((np.roll(x, 1) + x).astype("int64")) * 2)
    ((device, *graph),) = plan_cache.plans
    found = make_plan(backend_for(device), *graph)
    verify(found)
    return found


def _first(plan, kind):
    return next((place, command) for place, command in enumerate(plan.commands) if isinstance(command, kind))


def _with(plan, place, *commands):
    return plan._replace(commands=(*plan.commands[:place], *commands, *plan.commands[place + 1 :]))


def test_a_live_buffer_is_given_away(plan):
    place, allocate = _first(plan, Allocate)
    with pytest.raises(InvalidPlan, match="which the program can still read"):
        verify(_with(plan, place, Reuse(allocate.buffer, *plan.inputs)))


def test_an_input_is_overwritten_while_another_thread_reads_it(plan):
    place, allocate = _first(plan, Allocate)
    with pytest.raises(InvalidPlan, match="another thread or piece still reads"):
        verify(_with(plan, place, Reuse(allocate.buffer, *plan.inputs))._replace(protected=frozenset()))


@pytest.mark.parametrize(
    ("damage", "fault"),
    [
        (lambda launch, x: [], "before it is written"),
        (lambda launch, x: [launch, launch], "a second time"),
        (lambda launch, x: [Free(x), launch], "freed"),
    ],
)
def test_values_are_written_once_and_before_their_readers(plan, damage, fault):
    place, launch = _first(plan, Launch)
    with pytest.raises(InvalidPlan, match=fault):
        verify(_with(plan, place, *damage(launch, *plan.inputs)))


@pytest.mark.parametrize(("change", "fault"), [(1, "out of bounds"), (-1, "unwritten")])
def test_a_loop_has_the_wrong_extent(plan, change, fault):
    place, launch = _first(plan, Launch)
    indices = list(launch.indices)
    indices[launch.kernel.integers] += change
    with pytest.raises(InvalidPlan, match=fault):
        verify(_with(plan, place, launch._replace(indices=tuple(indices))))


def test_every_row_writes_the_same_element(plan):
    place, launch = _first(plan, Launch)
    code = [
        step._replace(op="constant", detail=0) if step.op == "axis" else step for step in launch.kernel.instructions
    ]
    with pytest.raises(InvalidPlan, match="more than once"):
        verify(_with(plan, place, launch._replace(kernel=launch.kernel._replace(instructions=tuple(code)))))


def test_a_wanted_value_is_never_published(plan):
    commands = [x for x in plan.commands if not (isinstance(x, Publish) and x.buffer in plan.wanted)]
    with pytest.raises(InvalidPlan, match="never published"):
        verify(plan._replace(commands=tuple(commands)))


def test_liveness_overlooks_an_array(monkeypatch, new_plans):
    x = np.array(numpy.ones(LARGE + 1))
    np.synchronize(x)
    y = x + 1
    new_plans()
    with monkeypatch.context() as patch, pytest.raises(InvalidPlan, match="still reads"):
        patch.setattr(liveness, "choose_outputs", lambda listing, unwanted: ([0], [], False))
        np.synchronize(y)
    new_plans()
    assert (x[0], y[0]) == (1, 2)
