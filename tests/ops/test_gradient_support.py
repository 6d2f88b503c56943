import numpy as np
import pytest

import tensorlet as tl
from tensorlet.ops.gradient_support import unbroadcast


@pytest.mark.parametrize(
    ("own", "other", "added"),
    [
        ([4, 3], [3], set()),
        ([None, 3], [3], set()),
        ([3], [None, 3], {"Sum"}),
        ([None, 1], [1, 3], {"Sum"}),
        ([None, 3], [None, 3], {"Shape", "BroadcastGradientArgs", "Sum", "Reshape"}),
    ],
)
def test_unbroadcast_adds_only_what_static_shapes_leave_open(own, other, added):
    graph = tl.Graph()
    x, y = (graph.placeholder("float32", shape) for shape in (own, other))
    dy = x + y
    gradient = unbroadcast(dy, x, y)
    assert {op.type for op in graph.operations} - {"Placeholder", "AddV2", "Const"} == added

    x_value, y_value = np.ones([n or 1 for n in own], "f"), np.zeros([n or 4 for n in other], "f")
    with tl.Session(graph, engine="reference") as session:
        summed, whole = session.run([gradient, dy], {x: x_value, y: y_value})
    np.testing.assert_array_equal(summed, x_value * whole.size / x_value.size, strict=True)
