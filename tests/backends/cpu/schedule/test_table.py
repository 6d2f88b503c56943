import itertools

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tensorlet as tl
from tensorlet.backends.cpu.schedule.arena import plan_arena
from tensorlet.backends.cpu.schedule.steps import Call, Group, Loop, Step
from tensorlet.backends.cpu.views import Blocks, Buffer, View


def step_using(buffers, loop=None):
    views = {str(i): View.dense(buffer, tl.uint8, [1]) for i, buffer in enumerate(buffers)}
    return Step([Group([Call(None, views)])], 1, loop=loop)


@settings(max_examples=100)
@given(st.lists(st.tuples(st.integers(1, 999), st.integers(0, 9), st.integers(0, 9)), max_size=12))
def test_buffers_that_live_together_never_overlap(lives):
    spans = {Buffer(size): range(min(ends), max(ends) + 1) for size, *ends in lives}
    steps = [
        step_using(b for b, life in spans.items() if i in (life[0], life[-1])) for i in range(10)
    ]
    offsets, total = plan_arena(steps, threads=1)
    assert all(offsets[buffer] + buffer.nbytes <= total for buffer in spans)
    for a, b in itertools.combinations(spans, 2):
        if set(spans[a]) & set(spans[b]):
            assert offsets[a] + a.nbytes <= offsets[b] or offsets[b] + b.nbytes <= offsets[a]


def test_memory_is_used_again_but_not_by_a_loop_that_comes_back_to_it():
    early, within, late = (Buffer(64) for _ in range(3))
    assert plan_arena([step_using([b]) for b in (early, within, late)], 1)[1] == 64
    loop = Loop(2)
    steps = [step_using([early]), *(step_using([b], loop) for b in (early, within, late))]
    offsets, _ = plan_arena([*steps, step_using([late])], 1)
    assert len(set(offsets.values())) == 3


def test_a_view_that_leaves_its_buffer_in_some_task_is_caught():
    rows = View.dense(Buffer(4 * 60), tl.float32, (10, 6)).split(0, Blocks(2, 4, 2))
    rows.verify((2, 1, 1), iterations=1)
    with pytest.raises(tl.errors.InternalError):
        rows.verify((3, 1, 1), iterations=1)
