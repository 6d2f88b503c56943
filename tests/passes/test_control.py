import numpy as np

import tensorlet as tl
from tensorlet.passes.rewriter import schedule
from tensorlet.runtime.runtime import Runtime
from tests.support.engines import body_of, lowered_body


def lowered(function, x, takes=lambda op: True):
    """The types of the nodes after the pass, and what the reference kernels make of them."""
    runtime, body = Runtime(engine="reference"), body_of(function, x)
    body = lowered_body(body, runtime, takes)
    return {op.type for op in schedule(body)}, runtime.prepare(body).run([x])[0].tolist()


def doubled(x):
    return tl.while_loop(lambda x: tl.reduce_sum(x) < 20, lambda x: [x * 2], [x])


def test_a_pure_loop_becomes_one_node():
    types, result = lowered(doubled, np.array([1, 2], np.int32))
    assert "_Loop" in types and "Mul" not in types
    assert result == [8, 16]


def test_a_loop_stays_if_the_back_end_refuses_a_node_or_a_shape_changes():
    x = np.array([1, 2], np.int32)
    assert "_Loop" not in lowered(doubled, x, lambda op: op.type != "Mul")[0]

    def grown(x):
        return tl.while_loop(lambda x: tl.reduce_sum(x) < 5, lambda x: [tl.tile(x, [2])], [x])

    types, result = lowered(grown, x)
    assert "_Loop" not in types
    assert result == [1, 2, 1, 2]


def test_work_stays_inside_the_branch_that_needs_it():
    def guarded(x):
        return tl.cond(x > 0, lambda: 12 // x, lambda: x - 1)

    types, result = lowered(guarded, np.array(0, np.int32))
    assert "_Branch" in types and "FloorDiv" not in types
    assert result == -1
    assert lowered(guarded, np.array(5, np.int32))[1] == 2


def test_a_branch_carries_an_assignment_and_stays_for_another_effect():
    count = tl.Variable(0)

    def counted(x):
        return tl.cond(x > 0, lambda: count.assign_add(1) + x, lambda: x)

    def drawn(x):
        return tl.cond(x > 0, lambda: tl.random.uniform([], 0, 1, tl.int32, seed=1) + x, lambda: x)

    types, result = lowered(counted, np.array(5, np.int32))
    assert "_Branch" in types and (result, count.item()) == (6, 1)
    types, result = lowered(drawn, np.array(5, np.int32))
    assert "_Branch" not in types and result == 5
